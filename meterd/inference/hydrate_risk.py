"""How warm a line must be to stay free of hydrate, and how much inhibitor would make it so.

A row that cannot be judged gives NaN. Only an unknown or too strong inhibitor raises.
"""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray

from meterd.errors import require_known
from meterd.gas.arrays import Bools, Floats
from meterd.gas.hydrate.equilibrium import MAX_PRESSURE_PA, MAX_TEMPERATURE_K, MIN_TEMPERATURE_K
from meterd.gas.hydrate.inhibitors import CREDIT_UNCERTAINTY, INHIBITORS, ln_activity_terms
from meterd.gas.hydrate.roots import first_crossing
from meterd.gas.hydrate.water import deposition_temperature_k
from meterd.inference.hydrate import HydrateModel

COVERAGE = 1.645  # one-sided 95 % of a normal distribution

_LN_PRESSURES = np.linspace(np.log(1e3), np.log(MAX_PRESSURE_PA * (1 - 1e-9)), 32)
_STRENGTHS = np.linspace(0, 1, 6)  # as shares of the strongest that is valid
_CLOSE_K = 1e-4  # a search need not chase a graph's rounding
_NEAR_K = 5.0  # over a step of those pressures, so that a search meets no jump
_BETA_PER_K = 8.8e-4  # of Hu, Lee and Sum's depression, as fitted for structure I, the larger


class Cases(Struct, frozen=True):
    """Gases at their states, one in each row. Every array has all the rows."""

    fractions: Floats
    temperature_k: Floats
    pressure_pa: Floats
    inhibitors: Mapping[str, Floats]  # mass fractions of the water phase
    water_fraction: Floats  # mole fraction in the gas; NaN for free water
    gas_uncertainty_k: Floats  # standard, of the hydrate temperature

    def take(self, rows: NDArray[np.intp] | Bools) -> "Cases":
        return Cases(
            self.fractions[rows],
            self.temperature_k[rows],
            self.pressure_pa[rows],
            {name: shares[rows] for name, shares in self.inhibitors.items()},
            self.water_fraction[rows],
            self.gas_uncertainty_k[rows],
        )


class Limits(Struct, frozen=True):
    best_k: Floats  # hydrate can form below it, given the water
    allowance_k: Floats  # one-sided 95 %
    limit_k: Floats  # their sum
    bounded: Bools  # the truth lies below the model's range, so these are upper bounds


def limits(model: HydrateModel, cases: Cases) -> Limits:
    """The hydrate temperature and its limit at each case's pressure, whatever its temperature.

    Water's activity is set by the inhibitor or by the vapour, whichever gives the lower, so the two
    credits never add.
    """
    return _limits(model, cases, model.temperature_k(cases.fractions, cases.pressure_pa))


def limit_pressure_pa(model: HydrateModel, cases: Cases) -> Floats:
    """The lowest pressure at which a case's temperature meets its limit, at its water content.

    It is inf if there is none up to 100 MPa, and NaN if the line is too cold to be proved safe.
    """
    allowance_k = COVERAGE * np.hypot(model.uncertainty_k, cases.gas_uncertainty_k)
    return _on_curve_pa(model, cases, allowance_k, partial(_limit_k_if_near, model))


def best_pressure_pa(model: HydrateModel, cases: Cases) -> Floats:
    """The lowest pressure at which hydrate forms: `limit_pressure_pa` with no allowance."""
    return _on_curve_pa(model, cases, 0.0, lambda some: limits(model, some).best_k)


def inhibitor_needed(
    model: HydrateModel, cases: Cases, inhibitor: str, margin_k: ArrayLike
) -> Floats:
    """The mass fraction, in all, that puts the limit `margin_k` below a case's temperature.

    Other inhibitors stay as they are. It is 0 if the case needs none, and NaN if no valid strength
    can be shown to do.
    """
    require_known("inhibitor", inhibitor, INHIBITORS)
    others = {name: shares for name, shares in cases.inhibitors.items() if name != inhibitor}
    coldest_k = cases.temperature_k - np.asarray(margin_k, dtype=float)
    target = replace(cases, temperature_k=coldest_k, inhibitors=others)
    fresh_k = model.temperature_k(cases.fractions, cases.pressure_pa)
    short = ~(_limits(model, target, fresh_k).limit_k <= target.temperature_k)
    wet = replace(target, water_fraction=np.full(len(short), np.nan)).take(short)
    used = sum(share / INHIBITORS[name].max_mass_fraction for name, share in wet.inhibitors.items())
    strongest = INHIBITORS[inhibitor].max_mass_fraction * np.maximum(1 - used, 0)

    def spare_k(trials: Cases, strength: Floats) -> Floats:
        doses = strength.reshape(-1, len(wet.pressure_pa)) * strongest
        dosed = replace(trials, inhibitors={**trials.inhibitors, inhibitor: doses.ravel()})
        limit_k = _limits(model, dosed, np.full(doses.shape, fresh_k[short]).ravel()).limit_k
        return _nan_as(-1.0, trials.temperature_k - limit_k)

    needed = np.zeros(len(short))
    found = _search(wet, spare_k, _STRENGTHS)
    needed[short] = np.where(np.isfinite(found), found, np.nan) * strongest
    return needed


@np.errstate(all="ignore")
def injection_kg_h(water_kg_h: float | None, needed: ArrayLike, supplied_strength: float) -> Floats:
    """The rate of supplied solution that brings the water to the needed mass fraction.

    This is a balance of the water phase alone. Losses to the gas and to condensate, which are large
    for methanol, are not included. NaN if the water's rate is not known, or the supply is not
    stronger than what is needed.
    """
    water_kg_s = np.nan if water_kg_h is None else water_kg_h / 3600
    spare = np.subtract(supplied_strength, needed)
    return 3600 * np.where(spare > 0, np.multiply(water_kg_s, needed) / spare, np.nan)[()]


def preheat(
    fractions: Floats,
    inlet: tuple[ArrayLike, ArrayLike],
    outlet: tuple[ArrayLike, ArrayLike],
    at_least_k: ArrayLike = -np.inf,
) -> tuple[Floats, Floats]:
    """The heating ahead of a regulator that gives the wanted outlet, in K and in J/mol.

    `inlet` and `outlet` are each a temperature and a pressure. The gas is heated to `at_least_k`
    in any case, and only to that where the outlet's pressure is NaN.
    """
    from meterd.gas import throttling  # loads CoolProp

    (inlet_k, inlet_pa), (outlet_k, outlet_pa) = inlet, outlet
    ahead_k = throttling.inlet_temperature_k(fractions, inlet_pa, outlet_k, outlet_pa)
    heated_k = np.where(np.isnan(outlet_pa), at_least_k, np.maximum(ahead_k, at_least_k))
    heat_j_mol = throttling.heat_j_mol(fractions, inlet_k, heated_k, inlet_pa)
    return np.subtract(heated_k, inlet_k), heat_j_mol


def _limits(model: HydrateModel, cases: Cases, fresh_k: Floats) -> Limits:
    """`limits`, given the hydrate temperature in fresh water, which no dose changes."""
    best_k, allowance_k = _over_liquid(model, cases, fresh_k)
    if not (free := np.isnan(cases.water_fraction)).all():
        dry = ~free
        dry_k, dry_limit_k = _over_vapour(model, cases.take(dry))
        limit_k = np.maximum(best_k[dry], MIN_TEMPERATURE_K) + allowance_k[dry]
        best_k[dry] = np.fmin(best_k[dry], dry_k)
        allowance_k[dry] = np.fmin(limit_k, dry_limit_k) - best_k[dry].clip(MIN_TEMPERATURE_K)
    bounded = best_k < MIN_TEMPERATURE_K
    best_k = np.maximum(best_k, MIN_TEMPERATURE_K)
    return Limits(best_k, allowance_k, best_k + allowance_k, bounded)


def _limit_k_if_near(model: HydrateModel, cases: Cases) -> Floats:
    """Gives the limit, or that with free water where even this leaves a case safe."""
    fresh_k = model.temperature_k(cases.fractions, cases.pressure_pa)
    wet = replace(cases, water_fraction=np.full(len(fresh_k), np.nan))
    limit_k = _limits(model, wet, fresh_k).limit_k
    near = ~(limit_k < cases.temperature_k - _NEAR_K) & ~np.isnan(cases.water_fraction)
    if near.any():  # dry gas costs twenty times as much
        limit_k[near] = _limits(model, cases.take(near), fresh_k[near]).limit_k
    return limit_k


def _over_liquid(model: HydrateModel, cases: Cases, fresh_k: Floats) -> tuple[Floats, Floats]:
    """The hydrate temperature with free water, and its allowance."""
    best_k, uncertainty_k = fresh_k.copy(), np.hypot(model.uncertainty_k, cases.gas_uncertainty_k)
    terms = ln_activity_terms(cases.inhibitors)
    if terms and np.count_nonzero(dosed := (ln_activity := sum(terms.values(), np.zeros(()))) < 0):
        ln_activity, fresh_k = ln_activity[dosed], fresh_k[dosed]
        found_k = model.temperature_k(cases.fractions[dosed], cases.pressure_pa[dosed], ln_activity)
        best_k[dosed], dosed_k = found_k, np.maximum(found_k, MIN_TEMPERATURE_K)
        # Without the inhibitor, the hydrate temperature may lie above the model's range.
        fresh_k = _nan_as(1 / (1 / dosed_k + _BETA_PER_K * ln_activity), fresh_k)
        doubt = sum(CREDIT_UNCERTAINTY[name] * term[dosed] for name, term in terms.items())
        credit_k = np.maximum(fresh_k - dosed_k, 0)
        uncertainty_k[dosed] = np.hypot(uncertainty_k[dosed], credit_k * doubt / ln_activity)
    return best_k, COVERAGE * uncertainty_k


def _over_vapour(model: HydrateModel, cases: Cases) -> tuple[Floats, Floats]:
    """The hydrate temperature of dry gas, and its limit. Each is NaN where dryness is no help."""
    count = len(cases.pressure_pa)
    twice = cases.take(np.tile(np.arange(count), 2))
    found_k = deposition_temperature_k(
        twice.fractions, twice.water_fraction, twice.pressure_pa, np.repeat([0, COVERAGE], count)
    )
    floor_k, wetter_k = found_k.clip(MIN_TEMPERATURE_K).reshape(2, count)
    for_rest_k = COVERAGE * np.hypot(model.uncertainty_k, cases.gas_uncertainty_k)
    return found_k[:count], floor_k + np.hypot(wetter_k - floor_k, for_rest_k)


def _on_curve_pa(
    model: HydrateModel, cases: Cases, allowance_k: ArrayLike, curve_k: Callable[[Cases], Floats]
) -> Floats:
    # With free, fresh water the allowance is the same at any pressure, so no search is needed.
    plain = np.isnan(cases.water_fraction) & (sum(cases.inhibitors.values()) == 0)
    # Beyond the model's range a line is not proved safe.
    best_k = np.minimum(np.subtract(cases.temperature_k, allowance_k), MAX_TEMPERATURE_K)
    plain &= best_k > MIN_TEMPERATURE_K
    if plain.all():
        return model.pressure_pa(cases.fractions, best_k)
    found_pa = np.empty(len(plain))
    found_pa[plain] = model.pressure_pa(cases.fractions[plain], best_k[plain])
    found_pa[~plain] = _pressure_pa(cases.take(~plain), curve_k)
    return found_pa


def _pressure_pa(cases: Cases, curve_k: Callable[[Cases], Floats]) -> Floats:
    def excess_k(trials: Cases, ln_pressure: Floats) -> Floats:
        found_k = curve_k(replace(trials, pressure_pa=np.exp(ln_pressure)))
        # Where the curve leaves the model's range, the line is no longer proved safe.
        return _nan_as(1.0, found_k - trials.temperature_k)

    return np.exp(_search(cases, excess_k, _LN_PRESSURES))


def _search(cases: Cases, residual_k: Callable[[Cases, Floats], Floats], grid: Floats) -> Floats:
    """`first_crossing` for a residual that takes flat rows: the cases, repeated for each trial."""
    count = len(cases.pressure_pa)

    def residual(x: Floats) -> Floats:
        if x.ndim > 1:  # the whole grid
            repeated = cases.take(np.arange(len(x) * count) % count)
            return residual_k(repeated, x.repeat(count)).reshape(-1, count)
        # A row that is settled may stray off the grid, or to NaN.
        found_k = residual_k(cases, np.fmin(np.fmax(x, grid[0]), grid[-1]))
        found_k[np.abs(found_k) < _CLOSE_K] = 0
        return found_k

    return first_crossing(residual, grid) if count else np.empty(0)


def _nan_as(stand_in: ArrayLike, values: Floats) -> Floats:
    return np.where(np.isnan(values), stand_in, values)
