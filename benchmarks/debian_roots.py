"""Minimal Debian systems, which are bootstrapped once and kept in ~/.cache/meterd."""

import shutil
import subprocess
from pathlib import Path

CACHE = Path.home() / ".cache/meterd"
_SUITES = {"12": "bookworm", "13": "trixie"}
_PACKAGES = {  # only amd64 is booted
    "amd64": "python3,systemd-sysv,udev,dbus,sudo,linux-image-cloud-amd64,mosquitto,"
    "mosquitto-clients",
    "arm64": "python3,systemd",
}
_EMULATE = """
cd /proc/sys/fs/binfmt_misc
[ -e register ] || mount -t binfmt_misc binfmt_misc .
[ -e "$PWD/qemu-aarch64" ] || cat /usr/lib/binfmt.d/qemu-aarch64.conf > "$PWD/register"
cd /
exec "$@"
"""
# Put before a command, these give it mounts of its own, and for arm64 have qemu-user run it.
PREFIXES = {
    "amd64": ["unshare", "--mount"],
    "arm64": ["unshare", "--mount", "sh", "-ec", _EMULATE, "sh"],
}


def copy_of_root(release, architecture, to):
    root = CACHE / f"debian-{release}-{architecture}"
    if not root.exists():
        unfinished = root.with_suffix(".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        command = ["mmdebstrap", "--variant=apt", "--skip=check/qemu"]
        command += [f"--architectures={architecture}", f"--include={_PACKAGES[architecture]}"]
        subprocess.run(
            [*PREFIXES[architecture], *command, _SUITES[release], unfinished], check=True
        )
        unfinished.rename(root)
    subprocess.run(["cp", "-a", root, to], check=True)
    return to


def run_inside(root, architecture, command):
    """Runs a shell command in a root, and gives its output."""
    enter = (
        'for d in dev proc sys; do mount --rbind /$d "$0/$d"; done; exec chroot "$0" sh -ec "$1"'
    )
    return subprocess.run(
        [*PREFIXES[architecture], "sh", "-ec", enter, root, command],
        env={"PATH": "/usr/sbin:/usr/bin", "LANG": "C.UTF-8"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
