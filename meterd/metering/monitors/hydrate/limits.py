"""The temperature below which hydrates may form, at each run's meter and watch points."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec import Struct

from meterd.gas.arrays import Floats
from meterd.gas.composition import to_fractions
from meterd.gas.hydrate import water
from meterd.inference.hydrate import HydrateModel
from meterd.inference.hydrate_risk import Cases, limits
from meterd.metering.gas_quality.history import AnalysisRecord
from meterd.metering.gas_quality.tracking import TOO_UNCERTAIN
from meterd.metering.inputs.validation import fixed_or_measured
from meterd.metering.plan import MeterRun
from meterd.metering.sample import Sample
from meterd.metering.settings.hydrate import point_key

METER = ""  # the name of the point at which the run is metered

# Standard uncertainties of the hydrate temperature, from the composition. It turns on propane and
# isobutane, which density and sound speed tell only to a factor of two.
_ANALYSED_K, _INFERRED_K = 0.2, 0.7
ANOTHER_GAS = 0.03  # the change of molar mass at which a calibration's analysis no longer helps
# As rich as the models' range goes.
_CONSERVATIVE_GAS = to_fractions(
    {"methane": 0.745, "ethane": 0.16, "propane": 0.07, "isobutane": 0.012, "n_butane": 0.013}
).tolist()


class PointConditions(Struct, frozen=True):
    """The state at a point. Behind a regulator, the temperature is that ahead of it."""

    temperature_k: float
    pressure_pa: float
    inlet_pa: float | None = None


class Case(Struct, frozen=True):
    """One gas at one point."""

    run: MeterRun
    point: str
    place: PointConditions
    fractions: Sequence[float]
    gas_uncertainty_k: float
    water_fraction: float  # NaN for free water


class Limit(Struct, frozen=True):
    """The temperature that a point must stay above."""

    temperature_k: float  # with the allowance
    allowance_k: float
    cooling_k: float = 0.0  # through a regulator
    bounded: bool = False  # the hydrate temperature is somewhere below

    @property
    def best_k(self) -> float:
        return self.temperature_k - self.allowance_k


def places(run: MeterRun, sample: Sample) -> dict[str, PointConditions]:
    """Finds the points that can be judged. A substituted reading judges nothing."""
    inputs, found = sample.inputs, {}
    line_k, line_pa = inputs.measured_k, inputs.measured_pa
    if line_k and line_pa:
        found[METER] = PointConditions(line_k, line_pa)
    for name, point in run.settings.hydrate.points.items():
        kelvin = fixed_or_measured(
            point.known_temperature, inputs.values, point_key(name, "temperature_k"), line_k
        )
        pascal = fixed_or_measured(
            point.pressure, inputs.values, point_key(name, "pressure_pa"), line_pa
        )
        if kelvin and pascal and not point.throttles:
            found[name] = PointConditions(kelvin, pascal)
        elif kelvin and pascal and line_pa:
            found[name] = PointConditions(kelvin, min(pascal, line_pa), line_pa)
    return found


_NOT_OF_THE_GAS = ("pressure", "temperature", "flow", "counter", "comparison", "liquids", "paths")


def gas_is_known(sample: Sample) -> bool:
    for name, problem in sample.problems.items():
        if name not in _NOT_OF_THE_GAS and problem != TOO_UNCERTAIN:
            return False
    return sample.gas is not None


def water_fraction(run: MeterRun, sample: Sample) -> float | None:
    """Gives the gas's water content; None for free water, which a lost reading implies too."""
    rule, values = run.settings.hydrate, sample.inputs.values
    if not rule.dew_point:
        return (
            fixed_or_measured(content, values, "water") if (content := rule.water_content) else None
        )
    dew_point_k = fixed_or_measured(rule.dew_point, values, "dew_point_k")
    if dew_point_k and (pressure_pa := rule.dew_point_pressure or sample.inputs.measured_pa):
        return water.saturated(dew_point_k, pressure_pa)
    return None


def cases(
    run: MeterRun,
    sample: Sample,
    where: Mapping[str, PointConditions],
    calibrated: AnalysisRecord | None,
) -> Iterator[Case]:
    fraction = water_fraction(run, sample) or math.nan
    for fractions, uncertainty_k in _gases(run, sample, calibrated):
        for name, place in where.items():
            yield Case(run, name, place, fractions, uncertainty_k, fraction)


def _gases(
    run: MeterRun, sample: Sample, calibrated: AnalysisRecord | None
) -> Iterator[tuple[Sequence[float], float]]:
    """Lists each gas that the run might be carrying, with its uncertainty in K."""
    if analysis := run.settings.hydrate.analysis:
        yield analysis, _ANALYSED_K
    elif not gas_is_known(sample) and not sample.inputs.analysis:
        yield _CONSERVATIVE_GAS, _ANALYSED_K
    if run.source.gives_equivalent_gas and sample.inputs.analysis:
        yield sample.inputs.analysis, _ANALYSED_K
    if gas := sample.gas:
        moved = 1.0 if run.source.gives_equivalent_gas else 0.0
        if calibrated:
            change = abs(gas.molar_mass_kg_mol / calibrated.molar_mass_kg_mol - 1)
            moved = min(change / ANOTHER_GAS, 1.0)
        yield gas.fractions, _ANALYSED_K + moved * (_INFERRED_K - _ANALYSED_K)


def by_model(listed: Sequence[Case]) -> dict[HydrateModel, list[Case]]:
    batches = defaultdict(list)
    for case in listed:
        batches[case.run.hydrate_model].append(case)
    return batches


def as_arrays(batch: Sequence[Case], temperatures_k: Sequence[float]) -> Cases:
    doses = [case.run.settings.hydrate.inhibitors for case in batch]
    pressure_pa, fraction, uncertainty_k = np.array(
        [(case.place.pressure_pa, case.water_fraction, case.gas_uncertainty_k) for case in batch]
    ).T
    return Cases(
        fractions=np.array([case.fractions for case in batch]),
        temperature_k=np.array(temperatures_k),
        pressure_pa=pressure_pa,
        inhibitors={n: np.array([d.get(n, 0.0) for d in doses]) for n in set().union(*doses)},
        water_fraction=fraction,
        gas_uncertainty_k=uncertainty_k,
    )


def worst_limits(listed: Sequence[Case]) -> dict[tuple[str, str], tuple[Case, Limit]]:
    """Finds each run's and point's warmest limit, unless one of its gases cannot be judged."""
    worst: dict[tuple[str, str], tuple[Case, Limit]] = {}
    unjudged = set()
    for model, batch in by_model(listed).items():
        arrays = as_arrays(batch, [case.place.temperature_k for case in batch])
        found, cooling_k = limits(model, arrays), _cooling_k(batch, arrays)
        columns = (c.tolist() for c in (found.limit_k, found.allowance_k, cooling_k, found.bounded))
        for case, *row in zip(batch, *columns, strict=True):
            key, limit = (case.run.name, case.point), Limit(*row)
            if math.isnan(needed_k := limit.temperature_k + limit.cooling_k):
                unjudged.add(key)
            elif (
                key not in worst or needed_k > worst[key][1].temperature_k + worst[key][1].cooling_k
            ):
                worst[key] = case, limit
    return {key: found for key, found in worst.items() if key not in unjudged}


def _cooling_k(batch: Sequence[Case], arrays: Cases) -> Floats:
    inlet_pa = np.array([case.place.inlet_pa or 0.0 for case in batch])
    cooling_k = np.zeros_like(inlet_pa)
    if (throttled := inlet_pa > 0).any():
        from meterd.gas.throttling import outlet_temperature_k  # loads CoolProp

        own = arrays.take(throttled)
        cooling_k[throttled] = own.temperature_k - outlet_temperature_k(
            own.fractions, own.temperature_k, inlet_pa[throttled], own.pressure_pa
        )
    return cooling_k
