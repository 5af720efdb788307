"""The arm64 package on an emulated processor, beside the amd64 package on this machine's own.

It needs root on x86, and Debian's `mmdebstrap` and `qemu-user-static`.
"""

import json
import re
import shutil

import pytest

from benchmarks.debian_roots import copy_of_root, run_inside
from deb.build import RELEASES, build
from tests.gases import WORKED_EXAMPLE

pytestmark = pytest.mark.timeout(0)

# The demo runs in real time, so no two runs read alike. On the bench, its story repeats exactly.
FIGURES = f"""
import json, platform, tempfile
from pathlib import Path
from meterd import Analyser
from meterd.demo import story
from meterd.testing import Bench

gas = Analyser().estimate(*{WORKED_EXAMPLE})
figures = {{
    "example z": float(gas.z),
    "example energy_mj": float(4e5 / 101_325 * gas.ideal_calorific_value_mj_m3 / gas.z * 10_000),
}}
config = Path(tempfile.mkdtemp(), "meterd.toml")
names = dict(site=story.SITE, run=story.RUN, reference=story.REFERENCE)
config.write_text(story.CONFIG.format(**names, broker_port=1, bus_url="fake://"))
with Bench(config, story.scenario()) as site:
    site.run(120)
    figures |= {{f"story {{key}}": x for key, x in site.totals("main")["forward"].items()}}
    for key in "z", "calorific_value_mj_m3", "energy_u95_pct", "hydrate_margin_k":
        figures[f"story {{key}}"] = site.live("main")[key]
print(json.dumps([platform.machine(), figures]))
"""


def trial(release, architecture, folder):
    """Installs the package, and gives the processor's name, the figures and the demo's end."""
    root = copy_of_root(release, architecture, folder / architecture)
    shutil.copy(build(release, architecture, folder), root / "srv/meterd.deb")
    (root / "srv/figures.py").write_text(FIGURES)
    run_inside(root, architecture, "apt-get install -y /srv/meterd.deb")  # it has no package lists
    printed = run_inside(root, architecture, "/usr/lib/meterd/live/bin/python /srv/figures.py")
    demo = run_inside(root, architecture, "meterd demo --duration 74")  # to the cold spell's end
    shutil.rmtree(root)
    return *json.loads(printed.splitlines()[-1]), re.findall(r".*\| Quality .*", demo)[-1]


@pytest.mark.parametrize("release", RELEASES, ids="debian{}".format)
def test_arm_agrees_with_x86(release, tmp_path):
    machines, (x86, arm), demos = zip(
        *(trial(release, architecture, tmp_path) for architecture in ("amd64", "arm64")),
        strict=True,
    )
    assert machines == ("x86_64", "aarch64")
    for key in x86:
        print(
            f"{key:30} x86 {x86[key]:<18.12g} ARM {arm[key]:<18.12g} {arm[key] / x86[key] - 1:+.0e}"
        )
    print(*demos, sep="\n")
    assert arm == pytest.approx(x86, rel=1e-5)  # the models work in single precision
    assert arm["example z"] == pytest.approx(0.99217, abs=0.0006)  # the paper's
    assert arm["example energy_mj"] == pytest.approx(1_459_918.7, rel=0.01)
    for line in demos:
        assert "Quality good" in line
        assert line.endswith("Hydrate alarm alarm")
        compared = re.findall(r"([\d.]+) [^|(]*\(true ([\d.]+)\)", line)
        assert len(compared) == 3  # Z, calorific value and energy
        for metered, true in compared:
            assert float(metered) == pytest.approx(float(true), rel=0.02)
