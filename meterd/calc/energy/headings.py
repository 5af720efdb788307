"""The columns that `meterd calc` knows, and which of them a table needs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from meterd.calc.energy.clock import TIME_COLUMNS
from meterd.calc.energy.passage import PASSAGE_COLUMNS
from meterd.errors import InputError
from meterd.gas.names import spellings_of
from meterd.tables.columns import PRESSURE, TEMPERATURE, ColumnSpec, with_headings
from meterd.tables.labels import may_be_share_of
from meterd.tables.reader import Cells

_DENSITY = ColumnSpec("density", "density", "density (kg/m³)", ("dens", "rho", "ρ"))
_SPEEDS = ("sound speed", "speed of sound", "velocity of sound", "sound velocity", "sos", "vos")
_SOUND_SPEED = ColumnSpec("sound_speed", "speed", "sound speed (m/s)", _SPEEDS)
HYDROGEN, _CARBON_DIOXIDE = (
    ColumnSpec(name, "fraction", f"{formula} (mol %)", spellings_of(name), False, "mol/mol")
    for name, formula in (("hydrogen", "H2"), ("carbon_dioxide", "CO2"))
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
LINE_COLUMNS = {"temperature_k": TEMPERATURE, "pressure_pa": PRESSURE}
DENSITY_COLUMNS = LINE_COLUMNS | {
    "density_kg_m3": _DENSITY,
    "sound_speed_m_s": _SOUND_SPEED,
    "hydrogen": HYDROGEN,
    "carbon_dioxide": _CARBON_DIOXIDE,
}
CELL_COLUMNS = LINE_COLUMNS | {
    "cell.temperature_k": _optional("cell", TEMPERATURE),
    "cell.pressure_pa": _optional("cell", PRESSURE),
    "cell.sound_speed_m_s": _or_of_cell(_SOUND_SPEED),
    "cell.thermal_conductivity_w_m_k": _or_of_cell(_CONDUCTIVITY),
    "carbon_dioxide": replace(_CARBON_DIOXIDE, required=True),
    "cell.hot_thermal_conductivity_w_m_k": _optional("hot", _CONDUCTIVITY),
}
_EVERY = (*DENSITY_COLUMNS.values(), *CELL_COLUMNS.values(), *PASSAGE_COLUMNS, *TIME_COLUMNS)


def every_column(choices: Sequence[str]) -> dict[str, ColumnSpec]:
    """Gives all the columns by name, with the headings that the user chose."""
    return {one.name: one for one in with_headings(_EVERY, choices)}


def wanted_of(
    every: Mapping[str, ColumnSpec], usual: Sequence[ColumnSpec]
) -> dict[str, ColumnSpec]:
    """Puts the user's choices among one table's columns, and refuses any that is not among them."""
    wanted = {one.name: one for one in usual}
    for chosen in (one for one in every.values() if one.heading):
        if chosen.name not in wanted:
            raise InputError(
                f"--column {chosen.name} has no use here; choose from {', '.join(wanted)}"
            )
        wanted[chosen.name] = chosen
    return wanted


def is_of_cell(every: Mapping[str, ColumnSpec], header: Cells) -> bool:
    """Tells a sensor cell's table. One with a density too is so only if the user says so."""

    def has(name: str) -> bool:
        return any(map(every[name].split, header))

    return bool(every["conductivity"].heading) or (has("conductivity") and not has("density"))


def refuse_unread_shares(missing: Sequence[ColumnSpec], header: Cells) -> None:
    for share in (one for one in missing if one.dimension == "fraction"):
        if heading := next((cell for cell in header if may_be_share_of(share.name, cell)), None):
            raise InputError(
                f"column {heading!r} may be the {share.name}; head it {share.example!r}, "
                "or rename it if it is not"
            )
