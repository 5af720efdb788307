"""From a table's cells to readings in SI units that can be believed."""

from dataclasses import replace

import numpy as np

from meterd.calc.energy.options import CalcSettings
from meterd.errors import InputError
from meterd.gas.arrays import Bools, Floats
from meterd.gas.units import ATMOSPHERE_PA
from meterd.metering.catalogue import plausible
from meterd.metering.inputs.validation import OUT_OF_RANGE
from meterd.tables.columns import ColumnSpec, find_columns, with_headings
from meterd.tables.numbers import NumberColumns
from meterd.tables.reader import Cells, Chunk, Table
from meterd.tables.reasons import Reasons, blanks
from meterd.tables.samples import lacks_offsets
from meterd.tables.times import TimeColumn

_TEMPERATURE = ColumnSpec("temperature", "temperature", "temperature (°C)", ("temp", "t"))
_PRESSURE = ColumnSpec("pressure", "pressure", "pressure (bar)", ("press", "pres", "p"))
_DENSITY = ColumnSpec("density", "density", "density (kg/m³)", ("dens", "rho", "ρ"))
_SPEEDS = ("sound speed", "speed of sound", "velocity of sound", "sound velocity", "sos", "vos")
_SOUND_SPEED = ColumnSpec("sound_speed", "speed", "sound speed (m/s)", _SPEEDS)
_HYDROGEN = ColumnSpec("hydrogen", "fraction", "H2 (mol %)", ("h2",), False, "mol/mol")
_CARBON_DIOXIDE = ColumnSpec(
    "carbon_dioxide", "fraction", "CO2 (mol %)", ("co2",), False, "mol/mol"
)
_CONDUCTIVITIES = ("thermal conductivity", "conductivity", "lambda", "λ")
_CONDUCTIVITY = ColumnSpec(
    "conductivity", "conductivity", "conductivity (mW/(m·K))", _CONDUCTIVITIES
)


def _optional(prefix: str, plain: ColumnSpec) -> ColumnSpec:
    aliases = tuple(f"{prefix} {alias}" for alias in plain.aliases)
    return ColumnSpec(
        f"{prefix}_{plain.name}", plain.dimension, f"{prefix} {plain.example}", aliases, False
    )


def _or_of_cell(plain: ColumnSpec) -> ColumnSpec:
    return replace(plain, aliases=plain.aliases + _optional("cell", plain).aliases)


# By the name under which the gas source takes each.
_LINE_COLUMNS = {"temperature_k": _TEMPERATURE, "pressure_pa": _PRESSURE}
DENSITY_COLUMNS = _LINE_COLUMNS | {
    "density_kg_m3": _DENSITY,
    "sound_speed_m_s": _SOUND_SPEED,
    "hydrogen": _HYDROGEN,
    "carbon_dioxide": _CARBON_DIOXIDE,
}
CELL_COLUMNS = _LINE_COLUMNS | {
    "cell.temperature_k": _optional("cell", _TEMPERATURE),
    "cell.pressure_pa": _optional("cell", _PRESSURE),
    "cell.sound_speed_m_s": _or_of_cell(_SOUND_SPEED),
    "cell.thermal_conductivity_w_m_k": _or_of_cell(_CONDUCTIVITY),
    "carbon_dioxide": replace(_CARBON_DIOXIDE, required=True),
    "cell.hot_thermal_conductivity_w_m_k": _optional("hot", _CONDUCTIVITY),
}
_FLOWS = ("flow rate", "volume flow", "volume flow rate", "volumetric flow", "q")
FLOW = ColumnSpec("flow", "flow", "flow (m³/h), at line conditions", _FLOWS, required=False)
TIME_COLUMNS = (
    ColumnSpec("time", None, "time", ("time stamp", "date time", "elapsed", "elapsed time"), False),
    ColumnSpec("date", None, "date", required=False),
)


_EVERY = {
    one.name: one
    for one in (*DENSITY_COLUMNS.values(), *CELL_COLUMNS.values(), FLOW, *TIME_COLUMNS)
}
_LONGEST_S = 1e12


def every_column(settings: CalcSettings) -> list[ColumnSpec]:
    return with_headings(list(_EVERY.values()), settings.columns)


def _is_of_cell(header: Cells, settings: CalcSettings) -> bool:
    """Tells a sensor cell's table. One with a density too is so only if the user says so."""
    wanted = {one.name: one for one in every_column(settings)}

    def has(name: str) -> bool:
        return any(map(wanted[name].split, header))

    return bool(wanted["conductivity"].heading) or (has("conductivity") and not has("density"))


class ReadingColumns:
    """The columns of one table. Time is read only for a flow to integrate, or for analyses."""

    def __init__(self, table: Table, settings: CalcSettings) -> None:
        self.of_cell = not settings.analysis and _is_of_cell(table.header, settings)
        inferred_from = CELL_COLUMNS if self.of_cell else DENSITY_COLUMNS
        gas_columns = _LINE_COLUMNS if settings.analysis else inferred_from
        others = [_HYDROGEN] if self.of_cell else []  # only to warn of a blend
        wanted = [*gas_columns.values(), *others, FLOW, *TIME_COLUMNS]
        wanted = with_headings(wanted, settings.columns)
        self.numeric = find_columns([one for one in wanted if one.dimension], table.header)
        if ("cell_temperature" in self.numeric) != ("cell_pressure" in self.numeric):
            raise InputError("give both a cell temperature and a cell pressure column, or neither")
        # With one temperature and pressure, the cell is at the line's.
        names = {
            key: one.name if one.name in self.numeric else one.name.removeprefix("cell_")
            for key, one in gas_columns.items()
        }
        self.source_inputs = {key: name for key, name in names.items() if name in self.numeric}
        timed = "flow" in self.numeric or settings.analyses
        clocks = [one for one in wanted if not one.dimension and timed]
        found = find_columns(clocks, table.header)
        time, date = found.get("time"), found.get("date")
        self.time = time or date
        if settings.analyses and not self.time:
            raise InputError("--analyses needs a time column; see --column time=HEADING")
        self._date = date if time and date and date.index != time.index else None
        self._numbers = NumberColumns(table.separator, settings.decimal)
        self._times = TimeColumn(settings.time_zone, settings.date_order)
        self._date_order = settings.date_order
        # Whether its times have no offset. None until some are read; a count is Unix time.
        self.local_times: bool | None = False if self.time and self.time.unit else None
        self._atmosphere_pa = settings.atmosphere or ATMOSPHERE_PA
        gauge = any(self.numeric[name].gauge for name in self.source_inputs.values())
        self.assumes_atmosphere = gauge and not settings.atmosphere
        self._limits = {one.name: plausible(key, settings.run) for key, one in gas_columns.items()}
        self._limits["hydrogen"] = plausible("hydrogen", settings.run)
        self._limits["flow"] = plausible("flow_m3_s", settings.run)
        self._limits["time"] = -_LONGEST_S, _LONGEST_S

    def source_readings(self, readings: dict[str, Floats], bad: Bools) -> dict[str, Floats]:
        """Names the readings as the gas source does, with NaN in the bad rows."""
        named = self.source_inputs.items()
        return {key: np.where(bad, np.nan, readings[name]) for key, name in named}

    def read(self, chunk: Chunk, reasons: Reasons) -> dict[str, Floats]:
        cells = {name: chunk.columns[column.index] for name, column in self.numeric.items()}
        if self.time and self.time.unit:
            cells["time"] = chunk.columns[self.time.index]
        readings = {}
        for name, written in self._numbers.read(cells).items():
            column = self.numeric.get(name, self.time)
            assert column and column.unit  # noqa: PT018
            with np.errstate(over="ignore"):
                values = column.unit.to_si(written) + column.gauge * self._atmosphere_pa
            readings[name] = values
            self._judge(name, cells[name], values, reasons)
        if self.time and not self.time.unit:
            readings["time"] = self._read_times(chunk, chunk.columns[self.time.index], reasons)
        return readings

    def _judge(self, name: str, cells: Cells, values: Floats, reasons: Reasons) -> None:
        blank = blanks(cells, values)
        # The estimate does without this one, and its uncertainty says so.
        dispensable = "hot_conductivity" if self.of_cell else "carbon_dioxide"
        if name == "hydrogen":
            reasons.doubt(blank, "hydrogen: empty, taken as none")
        elif name != dispensable:
            reasons.reject(blank, f"{name}: empty")
        reasons.reject(np.isnan(values) & ~blank, f"{name}: not a number")
        lowest, highest = self._limits[name]
        reasons.reject((values < lowest) | (values > highest), f"{name}: {OUT_OF_RANGE}")

    def _read_times(self, chunk: Chunk, cells: Cells, reasons: Reasons) -> Floats:
        if self._date:
            days = chunk.columns[self._date.index]
            cells = [_joined(day, clock) for day, clock in zip(days, cells, strict=True)]
        seconds = self._times.read(cells)
        if self.local_times is None and not np.isnan(seconds).all():
            self.local_times = lacks_offsets(cells, self._date_order)
        if self.local_times is None:
            raise InputError(
                f"the time column holds no dates and times, but {cells[0][:40]!r}; if it counts "
                "seconds or days, head it time (s) or time (d)"
            )
        reasons.reject(np.isnan(seconds), "time: not a time like those of the other rows")
        return seconds


def _joined(day: str, clock: str) -> str:
    """Joins a date and a time, unless the time holds its date already."""
    return f"{day.strip()} {clock.strip()}" if clock.strip().find(":") < 3 and clock else clock
