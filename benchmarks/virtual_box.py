"""An edge box in QEMU, with no network. Everything reaches it over serial ports.

ttyS0 is the console, ttyS1 the simulator's Modbus line and ttyS2 a root shell. ttyS3 repeats what
the box's own broker hears, so that what was published is known outside when the power goes.
"""

import base64
import io
import json
import shutil
import socket
import subprocess
import tarfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.debian_roots import copy_of_root
from tests.support import eventually

PATIENCE_S = 900  # the processor is emulated
# Random addresses and isolated page tables make an emulator translate and map everything again.
_QUICKER = "norandmaps mitigations=off init_on_alloc=0 tsc=reliable cryptomgr.notests"

_RIG_UNIT = """\
[Unit]
After=mosquitto.service
Before=meterd.service
[Service]
# The state as the disk kept it, before the daemon can add to it.
ExecStartPre=-cp -a /var/lib/meterd /run/state-at-boot
ExecStart=sh /srv/rig.sh
[Install]
WantedBy=multi-user.target
"""
_RIG = r"""
exec 3<>/dev/ttyS2 4>/dev/ttyS3
stty raw -echo clocal <&3; stty raw -echo clocal <&4
mosquitto_sub -t 'meterd/#' -v >&4 &
echo "@@ 0" >&3
while read -r command <&3; do
    sh -ec "$command" </dev/null >/run/answer 2>&1
    printf '\n@@ %s\n' $? | cat /run/answer - >&3
done
"""


class Heard(NamedTuple):
    topic: str
    payload: dict
    truth: object  # the simulator's, as the message came out of the machine


def system(release, folder):
    """A root file system to add files to, before a `Box` makes its disk of it."""
    root = copy_of_root(release, "amd64", folder / "root")
    (root / "srv/rig.sh").write_text(_RIG)
    (root / "etc/systemd/system/rig.service").write_text(_RIG_UNIT)
    (root / "etc/hostname").write_text("localhost\n")
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
    (root / "etc/mosquitto/mosquitto.conf").write_text("persistence false\n")
    idle = ["getty.target", "timers.target", "e2scrub_reap.service", "systemd-logind.service"]
    for change in ["enable", "rig"], ["mask", *idle]:
        subprocess.run(["systemctl", "-q", f"--root={root}", *change], check=True)
    return root


class Box:
    """`truth` is called as each message is heard."""

    def __init__(self, root, modbus_port, truth):
        self.folder, self.heard = root.parent, []
        self._modbus_port, self._truth, self._processes = modbus_port, truth, []
        shutil.copy(root / "vmlinuz", self.folder)
        subprocess.run(
            ["mke2fs", "-qt", "ext4", "-d", root, self.folder / "disk", "3G"], check=True
        )
        shutil.rmtree(root)

    def boot(self, *, honours_flush=True):
        """Powers up. nbdkit is the disk's volatile cache: only a flush gets a write past it."""
        for name in "nbd", "shell", "heard":
            (self.folder / name).unlink(missing_ok=True)
        cache = f"cache={'writeback' if honours_flush else 'unsafe'} cache-min-block-size=4096"
        self._start(f"nbdkit --foreground --unix nbd --filter=cache file disk {cache}", "nbd")
        self._start(
            "qemu-system-x86_64 -accel tcg -cpu Nehalem -m 1024 -nodefaults -display none "
            "-nic none -no-reboot -kernel vmlinuz "
            "-drive file=nbd:unix:nbd,format=raw,if=none,id=disk -device nvme,drive=disk,serial=1 "
            f"-serial file:console -serial {Path(self._modbus_port).resolve()} "
            "-serial unix:shell,server=on -serial unix:heard,server=on -append",
            "shell",
            f"root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet {_QUICKER}",
        )
        self._shell = self._connect("shell")
        self._listener = threading.Thread(target=self._listen, args=[self._connect("heard")])
        self._listener.start()
        self._answer()

    def cut_power(self):
        for process in reversed(self._processes):
            process.kill()
        while self._processes:
            self._processes.pop().wait()
        with suppress(AttributeError):  # of a machine that never came up
            self._listener.join()
            self._shell.close()

    def sh(self, command, status=0):
        """Runs a line as root, checks its exit status, and gives its output."""
        self._shell.write(f"{command}\n".encode())
        self._shell.flush()
        found, output = self._answer()
        assert found == status, f"`{command}` gave {found}:\n{output}"
        return output

    def fetch(self, folder, to):
        packed = base64.b64decode(self.sh(f"tar -cz -C {folder} . 2>/dev/null | base64"))
        with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
            archive.extractall(to, filter="data")

    def all(self, topic):
        return [heard for heard in self.heard if heard.topic == topic]

    def next(self, topic, condition=lambda _: True):
        """Waits for a new message that meets the condition, and returns within 2 ms of it."""
        seen, deadline_s = len(self.heard), time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline_s:
            for heard in self.heard[seen:]:
                seen += 1
                if heard.topic == topic and condition(heard.payload):
                    return heard
            time.sleep(0.002)
        raise TimeoutError(f"no such {topic}:\n{self.sh('journalctl -u meterd -n 40')}")

    def _start(self, command, makes, *more):
        self._processes.append(subprocess.Popen([*command.split(), *more], cwd=self.folder))
        eventually((self.folder / makes).exists)

    def _connect(self, name):
        with socket.socket(socket.AF_UNIX) as line:
            eventually(lambda: line.connect_ex(str(self.folder / name)) == 0)
            line.settimeout(PATIENCE_S)
            return line.makefile("rwb")

    def _answer(self):
        lines = []
        for line in self._shell:
            if line.startswith(b"@@ "):
                return int(line[3:]), b"".join(lines).decode().strip()
            lines.append(line)
        raise EOFError((self.folder / "console").read_text())

    def _listen(self, line):
        with line, suppress(ConnectionResetError):
            for text in line:
                if text.endswith(b"\n"):  # a cut may leave half of one
                    topic, payload = text.decode().split(" ", 1)
                    topic = topic.split("/", 2)[2]
                    self.heard.append(Heard(topic, json.loads(payload), self._truth()))
