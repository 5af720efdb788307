"""What `meterd hydrate` says about each case: limits, margins, a verdict and advice."""

from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from meterd.calc.hydrate.options import HydrateOptions
from meterd.gas.arrays import Bools, Floats
from meterd.gas.hydrate.equilibrium import MAX_TEMPERATURE_K, MIN_TEMPERATURE_K
from meterd.gas.hydrate.water import dew_point_k
from meterd.inference import hydrate_risk
from meterd.inference.hydrate import HydrateModel
from meterd.inference.hydrate_risk import Cases

ABOVE_RANGE = f"the hydrate temperature is above the model's range, {MAX_TEMPERATURE_K:g} K"
NO_OUTLET = "outlet_pressure: GERG-2008 finds no single-phase state after the reduction"


class Point(Struct, frozen=True):
    """One place in the line, a row a case. NaN is what was not asked, or cannot be judged."""

    temperature_k: Floats
    pressure_pa: Floats
    dew_point_k: Floats
    hydrate_temperature_k: Floats  # the best estimate, with no allowance
    allowance_k: Floats
    limit_temperature_k: Floats
    margin_k: Floats
    hydrate_pressure_pa: Floats  # inf if there is none in the model's range
    limit_pressure_pa: Floats
    margin_pa: Floats
    bounded: Bools

    def verdicts(self, wanted_k: float) -> list[str]:
        tests = {
            "": np.isnan(self.margin_k),
            "clear": self.margin_k >= wanted_k,
            "close": self.margin_k >= 0,
            "unknown": self.bounded,
            "possible": self.temperature_k >= self.hydrate_temperature_k,
        }
        verdicts: list[str] = np.select([*tests.values()], [*tests], "hydrate").tolist()
        return verdicts


class Remedies(Struct, frozen=True):
    """The remedies, each of which restores the margin alone, on both sides of a reduction."""

    needed_mass_fraction: Floats
    injection_kg_h: Floats
    preheat_k: Floats
    preheat_j_mol: Floats


class Answers(Struct, frozen=True):
    line: Point
    outlet: Point | None
    advice: Remedies

    def problems(self) -> dict[str, Bools]:
        """The rows that got no answer, by reason."""
        found = {ABOVE_RANGE: ~np.isnan(self.line.pressure_pa) & np.isnan(self.line.allowance_k)}
        if self.outlet:
            reduced = ~np.isnan(self.outlet.pressure_pa)
            found[NO_OUTLET] = reduced & np.isnan(self.outlet.temperature_k)
            found[ABOVE_RANGE] |= reduced & np.isnan(self.outlet.allowance_k)
        return found


@np.errstate(invalid="ignore")
def answer(
    model: HydrateModel, cases: Cases, outlet_pa: Floats | None, options: HydrateOptions
) -> Answers:
    """Judges each case in the line and after any reduction, and finds the remedies."""
    dose = partial(
        hydrate_risk.inhibitor_needed, model, inhibitor=options.dosed(), margin_k=options.margin_k
    )
    line, outlet, needed = _point(model, cases), None, dose(cases)
    gas, inlet = cases.fractions, (cases.temperature_k, cases.pressure_pa)
    warm_k = np.maximum(line.limit_temperature_k + options.margin_k, cases.temperature_k)
    preheat = warm_k - cases.temperature_k, np.full(len(needed), np.nan)
    if outlet_pa is not None:
        from meterd.gas.throttling import outlet_temperature_k  # loads CoolProp

        outlet_k = outlet_temperature_k(gas, *inlet, outlet_pa)
        after = replace(cases, temperature_k=outlet_k, pressure_pa=outlet_pa)
        outlet = _point(model, after)
        needed = np.maximum(needed, np.where(np.isnan(outlet_pa), 0, dose(after)))
        wanted_k = outlet.limit_temperature_k + options.margin_k
        preheat = hydrate_risk.preheat(gas, inlet, (wanted_k, outlet_pa), at_least_k=warm_k)
    injection_kg_h = hydrate_risk.injection_kg_h(options.water_kg_h, needed, options.supplied)
    return Answers(line, outlet, Remedies(needed, injection_kg_h, *preheat))


def _point(model: HydrateModel, cases: Cases) -> Point:
    found = hydrate_risk.limits(model, cases)
    best_pa, limit_pa = np.full((2, len(cases.pressure_pa)), np.nan)
    asked = (cases.temperature_k >= MIN_TEMPERATURE_K) & (cases.temperature_k <= MAX_TEMPERATURE_K)
    best_pa[asked] = hydrate_risk.best_pressure_pa(model, cases.take(asked))
    limit_pa[asked] = hydrate_risk.limit_pressure_pa(model, cases.take(asked))
    return Point(
        temperature_k=cases.temperature_k,
        pressure_pa=cases.pressure_pa,
        dew_point_k=dew_point_k(cases.water_fraction, cases.pressure_pa),
        hydrate_temperature_k=found.best_k,
        allowance_k=found.limit_k - found.best_k,
        limit_temperature_k=found.limit_k,
        margin_k=cases.temperature_k - found.limit_k,
        hydrate_pressure_pa=best_pa,
        limit_pressure_pa=limit_pa,
        margin_pa=limit_pa - cases.pressure_pa,
        bounded=found.bounded,
    )
