"""A database that has lost commits is noticed, and the totals go on from the published ones."""

import shutil

import pytest

from tests.store.support import (
    SLOW,
    assert_no_period_comes_twice,
    assert_no_seq_is_reused,
    assert_noticed,
    assert_whole,
    back_up,
    cut_power,
    flip,
    skip,
    state_dir,
)
from tests.support import HOUR_S, events, write_config

SURGE = [[100, 2000], [110, 10_000], [400, 10_000], [410, -3000], [500, -3000], [510, 2000]]


def delete_log(folder):
    (folder / "meterd.db-wal").unlink()


def flip_in_log(folder):
    flip(folder / "meterd.db-wal", 2000)


def truncate_log(folder):
    log = folder / "meterd.db-wal"
    log.write_bytes(log.read_bytes()[: log.stat().st_size // 2])


def delete_database(folder):
    for file in folder.glob("meterd.db*"):
        file.unlink()


@pytest.mark.parametrize("harm", [delete_log, flip_in_log, truncate_log, delete_database])
def test_totals_go_on_from_the_published_ones(bench, harm):
    site = bench(SLOW, flow_m3_h=SURGE)
    site.run(630)
    published = site.totals()
    last_seq = max(message.payload.get("seq", 0) for message in site.broker.received)
    cut_power(site)
    harm(state_dir(site))
    assert site.command("verify").returncode == 1
    site.start()
    for direction in "forward", "reverse":
        assert site.totals()[direction] == published[direction]
    detail = assert_noticed(site, "restored")
    assert (detail["cause"], detail["seq_gap"][1]) == ("behind", last_seq)
    restored = site.broker.payloads("main/restored/minute")
    assert restored
    assert all("restored" in one["flags"] for one in restored)
    _, *wholly_lost = restored  # the first may begin with gas that the database still held
    assert wholly_lost
    assert all(one["forward"] == one["forward_disturbed"] for one in wholly_lost)
    site.run(60)
    assert_whole(site)


def test_a_subscribers_sums_still_give_the_total(bench):
    """The open minute, hour and day each get just the gas that passed in them."""
    ramp = [[0, 500], [26 * HOUR_S, 20_000]]
    site = bench(SLOW | {"site.gas_day_start_hour": 2}, flow_m3_h=ramp)
    backup = back_up(site)
    skip(site, 4.5 * HOUR_S)
    site.run(30)
    site.stop()
    assert site.command("restore", backup).returncode == 0
    site.start()
    site.run(60)
    run = site.daemon.state.runs["main"]
    for period in run.totaliser.open_periods:
        closed = site.broker.payloads(f"main/records/{period.span}")
        closed_m3 = sum(record["forward"]["line_volume_m3"] for record in closed)
        assert closed_m3 == pytest.approx(period.opening.forward.line_volume_ul / 1e9, abs=1e-6)
        assert "restored" in (period.accumulation.flags | set(closed[-1]["flags"]))
    assert_whole(site)


@pytest.mark.parametrize("step_s", [-40 * HOUR_S, -600, 600, 40 * HOUR_S])
def test_a_clock_step_in_the_lost_time(bench, step_s):
    site = bench(SLOW)
    site.run(100)
    site.clock.step(step_s)
    site.run(200)
    published = site.totals()
    cut_power(site)
    delete_log(state_dir(site))
    site.start()
    assert site.totals()["forward"] == published["forward"]
    site.run(200)
    assert_whole(site)


def test_runs_that_came_and_went_in_the_lost_time(bench, tmp_path):
    inputs = {"pressure": "pt1", "temperature": "tt1", "flow": "ft1"}
    inputs |= {"sound_speed": "ft1", "density": "dt1"}
    site = bench(SLOW | {"runs.old": inputs})
    site.run(90)
    write_config(tmp_path, SLOW | {"runs.new": inputs})
    site.reload()
    site.run(100)
    site.totals()
    before = {name: run.totaliser.totals.forward for name, run in site.daemon.state.runs.items()}
    cut_power(site)
    delete_log(state_dir(site))
    site.start()
    assert {n: run.totaliser.totals.forward for n, run in site.daemon.state.runs.items()} == before
    assert len(site.broker.payloads("old/records/day")) == 1
    assert_whole(site)


@pytest.mark.parametrize("slot", [0, 1, None])
def test_log_and_witness_lost_together_reuse_no_seq(bench, slot):
    site = bench(SLOW)
    site.run(300)
    cut_power(site)
    delete_log(state_dir(site))
    witness = state_dir(site) / "witness"
    if slot is None:
        witness.unlink()
    else:
        flip(witness, slot * witness.stat().st_size // 2 + 50)
    assert "witness" in site.command("verify").stdout
    site.start()
    site.run(120)
    assert assert_noticed(site, "restored")["witness"] == ("missing" if slot is None else "damaged")
    assert_no_seq_is_reused(site)
    assert_no_period_comes_twice(site)


@pytest.mark.parametrize("torn", [False, True])
def test_a_crash_before_the_witness_is_written_is_no_loss(bench, torn):
    site = bench(SLOW)
    site.run(100)
    witness = state_dir(site) / "witness"
    before = witness.read_bytes()
    site.daemon.commit()
    cut_power(site)
    after = witness.read_bytes()
    changed = next(i for i, pair in enumerate(zip(before, after, strict=True)) if len({*pair}) > 1)
    witness.write_bytes(after[: changed + 9] + before[changed + 9 :] if torn else before)
    site.start()
    assert not events(site, "restored")
    assert_whole(site)


def test_the_alarm_stands_through_a_restart_until_it_is_acknowledged(bench):
    site = bench(SLOW)
    site.stop()
    (state_dir(site) / "witness").unlink()
    site.start()
    site.run(600)
    site.stop()
    site.start()
    assert len(events(site, "restored")) == 1
    assert assert_noticed(site, "restored")["cause"] == "unwitnessed"
    assert site.command("ack", "storage").returncode == 0
    site.run(10)
    alarm = site.broker.retained("alarms/storage")
    assert (alarm["state"], alarm["acknowledged"]) == ("normal", True)


def test_an_old_file_copied_over_the_database(bench, tmp_path):
    site = bench(SLOW)
    site.stop()
    shutil.copy(state_dir(site) / "meterd.db", tmp_path / "old.db")
    site.start()
    site.run(200)
    site.stop()
    shutil.copy(tmp_path / "old.db", state_dir(site) / "meterd.db")
    site.start()
    assert assert_noticed(site, "restored")["lost_audit_head"] == {
        key: events(site, "stop")[-1][key] for key in ("number", "hash")
    }
    assert_whole(site)
