"""A package's CSV files. Each follows from the JSON alone, so that it can be checked."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from io import StringIO
from typing import Any

from msgspec.structs import astuple

from meterd.auditing.listing import write_csv
from meterd.auditing.log import Line
from meterd.auditing.package.contents import Contents, KnownAnalysis, Mention
from meterd.auditing.words import value_in_words
from meterd.metering.catalogue import AMOUNTS
from meterd.metering.instant import iso_time
from meterd.metering.stations.names import is_station
from meterd.metering.totals.amounts import Counts, Totals
from meterd.metering.totals.calendar import Span
from meterd.outputs.display import IN_TOPICS
from meterd.reports.window import dated_ms
from meterd.store.format import StoredInstrument
from meterd.store.keyvalue import to_json
from meterd.tables.writer import write_rows

_Rows = Iterator[Sequence[object]]  # the first is the header

# A record starts when the one before it ends, and all runs have the same times.
_time = lru_cache(maxsize=10_000)(iso_time)
_ALL_WAYS, _WAYS = Totals.__struct_fields__, ("forward", "reverse")


def sheets(contents: Contents) -> Iterator[tuple[str, bytes]]:
    makers: dict[str, Callable[[Contents], _Rows]] = {
        "days": partial(_records, span="day"),
        "hours": partial(_records, span="hour"),
        "segments": _segments,
        "adjustments": _adjustments,
        "analyses": _analyses,
        "instruments": _instruments,
        "instrument_changes": _instrument_changes,
        "configurations": _configurations,
        "configuration_changes": _configuration_changes,
        "models": _models,
        "alarms": _alarms,
    }
    if contents.package.minutes:
        makers["minutes"] = partial(_records, span="minute")
    for name, make in makers.items():
        rows = make(contents)
        write_rows(out := StringIO(), list(map(str, next(rows))), rows)
        yield f"{name}.csv", out.getvalue().encode()
    hashes = (link.hash for link in contents.audit)
    write_csv(out := StringIO(), map(Line.of, contents.entries, hashes))
    yield "audit.csv", out.getvalue().encode()


def _amount_keys(ways: Iterable[str]) -> list[str]:
    return [f"{way}_{amount.key}" for way in ways for amount in AMOUNTS]


def _amounts(*each: Counts) -> list[float]:
    return [amount.of(counts) for counts in each for amount in AMOUNTS]


def _records(contents: Contents, span: Span) -> _Rows:
    found = [record for record in contents.periods if record.period.span == span]
    averaged = sorted({key for record in found for key in record.period.accumulation.sums})
    calendar = contents.package.calendar
    labels = "run number gas_day start end reference flags configuration_hash models_hash"
    times = "duration_s", "flow_time_s", "uncounted_s"
    yield [*labels.split(), *_amount_keys(_ALL_WAYS), *times, *(f"average_{k}" for k in averaged)]
    for record in found:
        period, passed = record.period, record.period.accumulation
        yield [
            *(record.run, period.number, calendar.gas_day(dated_ms(period, span))),
            *(_time(period.start_ms), _time(period.end_ms), record.reference),
            *(" ".join(sorted(passed.flags)), record.configuration_hash, record.models_hash),
            *_amounts(*astuple(passed.totals)),
            *(passed.duration_s, passed.flow_s, passed.uncounted_s),
            *map(passed.averages.get, averaged),
        ]


def _segments(contents: Contents) -> _Rows:
    of_runs = (record for record in contents.periods if not is_station(record.run))
    parts = [(r, part) for r in of_runs for part in r.period.accumulation.segments]
    inputs = sorted({name for _, part in parts for name in part.instruments})
    readings = sorted({key for _, part in parts for key in part.sums})
    analyses, replacements = defaultdict(list), defaultdict(list)
    for one in contents.analyses:
        if one.given and one.analysis.number:
            analyses[one.run].append((f"laboratory {iso_time(one.analysis.sampled_ms)}", one))
    for entry in contents.logged("instrument_changed"):
        if entry.detail["reason"] == "replaced":
            replacements[entry.run].append((entry.detail["at"], entry.detail["input"]))
    labels = "run span number start end analysis certificate analysis_numbers replaced duration_s"
    yield [*labels.split(), *(f"instrument_{i}" for i in inputs), *_amount_keys(_WAYS), *readings]
    for record, part in parts:
        period = record.period
        start, end = _time(period.start_ms), _time(period.end_ms)
        in_force = _in_force(analyses[record.run], part.analysis, start, end)
        certificates = (one.analysis.certificate for name, one in in_force if name == part.analysis)
        replaced = {name for at, name in replacements[record.run] if start <= at < end}
        yield [
            *(record.run, period.span, period.number, start, end, part.analysis),
            "; ".join(filter(None, certificates)),
            " ".join(map(str, sorted(one.analysis.number for _, one in in_force))),
            " ".join(sorted(replaced)),
            part.duration_s,
            *map(part.instruments.get, inputs),
            *_amounts(part.totals.forward, part.totals.reverse),
            *map(part.readings.get, readings),
        ]


def _in_force(
    named: Sequence[tuple[str, KnownAnalysis]], newest: str, start: str, end: str
) -> list[tuple[str, KnownAnalysis]]:
    """Picks the analyses that stood at some time in a record, up to its segment's newest."""
    if newest != "chromatograph" and not newest.startswith("laboratory"):
        return []
    return [
        (name, one)
        for name, one in named
        if (name <= newest or newest == "chromatograph")
        and one.given
        and one.given.time < end
        and not (one.withdrawn and one.withdrawn.time < start)
    ]


def _adjustments(contents: Contents) -> _Rows:
    labels = "number run gas_day start end month reference"
    notes = "energy_u95_pct method reason by booked reverses analysis_numbers errors"
    yield [*labels.split(), *_amount_keys(_WAYS), *notes.split()]
    calendar = contents.package.calendar
    for one in contents.booked:
        yield [
            *(one.number, one.run, calendar.gas_day(dated_ms(one))),
            *(iso_time(one.start_ms), iso_time(one.end_ms), one.month, one.reference),
            *_amounts(one.forward, one.reverse),
            *(one.energy_u95_pct, one.method, one.reason, one.by, iso_time(one.booked_ms)),
            *(one.reverses, " ".join(map(str, one.analyses)), to_json(one.errors)),
        ]


def _analyses(contents: Contents) -> _Rows:
    components = list({n: 0 for one in contents.analyses for n in one.analysis.composition})
    readings = sorted({key for one in contents.analyses for key in one.analysis.readings})
    yield [
        *["run", "number", "source", "sampled", "certificate", "note", "u95_pct", "accepted_over"],
        *(f"{act}_{key}" for act in ("given", "withdrawn") for key in Mention.__struct_fields__),
        *(f"{name}_mol_pct" for name in components),
        *(f"reading_{key}" for key in readings),
    ]
    for run, one, given, withdrawn in map(astuple, contents.analyses):
        yield [
            *(run, one.number or None, "laboratory" if one.number or given else "chromatograph"),
            *(iso_time(one.sampled_ms), one.certificate, one.note, one.u95_pct),
            " ".join(one.objections),
            *(cell for m in (given, withdrawn) for cell in (astuple(m) if m else [None] * 3)),
            *(100 * one.composition.get(name, 0.0) for name in components),
            *map(one.readings.get, readings),
        ]


def _instruments(contents: Contents) -> _Rows:
    register = "address", "function", "type", "order", "unit", "scale", "offset"
    own = StoredInstrument.__struct_fields__[:-1]
    yield ["from", "configuration_hash", *own, *(f"register_{key}" for key in register)]
    for setup in contents.configurations:
        for one in setup.instruments:
            facts = *astuple(one)[:-1], *(str(one.register[key]) for key in register)
            yield [iso_time(setup.at_ms), setup.configuration_hash, *facts]


def _logged(contents: Contents, kind: str, keys: Sequence[str]) -> _Rows:
    yield ["entry", "time", "run", *keys]
    for entry in contents.logged(kind):
        values = map(entry.detail.get, keys)
        cells = (None if value is None else value_in_words(value) for value in values)
        yield [entry.number, entry.time, entry.run, *cells]


def _instrument_changes(contents: Contents) -> _Rows:
    return _logged(contents, "instrument_changed", ("at", "input", "reading", "reason", "by"))


def _configuration_changes(contents: Contents) -> _Rows:
    return _logged(contents, "configuration", ("key", "old", "new", "by", "via"))


def _configurations(contents: Contents) -> _Rows:
    yield ["from", "configuration_hash", "key", "value"]
    for setup in contents.configurations:
        since = iso_time(setup.at_ms) if setup.at_ms else None
        yield from ([since, setup.configuration_hash, *pair] for pair in _flat(setup.configuration))


def _flat(table: dict[str, Any], under: str = "") -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{under}{key}.")
        elif value is not None:
            yield under + key, value_in_words(value)


def _models(contents: Contents) -> _Rows:
    yield ["digest", "kind", "recipe", "file", "sha256"]
    for digest, card in contents.models.items():
        if card is None:
            yield [digest, "physical", None, None, None]
            continue
        for pair in card["sha256"].items():
            yield [digest, card["kind"], card["made"]["recipe"], *pair]


def _alarms(contents: Contents) -> _Rows:
    header = "time run alarm number state since priority cause acknowledged began worst worst_cause"
    yield [*header.split(), "changes"]
    for one in contents.alarms:
        cause = IN_TOPICS.cause(one.cause, one.figures)
        worst_cause = IN_TOPICS.cause(one.worst_cause, one.worst_figures)
        yield [
            *(iso_time(one.at_ms), one.run, one.name, one.number, one.state),
            *(iso_time(one.since_ms), one.priority, cause, to_json(one.acknowledged)),
            *(iso_time(one.began_ms), one.worst, worst_cause, one.changes),
        ]
