"""Brings a database of format 1 up to the present format. No other module knows format 1.

Records, the audit log and the outbox are valid as they stand, and only gain checksums.
"""

import logging
import re
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from meterd.gas.composition import COMPONENTS
from meterd.metering.flow.counter.mark import Mark
from meterd.metering.flow.counter.state import Counter
from meterd.metering.flow.rate import Rate
from meterd.metering.flow.state import Flowmeter
from meterd.metering.gas_quality.history import AnalysisRecord, History
from meterd.metering.monitors.hydrate.monitor import PointMargin
from meterd.metering.plan import ALL_READINGS
from meterd.metering.state import RunState
from meterd.store import adjustments, alarm_history, histories, keyvalue, ledger, setups
from meterd.store.checksums import as_bytes, checksum
from meterd.store.files import NoRoomError, failure, sync, write_copy
from meterd.store.format import VERSION, StoredFlowmeter, mirror

log = logging.getLogger(__name__)

SET_ASIDE_TABLE = "set_aside (seq, topic, payload)"

_NEW_TABLES = (histories.TABLE, adjustments.TABLE, alarm_history.TABLE, setups.TABLE)
_CHANGED_TABLES = ("facts", "runs")
_SUMMED = {
    "records": "run, span, number, start_ms, body",
    "outbox": "seq, lane, topic, payload",
    "retained": "topic, seq, payload",
}
_UNKNOWN_GAP_S = 31 * 86400  # what a reboot of unknown length added to the time unseen
_STATE, _CONDUCTIVITY = ("temperature_k", "pressure_pa"), "thermal_conductivity_w_m_k"
_DENSITY_ROW = (*_STATE, "density_kg_m3", "sound_speed_m_s", "hydrogen", "carbon_dioxide")
_CELL_ROW = (*_STATE, "sound_speed_m_s", _CONDUCTIVITY, "carbon_dioxide", f"hot_{_CONDUCTIVITY}")


def stored_version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def upgrade(database: sqlite3.Connection, path: Path) -> None:
    """Keeps a copy of an older file beside it, then changes the file in one transaction.

    If the process is killed, the file is still wholly in the old format, and this starts again.
    """
    if (version := stored_version(database)) == VERSION:
        return
    copy = path.with_name(f"{path.name}.format-{version}")
    if shutil.disk_usage(path.parent).free < (needed := 2 * path.stat().st_size):
        raise NoRoomError(f"upgrading {path} needs {needed / 1e6:.1f} MB")
    database.execute("BEGIN IMMEDIATE")
    with database:
        convert(database)  # first, so that a damaged file replaces no earlier copy
        _keep_copy(path, copy)
    log.info("upgraded %s to format %d; the old file is kept as %s", path, VERSION, copy.name)


def convert(database: sqlite3.Connection) -> None:
    """Changes a file to the present format, if it is older, within the caller's transaction."""
    if stored_version(database) == VERSION:
        return
    for table in *_NEW_TABLES, SET_ASIDE_TABLE:
        database.execute(f"CREATE TABLE {table}")
    _from_format_1(database)
    for table, columns in _SUMMED.items():
        database.execute(f"ALTER TABLE {table} ADD COLUMN checksum INTEGER")
        database.execute(f"UPDATE {table} SET checksum = {_sum_of(columns)}")
    database.execute(f"PRAGMA user_version = {VERSION}")


def read_as_present(database: sqlite3.Connection) -> None:
    """Makes an older file look upgraded to this connection, and leaves the file as it is.

    The upgrade runs on temporary tables, which SQLite prefers to those of the same name on disk.
    """
    if stored_version(database) == VERSION:
        return
    for table in _CHANGED_TABLES:
        database.execute(f"CREATE TEMP TABLE {table} (name TEXT PRIMARY KEY, body TEXT)")
        database.execute(f"INSERT INTO temp.{table} SELECT * FROM main.{table}")
    for table in _NEW_TABLES:
        database.execute(f"CREATE TEMP TABLE {table}")
    for table, columns in _SUMMED.items():
        database.execute(
            f"CREATE TEMP VIEW {table} AS"
            f" SELECT rowid AS rowid, *, {_sum_of(columns)} AS checksum FROM main.{table}"
        )
    _from_format_1(database)


def _sum_of(columns: str) -> str:
    return f"checksum({as_bytes(*columns.split(', '))})"


def _checksum(*values: bytes) -> int | None:
    """Vouches for no row that is plainly damaged already: every column was text or a number."""
    with suppress(UnicodeDecodeError):
        if all(value.decode() for value in values):
            return checksum(*values)
    return None


def _keep_copy(path: Path, copy: Path) -> None:
    """Copies what is committed, through a connection of its own."""
    draft = copy.with_name(f"{copy.name}.new")
    try:
        for leftover in path.parent.glob(f"{draft.name}*"):
            leftover.unlink()
        with closing(sqlite3.connect(path)) as committed:
            write_copy(committed, draft)
        draft.replace(copy)
        sync(path.parent)
    except (OSError, sqlite3.OperationalError) as error:
        draft.unlink(missing_ok=True)
        raise failure(
            error,
            path.parent,
            f"cannot keep a copy of {path} before upgrading it: {error}. It has been left as it "
            f"is; the copy needs {path.stat().st_size / 1e6:.1f} MB",
        ) from None


def _from_format_1(database: sqlite3.Connection) -> None:
    database.create_function("checksum", -1, _checksum, deterministic=True)
    database.execute("ALTER TABLE facts ADD COLUMN checksum INTEGER")
    database.execute(f"UPDATE facts SET checksum = {_sum_of('name, body')}")
    rows = database.execute("SELECT name, CAST(body AS BLOB) FROM runs").fetchall()
    ledger.check_runs(database, rows)
    database.execute("ALTER TABLE runs ADD COLUMN cache BLOB")
    database.execute("ALTER TABLE runs ADD COLUMN cache_checksum BLOB")
    ledger.save_runs(database, {name: _run(body) for name, body in rows})
    given = keyvalue.get(database, "calibrations", dict[str, list[dict[str, Any]]]) or {}
    carried = {name: _history(given.get(name, []), body) for name, body in rows}
    histories.save(database, carried, {})
    database.execute("DELETE FROM facts WHERE name = 'calibrations'")
    if tables := keyvalue.get(database, "configuration", dict[str, Any]):
        setups.add(database, setups.of_configuration_alone(tables))
    # Every copy of one site's file has the same first entry.
    for (first_hash,) in database.execute("SELECT hash FROM audit WHERE number = 1").fetchall():
        keyvalue.put(database, "origin", str(first_hash)[:16])
    keyvalue.count_rows(database, "outbox")
    keyvalue.count_rows(database, "facts")


# The last gas had one uncertainty, which stands for that of energy until the first estimate.
_BOTH_UNCERTAINTIES = rb'"calorific_value_u95_pct":\1,"energy_u95_pct":\1'


def _run(body: bytes) -> RunState:
    """Parts a run's one row into ledger and cache. Format 1 left out whatever had its default."""
    old = msgspec.json.decode(re.sub(rb'"u95_pct":([^,}]+)', _BOTH_UNCERTAINTIES, body))
    old.get("chromatograph", {}).pop("calibrated", None)
    for alarm in old.get("alarms", {}).values():  # only a hydrate alarm's cause had a unit
        if worded := re.fullmatch(r"margin (\S+) K(.*)", alarm.get("cause", "")):
            alarm["cause"] = "margin {hydrate_margin_k}" + worded[2]
            alarm["figures"] = {"hydrate_margin_k": float(worded[1])}
    sample = old.pop("sample", {}) | {"figures": _figures(old)}
    cached = {"sample": sample, "last_good_gas": old.pop("gas_memory", None)}
    kept = {key: sample.get(key) for key in ("flow_m3_s", "conversion", "earlier_conversion")}
    kept["inputs"] = {"last_good": sample.get("inputs", {}).get("last_good", {})}
    absent: dict[str, Any] = {"alarms": {}, "maintenance": {}}
    absent |= {"chromatograph": None, "sampled_s": None}
    old["flowmeter"] = mirror(
        _flowmeter(old.pop("counters", {}), kept["flow_m3_s"]), StoredFlowmeter
    )
    run = ledger.decode_run(msgspec.json.encode(absent | old | {"sample": kept}))
    with suppress(msgspec.ValidationError):
        return msgspec.convert(cached, ledger.RunCache).added_to(run)
    return ledger.without_cache(run)


def _flowmeter(counters: dict[str, Any], flow_m3_s: float | None) -> Flowmeter:
    forward, reverse = (counters.get(f"{way}_volume_m3") for way in ("forward", "reverse"))
    both = (
        forward and _counter(forward, flow_m3_s and max(flow_m3_s, 0.0)),
        reverse and _counter(reverse, flow_m3_s and max(-flow_m3_s, 0.0)),
    )
    return Flowmeter(Rate(steady_m3_s=flow_m3_s), both)


def _counter(old: dict[str, Any], flow_m3_s: float | None) -> Counter:
    unmeasured_s = old.get("blind_s", 0.0) % _UNKNOWN_GAP_S
    mark = Mark(old["value_m3"], flow_m3_s).plus(
        old.get("by_rate_m3", 0.0), unmeasured_s, not unmeasured_s, old.get("advanced_m3", 0.0)
    )
    differs = old.get("disagrees", False)
    return Counter(mark, mark.value_m3, "awaited", tick_m3=old.get("tick_m3"), differs=differs)


def _figures(old: dict[str, Any]) -> dict[str, float]:
    """Takes the monitors' state out of a run, and returns the figures that it held."""
    figures = {
        "sound_speed_deviation_pct": old.pop("sound_speed_deviation_pct", None),
        "chromatograph_deviation_pct": old.get("chromatograph", {}).get("deviation_pct"),
    }
    with suppress(KeyError, msgspec.ValidationError):
        meter = old.pop("hydrate")["spots"][""] | {"trend": None}
        figures |= msgspec.convert(meter, PointMargin).figures
    return {key: value for key, value in figures.items() if value is not None}


def _history(calibrations: list[dict[str, Any]], run: bytes) -> History:
    """Makes analyses of a run's calibrations, and of its chromatograph's last."""
    history, instruments = History(), {}
    # A report could be given again, and the later one then stood.
    for record in {record["sampled_ms"]: record for record in calibrations}.values():
        history = history.with_analysis(_analysis(record))
        instruments[ALL_READINGS] = record["instruments"]
    if record := msgspec.json.decode(run).get("chromatograph", {}).get("calibrated"):
        history = history.with_result(_analysis(record))
        instruments[ALL_READINGS] = record["instruments"]
    return replace(history, instruments=instruments)


def _analysis(record: dict[str, Any]) -> AnalysisRecord:
    """Names a calibration's readings, which were in the order of its model's inputs."""
    old = record["calibration"]
    names = _DENSITY_ROW if "density_kg_m3" in old["corrections_pct"] else _CELL_ROW
    readings = zip(names, old["readings"], strict=False)
    return AnalysisRecord(
        sampled_ms=record["sampled_ms"],
        composition={n: x for n, x in zip(COMPONENTS, old["fractions"], strict=True) if x},
        readings={name: value for name, value in readings if value is not None},
    )
