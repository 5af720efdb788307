"""What goes wrong.

A fault is a function of the rig and of one option for each parameter, the simplest first. One that
lasts is a generator, and is healed after its `yield`.
"""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from random import Random
from typing import NamedTuple

from meterd.metering.instant import iso_time
from tests.campaign.rig import UNITS, Clock
from tests.campaign.sites import DIRECTIONS
from tests.support import DAY_S, HOUR_S

AWAY_S = (5, 5, 60, 60, 120, 800, 800, HOUR_S, 10 * HOUR_S, 2 * DAY_S)
STEPS_S = (5, -5, 120, -120, HOUR_S, -HOUR_S, DAY_S, -DAY_S, 365 * DAY_S, -365 * DAY_S)
COUNTS_M3 = (0, 15_000, 140_000, 1_000_000, 4_000_000, 16_777_216)


class Fault(NamedTuple):
    act: Callable
    options: dict
    weight: float
    needs_counter: bool


FAULTS = {}


def fault(weight=1, needs_counter=False, **options):
    def register(act):
        FAULTS[act.__name__] = Fault(act, options, weight, needs_counter)
        return act

    return register


# Devices


@fault(4, device=(*UNITS, "flow", "flow"))
def silence(rig, device):
    with rig.holding(device):
        yield


@fault(3, times=(3, 90, 0, -20))
def spike(rig, times):
    rig.until_next_poll.enter_context(rig.holding("rate", times * rig.site.peak_m3_s))


@fault(3, times=(0, 1, 3))
def stuck_rate(rig, times):
    with rig.holding("rate", times * rig.flow_m3_s):
        yield


@fault(4, needs_counter=True, way=("forward", *DIRECTIONS), count_m3=COUNTS_M3)
def glitch(rig, way, count_m3):
    with rig.holding(f"{way} count", count_m3):
        yield


@fault(2, needs_counter=True)
def stall_and_jump(rig):
    yield from glitch(rig, "forward", rig.shown_m3("forward"))


@fault(2, needs_counter=True, gain=(1000, 10, 0.1, 0.001))
def wrong_scale(rig, gain):
    with rig.holding("gain", gain):
        yield


@fault(2, needs_counter=True)
def stall_and_run_on(rig):
    yield from wrong_scale(rig, 0)


@fault(2, needs_counter=True, ways=(DIRECTIONS, ("forward",), ("reverse",)))
def reset(rig, ways):
    rig.counts_m3 |= dict.fromkeys(ways, 0)


@fault(3, needs_counter=True, count_m3=COUNTS_M3[1:])
def swap(rig, count_m3):
    rig.counts_m3 |= {"forward": count_m3, "reverse": count_m3 / 1000}


# Clocks and outages. The daemon starts at the next cycle, so further faults can fall in an outage.


@fault(3, error_s=(*STEPS_S, "1970"), synchronised=(True, False))
def wrong_clock(rig, error_s, synchronised):
    if error_s == "1970":
        error_s, synchronised = 20 - rig.epoch_s - rig.elapsed_s, False
    with rig.holding("clock", Clock(error_s, synchronised)):
        yield


@fault(step_s=STEPS_S)
def clock_set_for_good(rig, step_s):
    rig.lasting_clock = Clock(rig.lasting_clock.error_s + step_s)


@fault(5, how=("stop", "crash"), away_s=AWAY_S)
def outage(rig, how, away_s):
    rig.halt(how)
    rig.pass_time(away_s)


@fault(away_s=AWAY_S)
def suspension(rig, away_s):
    rig.pass_time(away_s)


@fault(2, how=("stop", "crash"), away_s=AWAY_S)
def reboot(rig, how, away_s):
    outage(rig, how, away_s)
    rig.reboot()
    rig.evidence.rebooted(away_s)


@fault(3, away_s=AWAY_S, error_s=(0, 0, 0, "1970", "1970", -HOUR_S, DAY_S))
def reboot_before_time_is_known(rig, away_s, error_s):
    reboot(rig, "crash", away_s)
    yield from wrong_clock(rig, error_s, synchronised=False)


# The operator


@fault()
def rename_bus(rig):
    with rig.editing() as config:
        ((name, bus),) = config["buses"].items()
        config["buses"] = {f"{name}x": bus}
        for device in config["devices"].values():
            device["bus"] = f"{name}x"


@fault()
def spare_run(rig):
    with rig.editing() as config:
        config["runs"]["spare"] = config["runs"]["main"]
        for station in config.get("stations", {}).values():
            station["add"] = sorted({*station["add"], "spare"})
    yield
    with rig.editing() as config:
        config["runs"].pop("spare", None)
        for station in config.get("stations", {}).values():
            station["add"] = sorted({*station["add"]} - {"spare"})


@fault(key=("smoothing_s", "calibration_days"))
def change_setting(rig, key):
    with rig.editing() as config:
        run = config["runs"]["main"]
        run[key] = run.get(key, 20) + 1


@fault()
def operate(rig):
    """There may be nothing to acknowledge, and no closed minute to restate."""
    if rig.running:
        rig.bench.command("ack", "--all")
        start = iso_time(round(rig.epoch_s * 1e3))
        restate = "restate", "--run", "main", "--from", start, "--error", "flow=2%", "--reason", "-"
        if not rig.bench.command(*restate).returncode:
            rig.restated_again.append(rig.bench.command(*restate).stdout)


# The broker


@fault(2)
def broker_away(rig):
    with rig.holding("broker away"):
        yield


@fault(topic=("events", "main/records/minute", "main/totals", "main/alarms/hydrate"))
def broker_refuses(rig, topic):
    with rig.holding("refused topic", topic):
        yield


# Storage


@fault(2)
def full_disk(rig):
    with rig.holding("disk full"):
        yield


@fault(2, log=("lost", "flipped"), place=range(1000))
def power_cut(rig, log, place):
    """Takes the write-ahead log with it, or a bit of it."""
    files, path = rig.state_files(), rig.database.with_name("meterd.db-wal")
    rig.halt("crash")
    if whole := files.get(path):
        rig.damage(repair=lambda: rig.put_back(files))
        rig.put_back(files)
        path.unlink() if log == "lost" else path.write_bytes(_flipped(whole, Random(place)))
        rig.evidence.rewind()
    reboot(rig, "crash", 60)


@fault()
def delete_database(rig):
    # With no witness either, nothing is left of the site, and it rightly starts anew.
    if (rig.state_dir / "witness").exists() and (backup := _back_up(rig)):
        for suffix in "", "-wal", "-shm":
            rig.database.with_name(f"meterd.db{suffix}").unlink(missing_ok=True)
        rig.damage(repair=lambda: rig.command("restore", backup))
        rig.evidence.rewind()


@fault(2, cell=("runs.body", "facts.body", "outbox.payload", "outbox.topic"), place=range(1000))
def flip_bit(rig, cell, place):
    rig.halt()
    if rig.findings():
        return
    (table, column), random, files = cell.split("."), Random(place), rig.state_files()
    with closing(sqlite3.connect(rig.database, isolation_level=None)) as database:
        select = f"SELECT rowid, typeof({column}), CAST({column} AS BLOB) FROM {table}"
        if not (rows := database.execute(select).fetchall()):
            return
        row, kind, content = random.choice(rows)
        # Blanks that pad a row mean nothing.
        flipped = _flipped(content.rstrip(), random).ljust(len(content))
        update = f"UPDATE {table} SET {column} = CAST(? AS {kind}) WHERE rowid = ?"
        database.execute(update, (flipped, row))
    rig.damage(repair=lambda: rig.put_back(files))
    rig.flips_seen.append((cell, bool(rig.findings())))


@fault(2, how=("command", "copied over", "copied into an empty folder"))
def restore(rig, how):
    """Takes a backup, and later goes back to it."""
    if not (backup := _back_up(rig)):
        return
    yield
    rig.halt()
    rig.restored = True
    rig.evidence.rewind()
    if how == "command":
        rig.command("restore", backup)
        return
    kept = {p: b for p, b in rig.state_files().items() if not p.name.endswith("-wal")}
    if how == "copied into an empty folder":
        kept = {}
        rig.heard.note_fresh_start()
    rig.put_back(kept | {rig.database: backup.read_bytes()})


def _back_up(rig):
    """Gives the file, unless the state is too damaged for a backup."""
    if rig.damaged and rig.findings():
        return None
    backup = rig.folder / f"backup-{len(list(rig.folder.iterdir()))}.db"
    rig.command("backup", "--out", backup)
    return backup if backup.exists() else None


def _flipped(content, random):
    spoilt = bytearray(content)
    spoilt[random.randrange(len(spoilt))] ^= 1 << random.randrange(8)
    return bytes(spoilt)
