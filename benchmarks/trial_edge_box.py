"""The package under a real systemd in a virtual machine, with gas flowing throughout.

It needs root, and Debian's `mmdebstrap`, `nbdkit` and `qemu-system-x86`.
"""

import json
import random
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import pairwise

import pytest

from benchmarks.debian_roots import run_inside
from benchmarks.virtual_box import Box, system
from deb.build import RELEASES, build, pip_options
from meterd.clock import SystemClock
from meterd.simulator.scenario import Scenario
from meterd.simulator.server import serve_rtu
from meterd.simulator.station import Station
from tests.support import ROOT, instruments, meterd, write_config

pytestmark = pytest.mark.timeout(0)

RELEASE_0_1_0 = "e35b627"
CONFIG = "/etc/meterd/meterd.toml"
CHECK = f"sudo -u meterd meterd check --config {CONFIG}"
INSTALL = "apt install -y /srv/meterd.deb"
VERIFY = f"sudo meterd verify --config {CONFIG}"
FLOW_M3_H = 3600  # on average, so that a cubic metre is about a second's gas
SKEW_M3 = 2  # a total is compared with the truth when it is heard, a little after it was counted
SITE = {
    "site.reference": "15/15",
    "site.state_dir": "/var/lib/meterd",
    "site.commit_interval_s": 1,
    "mqtt.url": "mqtt://127.0.0.1:1883",  # the box's own
    "buses.field.url": "rtu:///dev/ttyS1",
    "buses.field.baud": 115200,
    "devices.ft1.driver": "generic-ultrasonic-counter",
}


@pytest.fixture(scope="module", params=RELEASES, ids="debian{}".format)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def package(release, tmp_path_factory):
    return build(release, "amd64", tmp_path_factory.mktemp("package"))


@pytest.fixture
def root(release, package, tmp_path):
    root = system(release, tmp_path)
    shutil.copy(package, root / "srv/meterd.deb")
    write_config(root / "srv", SITE)
    return root


@contextmanager
def booted(root):
    # The flow swings, so that a gap cannot be bridged by guessing it steady.
    flow = [(45 * n, FLOW_M3_H * (0.85, 1.15)[n % 2]) for n in range(1000)]
    devices = instruments(ultrasonic={"driver": SITE["devices.ft1.driver"]})
    scenario = {"noise_pct": 0.003, "devices": devices}
    scenario["runs"] = {"main": {"flow_m3_h": flow, "pressure_pa": 4e6}}
    station = Station(Scenario.model_validate(scenario), SystemClock())
    with serve_rtu(station) as server:
        port = server.url.removeprefix("rtu://")
        box = Box(root, port, lambda: station.truth("main", SITE["site.reference"]))
        try:
            box.boot()
            yield box
        finally:
            box.cut_power()
            (box.folder / "disk").unlink()


def start(box):
    box.sh(f"cat /srv/meterd.toml > {CONFIG}; {CHECK}; systemctl enable --now meterd")
    return settled(box)


def service(box, key):
    return box.sh(f"systemctl show -P {key} meterd")


def settled(box):
    """The totals, once the run has been good for long enough to have caught up on its counter."""
    good = 0
    while good < 20:
        good = good + 1 if box.next("main/live").payload["quality"] == "good" else 0
    return box.next("main/totals")


def assert_no_gas_lost(box, first, title):
    """Compares what was counted since the totals `first` with what flowed."""
    last = settled(box)
    counted, true = {}, {}
    for key in "line_volume_m3", "energy_mj":
        counted[key] = last.payload["forward"][key] - first.payload["forward"][key]
        true[key] = getattr(last.truth.forward, key) - getattr(first.truth.forward, key)
    times_s = [heard.truth.elapsed_s for heard in box.all("main/totals")]
    silence_s = max(b - a for a, b in pairwise(times_s) if a >= first.truth.elapsed_s)
    missed_m3 = counted["line_volume_m3"] - true["line_volume_m3"]
    print(
        f"{title}: at most {silence_s:.1f} s without a total; line volume {missed_m3:+.2f} m³ of "
        f"{true['line_volume_m3']:.0f}; energy {counted['energy_mj'] / true['energy_mj'] - 1:+.2%}"
    )
    assert abs(missed_m3) < SKEW_M3
    assert counted["energy_mj"] == pytest.approx(true["energy_mj"], rel=0.03)
    assert_consistent(box)
    return last


def assert_consistent(box):
    for before, after in pairwise(box.all("main/totals")):
        assert not fallen(before.payload, after.payload)
    by_seq = {}
    for topic, payload, _ in box.heard:
        if seq := payload.get("seq"):
            assert by_seq.setdefault(seq, (topic, payload)) == (topic, payload)


def fallen(before, after):
    return [
        f"{total} {key} fell from {amount} to {after[total][key]}"
        for total in ("forward", "reverse", "forward_disturbed", "reverse_disturbed")
        for key, amount in before[total].items()
        if after[total][key] < amount
    ]


def next_release(package, to):
    """The same package under a later version, which `meterd --version` shows too."""
    tree = to.with_suffix("")
    subprocess.run(["dpkg-deb", "--raw-extract", package, tree], check=True)
    files = [tree / "DEBIAN/control", *tree.glob("**/meterd-*.dist-info/METADATA")]
    subprocess.run(["sed", "-i", "s/^Version: .*/Version: 99/", *files], check=True)
    subprocess.run(["dpkg-deb", "-Zzstd", "--build", tree, to], check=True)
    shutil.rmtree(tree)


def test_from_install_to_removal(root, package):
    next_release(package, root / "srv/next.deb")
    files = "find /etc /opt /usr -xdev | sort"
    with booted(root) as box:
        print(box.sh("systemctl --version | head -1; python3 -V; uname -r"))
        assert box.sh("ls /sys/class/net") == "lo"
        box.sh(f"{files} > /run/files")
        assert "systemctl enable --now meterd" in box.sh(INSTALL)
        assert (service(box, "ActiveState"), service(box, "UnitFileState")) == (
            "inactive",
            "disabled",
        )
        assert box.sh("systemd-analyze verify meterd.service") == ""
        print(box.sh("systemd-analyze security --threshold=20 meterd | tail -1"))

        # Started as it comes, it says what is missing, stores nothing and stays stopped.
        box.sh("systemctl start meterd", 1)
        time.sleep(5)
        assert (service(box, "ActiveState"), service(box, "NRestarts")) == ("failed", "0")
        assert "site.reference: required" in box.sh("journalctl -u meterd")
        assert box.sh("ls -A /var/lib/meterd") == ""

        totals, pid = start(box), service(box, "MainPID")
        box.sh(f"sed -i '/^.site.$/a gas_day_start_hour = 6' {CONFIG}; systemctl reload meterd")
        box.sh(f"echo nonsense = 1 >> {CONFIG}")
        box.sh("systemctl reload meterd", 1)
        totals = assert_no_gas_lost(box, totals, "a good and a bad reload")
        events = [heard.payload for heard in box.all("events")]
        assert any("gas_day_start_hour" in str(event["detail"]) for event in events)
        assert "reload_refused" in {event["kind"] for event in events}

        # With the file still wrong, an upgrade must leave the old release metering.
        assert "still metering" in box.sh("apt install -y /srv/next.deb", 100)
        assert service(box, "MainPID") == pid
        assert box.sh("meterd --version") != "meterd 99"
        box.sh(f"sed -i /^nonsense/d {CONFIG}; systemctl reload meterd; cp {CONFIG} /run/kept")
        totals = assert_no_gas_lost(box, totals, "a refused upgrade")
        box.sh("dpkg --configure meterd")
        assert box.sh("meterd --version") == "meterd 99"
        assert service(box, "MainPID") != pid
        totals = assert_no_gas_lost(box, totals, "an upgrade of the package")

        box.sh(f"kill -STOP {service(box, 'MainPID')}")
        box.next("events", lambda event: event["kind"] == "start")
        journal = box.sh("journalctl -u meterd")
        assert "Watchdog timeout" in journal
        assert "most recent call first" in journal
        totals = assert_no_gas_lost(box, totals, "the watchdog")

        box.sh("apt purge -y meterd")
        assert service(box, "LoadState") == "not-found"
        assert box.all("events")[-1].payload["kind"] == "stop"
        left = box.sh(f"{files} | comm -13 /run/files -").split()
        print("left by a purge:", *left)
        assert [path for path in left if "meterd" in path] == ["/etc/meterd", CONFIG]
        box.sh(INSTALL)
        box.sh(f"cmp {CONFIG} /run/kept; systemctl enable --now meterd")
        assert_no_gas_lost(box, totals, "a purge and a new install")
        print(box.sh(VERIFY))


def gather_wheels(source, release, to):
    """What the guide has a user bring to a box with no internet."""
    pip, pins = [sys.executable, "-m", "pip", "-q"], source / "constraints.txt"
    options = pip_options(release, "amd64")
    subprocess.run([*pip, "wheel", "--no-deps", "-w", to, source], check=True)
    subprocess.run([*pip, "download", *options, "-c", pins, "-d", to, source], check=True)
    shutil.copy(pins, to)


PIP = "/opt/meterd/bin/pip install --no-index --find-links . -c constraints.txt meterd-*.whl"
COPY_UNIT = "meterd systemd | sudo install -m644 /dev/stdin /etc/systemd/system/meterd.service"


def to_the_package(box):
    """The steps of docs/guides/upgrading.md."""
    pid = service(box, "MainPID")
    assert "installed by hand" in box.sh(INSTALL)
    assert service(box, "MainPID") == pid
    box.sh(f"sudo -u meterd /usr/bin/meterd check --config {CONFIG}")
    box.sh("sudo mv /etc/systemd/system/meterd.service /root/meterd.service.by-hand")
    box.sh("sudo rm /usr/local/bin/meterd /etc/sysusers.d/meterd.conf")
    box.sh("sudo systemctl reenable meterd; sudo systemctl restart meterd")
    box.sh("sudo rm -r /opt/meterd")
    assert service(box, "FragmentPath").endswith("/lib/systemd/system/meterd.service")
    assert "/lib/" in box.sh("readlink -e /etc/systemd/system/*.wants/meterd.service")


def to_the_wheel(box):
    box.sh(f"sudo systemctl stop meterd; cd /srv/new; sudo {PIP}; {CHECK}; {COPY_UNIT}")
    box.sh("sudo systemctl daemon-reload; sudo systemctl start meterd")


@pytest.mark.parametrize("upgrade", [to_the_package, to_the_wheel])
def test_upgrade_from_0_1_0(root, release, tmp_path, upgrade):
    old = tmp_path / "old"
    subprocess.run(["git", "clone", "-q", "--no-checkout", ROOT, old], check=True)
    subprocess.run(["git", "-C", old, "checkout", "-q", RELEASE_0_1_0], check=True)
    gather_wheels(old, release, root / "srv/old")
    gather_wheels(ROOT, release, root / "srv/new")
    # That release's guide. Its slow steps are done outside the emulator.
    venv = "apt-get update; apt-get install -y python3-venv; python3 -m venv /opt/meterd"
    run_inside(root, "amd64", f"{venv}; cd /srv/old; {PIP}")
    with booted(root) as box:
        box.sh("ln -s /opt/meterd/bin/meterd /usr/local/bin/meterd")
        box.sh(f"meterd init {CONFIG} --systemd")
        box.sh("meterd systemd sysusers | install -Dm644 /dev/stdin /etc/sysusers.d/meterd.conf")
        box.sh(f"systemd-sysusers; {COPY_UNIT}; systemctl daemon-reload")
        totals = start(box)
        if not box.all("main/records/minute"):
            box.next("main/records/minute")
        box.sh(f"sudo meterd backup --config {CONFIG} --out /root/before-upgrade.db")
        upgrade(box)
        assert_no_gas_lost(box, totals, f"from 0.1.0 {upgrade.__name__.replace('_', ' ')}")
        box.sh(f"test -s /var/lib/meterd/meterd.db.format-1; cmp {CONFIG} /srv/meterd.toml")
        print(box.sh(VERIFY))


def cut_and_judge(box, wait, number):
    """Cuts the power after `wait`. Gives what the disk then lacks of the totals published."""
    canary = f"/var/unsynced-{number}"
    box.sh(f"echo written > {canary}")
    wait()
    box.cut_power()
    published = box.all("main/totals")[-1].payload
    box.boot()
    kept_unsynced = box.sh(f"cat {canary} 2>/dev/null || true") == "written"

    # The daemon catches up on the meter's counter, so its next totals could hide a loss.
    folder = box.folder / f"cut-{number}"
    box.fetch("/run/state-at-boot", folder / "state")
    config = write_config(folder)
    stored = json.loads(meterd("status", "--config", config, "--format", "json").stdout)
    problems = fallen(published, stored["runs"]["main"]["totals"])
    if (verdict := meterd("verify", "--config", config)).returncode:
        problems.append(verdict.stdout + verdict.stderr)
    return problems, kept_unsynced


def test_twenty_power_cuts(root):
    rng, kept = random.Random(0), 0
    run_inside(root, "amd64", INSTALL)  # much quicker than in the emulator
    with booted(root) as box:
        first = start(box)
        box.sh("sync")
        for number in range(20):
            if number % 4 == 3:  # while the daemon starts, and recovers from the last cut
                wait = lambda: time.sleep(rng.uniform(0, 10))  # noqa: E731
            else:
                for _ in range(rng.randint(1, 15)):
                    box.next("main/totals")
                if number % 2:
                    wait = lambda: time.sleep(rng.uniform(0, 2))  # noqa: E731
                else:  # the worst moment for a total that is published before it is safe
                    wait = lambda: box.next("main/totals")  # noqa: E731
            problems, kept_unsynced = cut_and_judge(box, wait, number)
            print(f"cut {number + 1}:", *problems or ["nothing published was lost"], flush=True)
            assert not problems
            kept += kept_unsynced
        print(f"a file that was not synced was lost in {20 - kept} of 20 cuts")
        assert kept == 0
        assert_no_gas_lost(box, first, f"20 power cuts, {len(box.all('main/totals'))} totals")
        kinds = {heard.payload["kind"] for heard in box.all("events")}
        print("events:", *sorted(kinds))
        assert not kinds & {"restored", "database_rebuilt", "outbox_damaged"}
        print(box.sh(VERIFY))


def test_a_disk_that_ignores_flushes_fails_the_check(root):
    run_inside(root, "amd64", INSTALL)  # much quicker than in the emulator
    with booted(root) as box:
        start(box)
        box.sh("systemctl stop meterd; sync")
        box.cut_power()
        box.boot(honours_flush=False)
        settled(box)
        problems, _ = cut_and_judge(box, lambda: box.next("main/totals"), 0)
        print("with a disk that ignores flushes:", *problems, sep="\n  ")
        assert any("forward energy_mj fell" in problem for problem in problems)
