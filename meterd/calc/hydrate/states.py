"""From options and a table's values to states that the hydrate model can be asked about."""

from collections.abc import Mapping

import numpy as np

from meterd.calc.hydrate.options import HydrateOptions
from meterd.gas.arrays import Floats
from meterd.gas.hydrate import water
from meterd.gas.hydrate.equilibrium import MAX_PRESSURE_PA, MAX_TEMPERATURE_K, MIN_TEMPERATURE_K
from meterd.gas.hydrate.inhibitors import INHIBITORS
from meterd.inference.hydrate_risk import Cases
from meterd.metering.settings.run import Plausible
from meterd.tables.reasons import Reasons

_MEASURES = ("temperature", "pressure", "outlet_pressure", "dew_point", "water_content")
_PRESSURES = ("pressure", "outlet_pressure", "dew_point_pressure")
_MIN_PRESSURE_PA = 1e3
_MAX_WATER_FRACTION = 0.1


def states(
    fractions: Floats, columns: Mapping[str, Floats], options: HydrateOptions, reasons: Reasons
) -> tuple[Cases, Floats]:
    """The cases, and their outlet pressures. NaN is a value that is not given.

    A case that is rejected may hold anything.
    """
    values = _with_options(columns, options, len(fractions))
    kelvin, pascal = values["temperature"], values["pressure"]
    _judge_state(values, reasons)
    cases = Cases(
        fractions,
        kelvin,
        pascal,
        _inhibitors(values, reasons),
        _water_fraction(values, reasons),
        np.full(len(fractions), options.gas_uncertainty_k),
    )
    return cases, values["outlet_pressure"]


def _with_options(
    columns: Mapping[str, Floats], options: HydrateOptions, count: int
) -> dict[str, Floats]:
    def filled(name: str, default: float | Floats | None) -> Floats:
        column = columns.get(name, np.full(count, np.nan))
        return column if default is None else np.where(np.isnan(column), default, column)

    values = {name: filled(name, getattr(options, name)) for name in _MEASURES}
    written = options.dew_point_pressure
    at_pa = values["pressure"] if written == "line" else written
    values["dew_point_pressure"] = filled("dew_point_pressure", at_pa)
    return values | {name: filled(name, options.inhibitor.get(name, 0.0)) for name in INHIBITORS}


def _judge_state(values: Mapping[str, Floats], reasons: Reasons) -> None:
    kelvin, pascal, outlet_pa = (values[n] for n in ("temperature", "pressure", "outlet_pressure"))
    for name in _PRESSURES:
        reasons.reject(
            (values[name] < _MIN_PRESSURE_PA) | (values[name] > MAX_PRESSURE_PA),
            f"{name}: must be 1 kPa to {MAX_PRESSURE_PA / 1e6:g} MPa absolute",
        )
    coldest_k, warmest_k = Plausible().temperature
    reasons.reject(
        (kelvin < coldest_k) | (kelvin > warmest_k),
        f"temperature: must be {coldest_k:g} to {warmest_k:g} K",
    )
    reasons.reject(
        ~reasons.bad
        & np.isnan(pascal)
        & ((kelvin < MIN_TEMPERATURE_K) | (kelvin > MAX_TEMPERATURE_K)),
        f"temperature: out of the model's range, {MIN_TEMPERATURE_K:g} to {MAX_TEMPERATURE_K:g} K",
    )
    reasons.reject(
        ~reasons.bad & np.isnan(pascal) & np.isnan(kelvin), "give a pressure, a temperature or both"
    )
    reasons.reject(
        ~np.isnan(outlet_pa) & np.isnan(pascal + kelvin),
        "outlet_pressure: needs both the pressure and the temperature ahead of the reduction",
    )
    reasons.reject(outlet_pa > pascal, "outlet_pressure: above the pressure")


def _inhibitors(values: Mapping[str, Floats], reasons: Reasons) -> dict[str, Floats]:
    used = np.zeros(len(reasons.bad))
    for name, inhibitor in INHIBITORS.items():
        share = values[name] / inhibitor.max_mass_fraction
        wrong = (share < 0) | (share > 1 + 1e-12)
        reasons.reject(
            wrong, f"{name}: must be 0 to {100 * inhibitor.max_mass_fraction:g} % by mass"
        )
        used += np.where(wrong, 0, share)
    reasons.reject(used > 1 + 1e-9, "the inhibitors are too strong together")
    return {
        name: np.minimum(values[name], inhibitor.max_mass_fraction)
        for name, inhibitor in INHIBITORS.items()
        if values[name].any()
    }


def _water_fraction(values: Mapping[str, Floats], reasons: Reasons) -> Floats:
    content, dew_k, at_pa = (
        values[n] for n in ("water_content", "dew_point", "dew_point_pressure")
    )
    by_dew_point = ~np.isnan(dew_k)
    reasons.reject(
        by_dew_point & ~np.isnan(content), "give a dew point or a water content, not both"
    )
    reasons.reject(
        by_dew_point & np.isnan(at_pa),
        "dew_point: say at which pressure, with --dew-point-pressure line or such as 70bar",
    )
    reasons.reject(
        (dew_k < water.MIN_DEW_POINT_K) | (dew_k > water.MAX_DEW_POINT_K),
        f"dew_point: must be {water.MIN_DEW_POINT_K:g} to {water.MAX_DEW_POINT_K:g} K",
    )
    reasons.reject(
        (content <= 0) | (content > _MAX_WATER_FRACTION),
        f"water_content: must be above 0 and at most {100 * _MAX_WATER_FRACTION:g} mol %",
    )
    return np.where(by_dew_point, water.water_fraction(dew_k, at_pa), content)
