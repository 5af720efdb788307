"""The parts of the Debian package. `deb/try` installs the whole, and the benchmarks boot it."""

import shutil
import subprocess
from itertools import pairwise

import pytest

from deb.build import RELEASES, copyright_text, first_configuration, lay_out, package_version
from meterd.cli.systemd import STATE_DIR
from meterd.daemon.config.file import load_config
from meterd.errors import InputError


@pytest.mark.skipif(not shutil.which("dpkg"), reason="dpkg is absent")
def test_dpkg_takes_each_later_version_for_an_upgrade():
    ascending = "0.2.0.dev0 0.2.0a1 0.2.0b1 0.2.0rc1.dev2 0.2.0rc1 0.2.0 0.2.0.post1 0.2.1 0.10.0"
    versions = [package_version(one, release) for one in ascending.split() for release in RELEASES]
    for earlier, later in pairwise(versions):
        subprocess.run(["dpkg", "--compare-versions", earlier, "lt", later], check=True)


def test_the_first_configuration_meters_nothing_until_the_site_fills_it_in(tmp_path):
    config = tmp_path / "meterd.toml"
    config.write_text(text := first_configuration())
    with pytest.raises(InputError, match=r"(?s)3 problems.*site.name.*site.reference.*field.url"):
        load_config(config)
    for key in "name", "reference", "url":
        text = text.replace(f"# {key} = ", f"{key} = ")
    config.write_text(text)
    assert load_config(config).site.state_dir == STATE_DIR


def test_the_packaged_unit_runs_the_packaged_program(tmp_path):
    lay_out(tmp_path, RELEASES["13"])
    unit = (tmp_path / "usr/lib/systemd/system/meterd.service").read_text().splitlines()
    programs = {line.split()[0].partition("=/")[2] for line in unit if line.startswith("Exec")}
    assert programs == {"usr/bin/meterd"}
    assert (tmp_path / "usr/bin/meterd").stat().st_mode & 0o111


def test_no_library_is_bundled_without_its_licence(tmp_path):
    def bundle(name, *files):
        info = tmp_path / f"site/{name}-1.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (info / "RECORD").write_text("".join(f"{file},,\n" for file in files))
        for file in files:
            (info.parent / file).touch()
        return copyright_text(info.parent, tmp_path)

    assert "first 1\n  /site/LICENSE.txt\n" in bundle("first", "LICENSE.txt")
    ours = bundle("pyserial").splitlines()[-1].strip(" /")
    assert "Redistribution and use" in (tmp_path / ours).read_text()
    with pytest.raises(SystemExit, match="bare has no licence"):
        bundle("bare", "license.py")
