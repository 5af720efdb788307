"""The ledger refuses what it does not know, and the cache is dropped if it cannot be read."""

import json
import sqlite3
import zlib
from contextlib import closing, contextmanager

import pytest
from msgspec import inspect

from meterd.errors import InputError
from meterd.metering.corrections.adjustment import Adjustment
from meterd.metering.gas_quality.history import AnalysisRecord, History
from meterd.metering.state import RunState, SiteState
from meterd.metering.totals.periods import PeriodRecord
from meterd.store import keyvalue
from meterd.store.format import (
    RunLedger,
    SiteLedger,
    StoredAdjustment,
    StoredAnalysis,
    StoredHistory,
    StoredRecord,
)

# Each is in the cache, in a table of its own, or is gathered again after a start.
NOT_IN_THE_LEDGER = {
    "Paths": {"recent", "read_boot_s", "obstacle", "figures"},
    "SiteState": {"runs", "histories", "dew_lines"},
    "Alarm": {"coming"},
    "History": {"laboratory", "chromatograph"},
    "RunState": {"last_good_gas", "monitors"},
    "ChromatographState": {"recent", "odd", "uncompared"},
    "Comparison": {"looks", "mark", "follows", "deviations", "obstacle"},
    "Counter": {"trial"},
    "Tick": {"learned_s", "timed"},
    "PeriodRecord": {"closed"},
    "Sample": {"summed", "problems", "corrected_m3_s", "gas", "z", "figures"},
    "Inputs": {"values", "problems", "raw", "analysis", "implied"},
    "Watch": {
        "movement",
        "looked_s",
        "agreed",
        "step",
        "lagging",
        "held_doubt_pct",
        "waited_s",
        "doubt_pct",
        "restless_s",
        "gas_moved_s",
    },
}


def structs(kind):
    if isinstance(kind, inspect.StructType):
        return [kind]
    parts = getattr(kind, "types", None) or getattr(kind, "item_types", None)
    parts = parts or [getattr(kind, name, None) for name in ("item_type", "value_type")]
    return [struct for part in parts if part for struct in structs(part)]


def assert_mirrors(stored, working):
    own, theirs = ({f.name: f.type for f in struct.fields} for struct in (stored, working))
    assert own.keys() == theirs.keys() - NOT_IN_THE_LEDGER.get(working.cls.__name__, set())
    assert stored.forbid_unknown_fields
    for name, kind in own.items():
        for pair in zip(structs(kind), structs(theirs[name]), strict=True):
            assert_mirrors(*pair)


@pytest.mark.parametrize(
    "kinds",
    [
        (RunLedger, RunState),
        (SiteLedger, SiteState),
        (StoredRecord, PeriodRecord),
        (StoredHistory, History),
        (StoredAdjustment, Adjustment),
        (StoredAnalysis, AnalysisRecord),
    ],
)
def test_no_working_field_is_left_out_by_accident(kinds):
    assert_mirrors(*map(inspect.type_info, kinds))


@contextmanager
def stopped(site):
    site.stop()
    with closing(sqlite3.connect(site.config.parent / "state/meterd.db")) as database, database:
        yield database


@pytest.mark.parametrize("name", ["forward", "books", "maintenance", "flow_m3_s"])
def test_a_name_that_it_does_not_know_is_refused(bench, name):
    site = bench()
    site.run(70)
    with stopped(site) as database:
        (body,) = database.execute("SELECT body FROM runs").fetchone()
        body = body.replace(f'"{name}"', '"renamed"')
        checksum = zlib.crc32(f"main{body}".encode())
        database.execute("UPDATE runs SET body = ?", (body,))
        keyvalue.put(database, "runs_checksum", checksum)
    with pytest.raises(InputError, match="unknown field `renamed`"):
        site.start()


@pytest.mark.parametrize(
    "damage",
    [
        "cache = NULL",
        "cache = x'ff00'",
        "cache = substr(cache, 1, 300)",
        "cache_checksum = 1",
    ],
)
def test_a_cache_that_cannot_be_read_costs_no_gas_and_releases_no_input(bench, damage):
    site = bench()
    site.run(20)
    site.command("maintain", "--run", "main", "--input", "pressure")
    with stopped(site) as database:
        database.execute(f"UPDATE runs SET {damage}")
    last_known = json.loads(site.command("status", "--format", "json").stdout)["runs"]["main"]
    assert last_known["last_known"]["z"] is None
    assert last_known["last_known"]["quality"] != "good"
    site.station.override(1, "pressure_pa", 9e5)
    site.clock.advance(120)
    site.start()
    site.run(10)
    assert site.live()["pressure_pa"] == pytest.approx(4e5, rel=1e-3)
    true_mj = site.station.truth().forward.energy_mj
    assert site.totals()["forward"]["energy_mj"] == pytest.approx(true_mj, rel=0.01)
    assert site.command("verify").returncode == 0
