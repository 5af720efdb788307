"""Finds readings that one mistake of setting up explains far better than an unusual gas does.

Each usual mistake is undone in turn, and the gas is estimated again. A mistake is named if the gas
is then far more common among pipeline gases, by its molar mass and its heat per kilogram.
"""

from collections.abc import Iterator
from functools import cache
from itertools import permutations
from typing import NamedTuple

import numpy as np

from meterd.gas.arrays import Bools, Floats
from meterd.gas.composition import to_fractions
from meterd.gas.iso6976 import Properties, properties
from meterd.gas.reference import Reference
from meterd.gas.units import ATMOSPHERE_PA, GAS_CONSTANT_J_MOL_K, Dimension, unit
from meterd.inference.calibration import COMMONLY_CONFUSED_UNITS
from meterd.inference.estimate import GasEstimate, GasSource, Readings

# A Gaussian mixture over the logarithms of molar mass and of gross heat per kilogram, printed by
# tools/common_gases.py. A row: weight, g/mol, MJ/kg, the logarithms' spreads, their correlation.
_CLUSTERS = (
    (0.2454, 17.78, 50.98, 0.03537, 0.03212, -0.3899),
    (0.2329, 17.39, 54.14, 0.03729, 0.008781, -0.4502),
    (0.1827, 18.5, 52.99, 0.05643, 0.01378, -0.07637),
    (0.1171, 16.57, 53.13, 0.01482, 0.02304, -0.8641),
    (0.1038, 18.28, 46.13, 0.03835, 0.07231, -0.7761),
    (0.07954, 19.55, 49.2, 0.05975, 0.04657, -0.1701),
    (0.03853, 20.06, 40.17, 0.06252, 0.1236, -0.6884),
)
_COLUMNS = np.array(_CLUSTERS).T[:, :, None]
# Logarithms of that mixture's density.
_ORDINARY = 4.3  # no gas counts as more common, so most readings need no trial
_OUT_OF_RANGE = -4.0  # what readings count as that no covered gas gives
# Logarithms of how much more common the gas must become. The rarer the mistake, the more.
_GAUGE_ODDS, _UNIT_ODDS, _HYDROGEN_ODDS = 1.6, 2.0, 3.0
_GAUGE_MJ_KG = 51.5  # a missing atmosphere makes even methane look poorer than this
_HYDROGEN_SHARES = (0.05, 0.11, 0.18)
# A line is seldom outside these temperatures. Without that, a heavy gas at 15 °C would pass for a
# light one at 15 °F. The odds fall by 1/e for each of the steps below and above.
_USUAL_K, _COLDER_K, _HOTTER_K = (278.0, 303.0), 2.0, 10.0
# Wide limits on any covered gas, which spare the models nearly every wrong unit.
_POSSIBLE_K, _POSSIBLE_KG_MOL, _POSSIBLE_KAPPA = (245.0, 340.0), (0.012, 0.075), (1.1, 3.5)

_INPUTS: dict[str, tuple[str, Dimension]] = {
    "temperature_k": ("temperature", "temperature"),
    "pressure_pa": ("pressure", "pressure"),
    "density_kg_m3": ("density", "density"),
    "sound_speed_m_s": ("sound_speed", "speed"),
}


class Mistake(NamedTuple):
    """A likely mistake. It holds no figures, so it is the same for as long as it lasts."""

    input: str  # pressure, temperature, density or sound_speed; or gas, for hydrogen
    cause: str
    mixed_up: tuple[str, str] | None = None  # what the instrument gives, and what it is taken for


_HYDROGEN = Mistake("gas", "the gas seems to hold hydrogen that is not declared")


def _mix_up(input: str, right: str, wrong: str) -> Mistake:
    return Mistake(input, f"{right} seems to be taken for {wrong}", (right, wrong))


class _Remedy(NamedTuple):
    """Undoes a mistake, by a linear change of one reading."""

    mistake: Mistake
    odds: float
    reading: str
    scale: float
    shift: float
    most_mj_kg: float = np.inf  # the most heat that the mistake leaves a gas in range with


_HYDROGEN_REMEDIES = tuple(
    _Remedy(_HYDROGEN, _HYDROGEN_ODDS, "hydrogen", 1 - share, share) for share in _HYDROGEN_SHARES
)


def find_mistakes(
    source: GasSource, readings: Readings, estimate: GasEstimate, *, gauge: bool
) -> list[Mistake | None]:
    """Names each sample's likely mistake of setting up, if it has one.

    `estimate` is the source's, from these readings and with no calibration. `gauge` says that an
    atmosphere has been added to the pressure. Only density and sound speed sources are judged.
    """
    mistakes: list[Mistake | None] = [None] * len(estimate.z)
    if set(source.inputs) != _INPUTS.keys():
        return mistakes
    hydrogen = np.nan_to_num(readings.get("hydrogen", np.zeros(len(mistakes))))
    given = {**readings, "hydrogen": hydrogen}
    with np.errstate(all="ignore"):  # readings may be anything
        best = np.fmax(_commonness(estimate, hydrogen), _OUT_OF_RANGE)
        # Hydrogen costs the most to try, so it waits for what nothing else has explained.
        for remedies in _instrument_remedies(gauge), _HYDROGEN_REMEDIES:
            for mistake, rows, scores in _trials(source, given, estimate, best, remedies):
                better = scores > best[rows]
                best[rows[better]] = scores[better]
                for row in rows[better].tolist():
                    mistakes[row] = mistake
    return mistakes


def _trials(
    source: GasSource,
    readings: Readings,
    gas: GasEstimate,
    best: Floats,
    remedies: tuple[_Remedy, ...],
) -> Iterator[tuple[Mistake, np.ndarray, Floats]]:
    """Tries remedies in one batch, each on the rows whose best score it could beat.

    A score is how common the gas becomes, less the odds against the mistake.
    """
    unusual = np.flatnonzero(best < _ORDINARY - min(remedy.odds for remedy in remedies))
    if not len(unusual):
        return
    asked, room = {name: v[unusual] for name, v in readings.items()}, _ORDINARY - best[unusual]
    mj_kg = (1e-6 * gas.gross_heat_j_mol / gas.molar_mass_kg_mol * gas.in_range)[unusual]
    rarity = _rarity(asked["temperature_k"])
    trials, parts = [], []
    for remedy in remedies:
        changed = asked | {remedy.reading: asked[remedy.reading] * remedy.scale + remedy.shift}
        if not (tried := _is_possible(changed) & ~(mj_kg > remedy.most_mj_kg)).any():
            continue
        odds = remedy.odds + (_rarity(changed["temperature_k"]) - rarity).clip(min=0)
        if (tried := tried & (room > odds)).any():
            trials.append((remedy.mistake, unusual[tried], odds[tried]))
            parts.append({name: values[tried] for name, values in changed.items()})
    if not trials:
        return
    batch = {name: np.concatenate([part[name] for part in parts]) for name in readings}
    commonness = _commonness(source.estimate_named(batch), batch["hydrogen"])
    ends = np.cumsum([len(rows) for _, rows, _ in trials])
    for (mistake, rows, odds), found in zip(trials, np.split(commonness, ends[:-1]), strict=True):
        yield mistake, rows, found - odds


@cache
def _instrument_remedies(gauge: bool) -> tuple[_Remedy, ...]:
    zeros = ("absolute pressure", "gauge") if gauge else ("gauge pressure", "absolute")
    air_pa, most_mj_kg = (-ATMOSPHERE_PA, np.inf) if gauge else (ATMOSPHERE_PA, _GAUGE_MJ_KG)
    return (
        _Remedy(_mix_up("pressure", *zeros), _GAUGE_ODDS, "pressure_pa", 1.0, air_pa, most_mj_kg),
        *_other_units(ATMOSPHERE_PA if gauge else 0.0),
    )


def _other_units(added_pa: float) -> Iterator[_Remedy]:
    for reading, (input, dimension) in _INPUTS.items():
        zero = added_pa if dimension == "pressure" else 0.0
        for symbols in permutations(COMMONLY_CONFUSED_UNITS[dimension], 2):
            right, wrong = (unit(dimension, symbol) for symbol in symbols)
            scale, shift = right.scale / wrong.scale, right.to_si(wrong.from_si(-zero)) + zero
            yield _Remedy(_mix_up(input, *symbols), _UNIT_ODDS, reading, scale, shift)


def _is_possible(readings: Readings) -> Bools:
    kelvin, per_pa = readings["temperature_k"], readings["density_kg_m3"] / readings["pressure_pa"]
    possible = np.ones(kelvin.shape, dtype=bool)
    for values, (lowest, highest) in (
        (kelvin, _POSSIBLE_K),
        (per_pa * kelvin * GAS_CONSTANT_J_MOL_K, _POSSIBLE_KG_MOL),  # molar mass over Z
        (per_pa * readings["sound_speed_m_s"] ** 2, _POSSIBLE_KAPPA),
    ):
        possible &= (values > lowest) & (values < highest)
    return possible


def _rarity(kelvin: Floats) -> Floats:
    """Says how rare a line at this temperature is, as a logarithm of odds."""
    coldest, hottest = _USUAL_K
    return np.maximum((coldest - kelvin) / _COLDER_K, (kelvin - hottest) / _HOTTER_K).clip(min=0)


def _commonness(gas: GasEstimate, hydrogen: Floats) -> Floats:
    """Says how common each gas is without its declared hydrogen, as a log density, or -inf."""
    pure = _pure_hydrogen(gas.reference)
    mass = gas.molar_mass_kg_mol - hydrogen * pure.molar_mass_kg_mol
    heat = gas.gross_heat_j_mol - hydrogen * pure.gross_heat_j_mol
    weight, g_mol, mj_kg, mass_spread, heat_spread, correlation = _COLUMNS
    x = np.log(1e3 * mass / (1 - hydrogen)) - np.log(g_mol)
    y = np.log(1e-6 * heat / mass) - np.log(mj_kg)
    # The estimate's doubt is nearly all in heat per kilogram.
    xx, yy = mass_spread**2, heat_spread**2 + (gas.calorific_value_u95_pct / 200) ** 2
    xy = correlation * mass_spread * heat_spread
    determinant = xx * yy - xy**2
    distance = (yy * x**2 - 2 * xy * x * y + xx * y**2) / determinant
    density = weight * np.exp(-distance / 2) / (2 * np.pi * np.sqrt(determinant))
    return np.where(gas.in_range, np.log(density.sum(axis=0)).clip(max=_ORDINARY), -np.inf)


@cache
def _pure_hydrogen(reference: Reference) -> Properties[Floats]:
    return properties(to_fractions({"hydrogen": 1.0}), reference)
