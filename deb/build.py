"""Builds the Debian package from binary wheels, for any target on any machine. Run `make deb`."""

import argparse
import platform
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import Distribution, distributions
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
UNPACKED = Path("usr/lib/meterd/unpacked")  # postinst says why meterd does not run from here
DOCS = Path("usr/share/doc/meterd")
LAUNCHER = "#!/usr/lib/meterd/live/bin/python\nfrom meterd.cli import main\n\nmain()\n"


class Debian(NamedTuple):
    python: str
    glibc_minor: int


RELEASES = {"12": Debian("3.11", 36), "13": Debian("3.13", 41)}
MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}


def build(release: str, architecture: str, folder: Path) -> Path:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    debian, version = RELEASES[release], package_version(project["version"], release)
    package = folder / f"meterd_{version}_{architecture}.deb"
    with TemporaryDirectory() as scratch:
        tree = Path(scratch, "tree")
        site = tree / UNPACKED / f"lib/python{debian.python}/site-packages"
        _install_wheels(site, pip_options(release, architecture))
        _write(tree / DOCS / "copyright", copyright_text(site, tree))
        _drop_traces_of_the_build(site)
        lay_out(tree, debian)
        control = (ROOT / "deb/control").read_text(encoding="utf-8")
        size_kib = sum(path.lstat().st_size // 1024 + 1 for path in tree.rglob("*"))
        fields = {"version": version, "architecture": architecture, "size_kib": size_kib}
        _write(tree / "DEBIAN/control", control.format(**fields, **debian._asdict()))
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["chmod", "-R", "u=rwX,go=rX,a-s", tree], check=True)
        pack = ["dpkg-deb", "--root-owner-group", "-Zzstd", "-z9", "--build"]
        subprocess.run([*pack, tree, package], check=True)
    return package


def package_version(version: str, release: str) -> str:
    """Sorts under dpkg as the project's versions do under pip, and then by Debian's release."""
    return re.sub(r"a|b|rc", r"~\g<0>", version).replace(".dev", "~~dev") + f"-1+deb{release}"


def lay_out(tree: Path, debian: Debian) -> None:
    """Adds all but the wheels: a virtual environment around them, and the system's files."""
    _write(
        tree / UNPACKED / "pyvenv.cfg", "home = /usr/bin\ninclude-system-site-packages = false\n"
    )
    (tree / UNPACKED / "bin").mkdir()
    (tree / UNPACKED / "bin/python").symlink_to(f"/usr/bin/python{debian.python}")
    _write(tree / "usr/bin/meterd", LAUNCHER, 0o755)
    _write(tree / "usr/share/meterd/meterd.toml", first_configuration())
    unit = _read("systemd/meterd.service").replace("/opt/meterd/bin/meterd", "/usr/bin/meterd")
    _write(tree / "usr/lib/systemd/system/meterd.service", unit)
    _write(tree / "usr/lib/sysusers.d/meterd.conf", _read("systemd/meterd.sysusers"))
    for script in "postinst", "prerm", "postrm":
        _write(tree / "DEBIAN" / script, _read(f"deb/{script}"), 0o755)
    for name in "README.md", "CHANGELOG.md":  # the manual, for a box with no internet
        _write(tree / DOCS / name, _read(name))
    for name in "docs", "config":
        shutil.copytree(ROOT / name, tree / DOCS / name)


def first_configuration() -> str:
    """The minimal example without what only a site can say, so that it cannot start as it is."""
    _, example = _read("config/minimal.toml").split("\n\n", 1)
    example = re.sub(r'(?m)^(name|reference|url(?= = "tcp)) = ', r"# \g<0>", example)
    example = re.sub(r"(?m)^state_dir = .*", 'state_dir = "/var/lib/meterd"', example)
    return (
        "# meterd does not start until the site has a name and a reference, and the bus a url.\n"
        "# Put in your own devices too, then run:\n"
        "#   sudo -u meterd meterd check --config /etc/meterd/meterd.toml\n"
        f"# Every key is in /{DOCS}/docs/reference/configuration-keys.md.\n\n{example}"
    )


def copyright_text(site: Path, tree: Path) -> str:
    """Names each bundled library and its licence files. Refuses a library that has none."""
    lines = ["meterd bundles these Python libraries, unchanged. Their licences and notices are in:"]
    for library in sorted(distributions(path=[str(site)]), key=lambda one: one.name.lower()):
        if library.name != "meterd":
            lines += ["", f"{library.name} {library.version}"]
            lines += [f"  /{path.relative_to(tree)}" for path in _licences(library, site, tree)]
    return "\n".join([*lines, ""])


def _licences(library: Distribution, site: Path, tree: Path) -> list[Path]:
    named = re.compile(r"(?i)(licen[cs]e|copying|notice)(?!.*\.pyi?$)")
    if found := [site / file for file in library.files or () if named.search(str(file))]:
        return found
    ours = ROOT / f"deb/licences/{library.name}.txt"
    if not ours.exists():
        sys.exit(f"The wheel of {library.name} has no licence file. Put its licence in {ours}.")
    _write(copy := tree / DOCS / "licences" / ours.name, ours.read_text(encoding="utf-8"))
    return [copy]


def pip_options(release: str, architecture: str) -> list[str]:
    """Makes pip choose the target's wheels, which takes no code of the target's to run."""
    debian = RELEASES[release]
    glibcs = [*(f"_2_{minor}" for minor in range(debian.glibc_minor, 16, -1)), "2014"]
    platforms = [f"--platform=manylinux{glibc}_{MACHINES[architecture]}" for glibc in glibcs]
    return ["--only-binary=:all:", f"--python-version={debian.python}", *platforms]


def _install_wheels(site: Path, options: list[str]) -> None:
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", f"--target={site}"]
    subprocess.run([*install, *options, "-c", "constraints.txt", "."], cwd=ROOT, check=True)


def _drop_traces_of_the_build(site: Path) -> None:
    """These hold paths of the building machine, or the hashes of files that do."""
    shutil.rmtree(site / "bin")
    for path in *site.glob("*.dist-info/direct_url.json"), *site.glob("*.dist-info/RECORD"):
        path.unlink()


def _read(name: str) -> str:
    return (ROOT / name).read_text(encoding="utf-8")


def _write(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    path.chmod(mode)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--debian", choices=RELEASES, help="by default, this machine's")
    parser.add_argument("--arch", choices=MACHINES, help="by default, this machine's")
    parser.add_argument("--out", type=Path, default=ROOT / "dist")
    given = parser.parse_args()
    release = given.debian or platform.freedesktop_os_release().get("VERSION_ID")
    architecture = given.arch or {v: k for k, v in MACHINES.items()}.get(platform.machine())
    if release not in RELEASES or architecture is None:
        parser.error("this machine is no target; name one, as in `make deb DEBIAN=13 ARCH=arm64`")
    build(release, architecture, given.out)


if __name__ == "__main__":
    main()
