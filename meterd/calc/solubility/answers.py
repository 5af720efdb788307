"""What `meterd solubility` says, for one state or for a table of them."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TextIO

import msgspec
import numpy as np

from meterd.calc.rows import NO_STATE, StateColumns, quality_cells, summary
from meterd.calc.solubility.options import SolubilityOptions
from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.gas.reference import parse_reference
from meterd.gas.solubility import Conditions, Dissolved, held
from meterd.gas.units import unit
from meterd.inference.solubility import PHYSICAL, SolubilityModel
from meterd.tables.brine import CONDITIONS, find_brine_columns
from meterd.tables.columns import header_score, with_headings
from meterd.tables.reader import Chunk, open_table
from meterd.tables.reasons import Reasons
from meterd.tables.writer import Results, extend, rounded

CAVEAT = (
    "At equilibrium, so an upper estimate: brine takes up gas slowly, and may hold some already."
)
_TRAINED = "trained"
_DECIMALS = 8


def one_state(options: SolubilityOptions) -> Conditions:
    given = options.given()
    if missing := [f"--{one.name}" for one in CONDITIONS if one.required and one.name not in given]:
        raise InputError(f"give {', '.join(missing)}, or a table of states")
    conditions = Conditions.of(*(given.get(one.name, 0.0) for one in CONDITIONS))
    conditions.require_in_range()
    return conditions


def as_json(model: SolubilityModel, state: Conditions, options: SolubilityOptions) -> str:
    dissolved, trained = model.answer(state)
    numbers = state._asdict() | _figures(dissolved, state, options)
    words = {"model": _TRAINED if trained else PHYSICAL, "note": CAVEAT}
    if options.brine:
        words["reference"] = parse_reference(options.reference).name
    document = {name: float(value) for name, value in numbers.items()} | words
    return msgspec.json.format(msgspec.json.encode(document)).decode()


def as_text(model: SolubilityModel, state: Conditions, options: SolubilityOptions) -> str:
    dissolved, trained = model.answer(state)
    lines = {
        "Dissolved gas": f"{dissolved.total_mol_kg:.4g} mol per kg of water",
        "  hydrogen": f"{dissolved.hydrogen_mol_kg:.4g}",
        "  methane": f"{dissolved.methane_mol_kg:.4g}",
    }
    if options.brine:
        figures = _figures(dissolved, state, options)
        gj, mwh = (unit("energy", name).from_si(figures["energy_j"]) for name in ("GJ", "MWh"))
        reference = parse_reference(options.reference).name
        lines["Gas in the brine"] = f"{_four_digits(figures['base_volume_m3'])} m³ at {reference}"
        lines["Gross energy"] = f"{_four_digits(gj)} GJ, or {_four_digits(mwh)} MWh"
    lines["Model"] = options.models if trained else PHYSICAL
    if options.models != PHYSICAL and not trained:
        lines["Model"] += f", as {options.models} does not cover this state"
    return "\n".join([*(f"{label:18}{text}" for label, text in lines.items()), CAVEAT])


def write_table(path: Path, out: TextIO, model: SolubilityModel, options: SolubilityOptions) -> str:
    """Writes the rows with their results, and returns a summary."""
    given = options.given()
    needed = [replace(one, required=one.required and one.name not in given) for one in CONDITIONS]
    wanted = with_headings(needed, options.column)
    with open_table(path, partial(header_score, wanted)) as table:
        columns = find_brine_columns(wanted, table.header)
        if not columns:
            raise InputError(NO_STATE)
        states = StateColumns(table, columns, options, optional=given)

        def results(chunk: Chunk) -> Results:
            reasons = Reasons(chunk)
            values = {one.name: np.full(len(chunk), given.get(one.name, 0.0)) for one in CONDITIONS}
            for name, read in states.read(chunk, reasons).items():
                values[name] = np.where(np.isnan(read), values[name], read)
            return _results(model, Conditions(*values.values()), reasons, options)

        qualities = extend(table, results, out)
    read = (column.index for column in columns.values())
    return f"{summary(table, read, qualities)}\n{CAVEAT}"


@np.errstate(all="ignore")
def _results(
    model: SolubilityModel, states: Conditions, reasons: Reasons, options: SolubilityOptions
) -> Results:
    legible = ~reasons.bad
    for rule, met in states.requirements().items():
        reasons.reject(legible & ~met, rule)
    dissolved, trained = model.answer(states)
    figures = {
        name: rounded(reasons.sound(values), 0 if name == "energy_j" else _DECIMALS)
        for name, values in _figures(dissolved, states, options).items()
    }
    models = np.select([reasons.bad, trained], ["", _TRAINED], PHYSICAL).tolist()
    return {**figures, "model": models, **quality_cells(reasons)}


def _figures(
    dissolved: Dissolved, states: Conditions, options: SolubilityOptions
) -> dict[str, Floats]:
    reference = parse_reference(options.reference)
    figures = {
        "dissolved_mol_kg": dissolved.total_mol_kg,
        "dissolved_hydrogen_mol_kg": dissolved.hydrogen_mol_kg,
        "dissolved_methane_mol_kg": dissolved.methane_mol_kg,
    }
    if options.brine:
        salts = states.nacl_mol_kg, states.cacl2_mol_kg
        figures |= msgspec.structs.asdict(held(dissolved, options.brine, *salts, reference))
    return figures


def _four_digits(value: Floats) -> str:
    """Formats a number with no exponent."""
    return f"{float(f'{value:.4g}'):,.12g}"
