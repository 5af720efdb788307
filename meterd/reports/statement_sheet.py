"""A statement in words and cells, for the terminal and the printed page alike."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TextIO

from meterd.metering.catalogue import BASE_VOLUME, CALORIFIC_VALUE, ENERGY, MASS, U95
from meterd.metering.quantities import Amount
from meterd.metering.stations.names import is_station, title
from meterd.metering.totals.amounts import NOTHING
from meterd.outputs.display import UNKNOWN, DisplayUnits
from meterd.reports.statement import Entry, Statement, StatementDay
from meterd.reports.statement_figures import Figures, Flows
from meterd.reports.text import duration, local_time, table

_SIZES = {"volume": BASE_VOLUME, "energy": ENERGY}


class Grid(NamedTuple):
    title: str
    headings: list[tuple[str, str]]  # a group, and a column in it
    rows: list[list[str]]
    total: list[str]
    texts: set[int]  # the columns that hold no figures


class Sheet(NamedTuple):
    title: str
    facts: list[tuple[str, str]]
    grids: list[Grid]
    notes: list[str]


def sheet(statement: Statement, units: DisplayUnits) -> Sheet:
    listed = {
        "Adjustments": statement.adjustments,
        "Prior-period adjustments, for months that were closed": statement.prior_adjustments,
    }
    grids = [_entries(name, some, statement, units) for name, some in listed.items() if some]
    basis = f"Amounts are net, and energy is gross. {units.basis([statement.reference])}"
    return Sheet(
        f"{title(statement.run)}: statement for {statement.month}",
        list(_facts(statement, units)),
        [_days(statement, units), *grids],
        [*statement.notes, basis],
    )


def write_sheets(out: TextIO, statements: Iterable[Statement], units: DisplayUnits) -> None:
    for place, statement in enumerate(statements):
        heading, facts, grids, notes = sheet(statement, units)
        blocks = [f"{heading}\n{_plain(facts, {0, 1})}"]
        for grid in grids:
            groups, columns = zip(*grid.headings, strict=True)
            once = [
                new if new != old else "" for old, new in zip(("", *groups), groups, strict=False)
            ]
            lines = [*([once] if any(once) else []), columns, *grid.rows, grid.total]
            blocks.append(f"{grid.title}\n{_plain(lines, grid.texts)}")
        print("\n\n" * bool(place) + "\n\n".join([*blocks, "\n".join(notes)]), file=out)


def _plain(rows: Iterable[Sequence[str]], left: set[int]) -> str:
    """Keeps a reason from breaking a line, or steering the terminal."""
    return table([[c if c.isprintable() else repr(c)[1:-1] for c in row] for row in rows], left)


def _facts(statement: Statement, units: DisplayUnits) -> Iterator[tuple[str, str]]:
    total, zone, percent = statement.total, statement.calendar.zone, units.of(U95)

    def gas(flows: Flows) -> str:
        amounts = (units.of(a).with_unit(a.of(flows.net)) for a in (ENERGY, BASE_VOLUME))
        return " in ".join(amounts)

    if closing := statement.closing:
        yield "Month", f"closed at {local_time(closing.closed_ms, zone)} by {closing.by}"
    elif statement.state == "over":
        yield "Month", "over but NOT CLOSED, so it may still be adjusted"
    else:
        yield "Month", f"OPEN, counted to {local_time(statement.counted_to_ms, zone)}"
    start, end = (local_time(ms, zone) for ms in (statement.start_ms, statement.end_ms))
    yield "Period", f"{start} to {end} ({zone})"
    yield "Reference", statement.reference
    yield "Final", gas(total.final)
    if total.final.reverse != NOTHING:
        yield "Net of reverse", gas(Flows(total.final.reverse))
    if statement.prior_adjustments:
        yield "Prior periods", gas(statement.prior)
        yield "With prior periods", gas(statement.with_prior)
    yield "Uncertainty", _uncertainty(total, units)
    disturbed = units.of(ENERGY).with_unit(ENERGY.of(total.disturbed))
    yield (
        "Disturbed",
        f"{disturbed}, {percent.with_unit(total.disturbed_pct)} of the metered energy",
    )
    uncounted = (
        f"{duration(total.uncounted_s)}, {percent.with_unit(total.uncounted_pct)} of the time"
    )
    if total.unrecorded_s:
        uncounted += f"; another {duration(total.unrecorded_s)} without a record"
    yield "Uncounted", uncounted
    co2 = units.of(MASS).with_unit(total.co2_kg, 0) + ", an estimate" * total.co2_is_estimate
    yield "CO2 from combustion", "not known" if total.co2_kg is None else co2


def _uncertainty(total: Figures, units: DisplayUnits) -> str:
    if (energy_mj := total.doubt.energy_mj) is None:
        return "not known"
    share = f", or {units.of(U95).with_unit(pct)}" if (pct := total.energy_u95_pct) else ""
    said = f"± {units.of(ENERGY).with_unit(energy_mj)}{share}, at 95 % confidence"
    flowmeter = "WITHOUT" if total.doubt.flowmeter_mj is None else "with"
    return f"{said}, {flowmeter} the flowmeter's" if energy_mj > 0 else said


def _days(statement: Statement, units: DisplayUnits) -> Grid:
    def group(name: str, quantity: Amount) -> list[tuple[str, str]]:
        heading = f"{name}, {units.of(quantity).symbol}"
        return [(heading, column) for column in ("metered", "adjusted", "final")]

    heat = f"CV, {units.of(CALORIFIC_VALUE).symbol}"
    headings = [
        ("", "gas day"),
        *group("volume", BASE_VOLUME),
        (heat, "metered"),
        (heat, "final"),
        *group("energy", ENERGY),
        *(("%", column) for column in ("U95", "disturbed", "uncounted")),
        ("", "notes"),
    ]
    rows = [
        [str(day.gas_day), *_cells(day.figures, units), _remarks(day)] for day in statement.days
    ]
    total = ["total", *_cells(statement.total, units), ""]
    return Grid("Gas days", headings, rows, total, {0, len(headings) - 1})


def _cells(figures: Figures, units: DisplayUnits) -> list[str]:
    metered, final = figures.metered, figures.final

    def amounts(amount: Amount) -> list[str]:
        if figures.duration_s or final != Flows():
            adjusted = _signed(amount, figures.adjusted, units)
            return [units.amount(amount, metered.net), adjusted, units.amount(amount, final.net)]
        return [UNKNOWN, "", UNKNOWN]

    heats = (units.of(CALORIFIC_VALUE).text(one.calorific_value_mj_m3) for one in (metered, final))
    shares = figures.energy_u95_pct or None, figures.disturbed_pct, figures.uncounted_pct
    return [*amounts(BASE_VOLUME), *heats, *amounts(ENERGY), *map(units.of(U95).text, shares)]


def _signed(amount: Amount, flows: Flows, units: DisplayUnits) -> str:
    if flows == Flows():
        return ""
    return "+" * (amount.of(flows.net) >= 0) + units.amount(amount, flows.net)


def _remarks(day: StatementDay) -> str:
    if day.state == "no_record":
        return "no record"
    said = {"open": day.state == "open", "partial": day.figures.unrecorded_s}
    said["restored"] = "restored" in day.flags
    return ", ".join(filter(said.get, said))


def _entries(name: str, entries: Sequence[Entry], of: Statement, units: DisplayUnits) -> Grid:
    """Lists each correction once, whatever the number of its days."""
    by_number = defaultdict(list)
    for entry in entries:
        by_number[entry.adjustment.run, entry.adjustment.number].append(entry)

    def amounts(some: Iterable[Entry]) -> list[str]:
        flows = sum((entry.amounts for entry in some), Flows())
        return [_signed(amount, flows, units) for amount in (BASE_VOLUME, ENERGY)]

    rows = []
    for (run, number), some in by_number.items():
        one, days = some[0].adjustment, sorted({str(entry.gas_day) for entry in some})
        rows.append(
            [
                f"{number} ({run})" if is_station(of.run) else str(number),
                days[0] if len(days) == 1 else f"{days[0]} to {days[-1]}",
                *amounts(some),
                local_time(one.booked_ms, of.calendar.zone).split()[0],
                one.by,
                one.reason,
                one.method,
            ]
        )
    sizes = (f"{label}, {units.of(a).symbol}" for label, a in _SIZES.items())
    columns = "number", "gas days", *sizes, "booked", "by", "reason", "method"
    total = ["total", "", *amounts(entries), *[""] * 4]
    return Grid(name, [("", column) for column in columns], rows, total, {0, 1, 4, 5, 6, 7})
