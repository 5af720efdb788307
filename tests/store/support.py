"""Ways to harm a site's state, and what must hold afterwards."""

import shutil

from tests.support import assert_totaliser_agrees, events

SLOW = {"site.cycle_s": 10}
AMOUNTS = ("forward", "reverse", "forward_disturbed", "reverse_disturbed")


def state_dir(site):
    return site.config.parent / "state"


def skip(site, seconds):
    """Lets time pass in few cycles."""
    for _ in range(round(seconds / 300)):
        site.clock.advance(290)
        site.run(10)


def cut_power(site):
    """Leaves the files as they are now. Closing the database would empty its log."""
    folder = state_dir(site)
    image = folder.with_name("image")
    shutil.copytree(folder, image, ignore=shutil.ignore_patterns("*.sock", "*-shm", "ballast"))
    site.crash()
    shutil.rmtree(folder)
    image.rename(folder)


def back_up(site, name="backup.db"):
    path = site.config.with_name(name)
    assert site.command("backup", "--out", path).returncode == 0
    return path


def flip(path, offset, bit=0):
    with path.open("r+b") as file:
        file.seek(offset)
        (byte,) = file.read(1)
        file.seek(offset)
        file.write(bytes([byte ^ 1 << bit]))


def assert_no_seq_is_reused(site):
    first = {}
    for message in site.broker.received:
        if seq := message.payload.get("seq"):
            assert seq < 2**53
            assert first.setdefault(seq, message) == message


def assert_no_period_comes_twice(site):
    for span in "minute", "hour", "day":
        starts = [record["start"] for record in site.broker.payloads(f"main/records/{span}")]
        assert len(starts) == len(set(starts))


def assert_no_total_went_down(site):
    totals = site.broker.payloads("main/totals")
    for amount in AMOUNTS:
        for key in totals[0][amount]:
            series = [one[amount][key] for one in totals]
            assert series == sorted(series)


def assert_noticed(site, kind):
    alarm = site.broker.retained("alarms/storage")
    assert (alarm["state"], alarm["acknowledged"]) == ("alarm", False)
    return events(site, kind)[-1]["detail"]


def assert_whole(site):
    site.totals()
    assert_no_seq_is_reused(site)
    assert_no_period_comes_twice(site)
    assert_no_total_went_down(site)
    assert_totaliser_agrees(site)
    verdict = site.command("verify")
    assert verdict.returncode == 0, verdict.stdout
