"""A run's hydrate margins and advice."""

from typing import Annotated, Self

from msgspec import Struct

from meterd.metering.monitors.hydrate.advice import Advice
from meterd.metering.monitors.hydrate.limits import METER
from meterd.metering.monitors.hydrate.monitor import PointMargin, hydrates_of
from meterd.metering.monitors.liquids import PointDew, dew_points_of
from meterd.metering.settings.hydrate import HydrateSettings
from meterd.metering.state import RunState
from meterd.outputs.payloads.keys import Time, about


class HydratePoint(Struct, frozen=True):
    temperature_k: float
    pressure_pa: Annotated[float, about("Absolute")]
    hydrate_temperature_k: Annotated[float, about("With the allowance: the same as the limit")]
    limit_temperature_k: Annotated[float, about("With the allowance")]
    best_temperature_k: Annotated[float, about("With no allowance")]
    allowance_k: Annotated[float, about("The part of the limit that is safety allowance")]
    upper_bound: Annotated[bool, about("The limit is a bound, not an estimate")]
    margin_k: Annotated[float, about("Temperature less hydrate temperature")]
    margin_pa: Annotated[float | None, about("How far the pressure may rise")]
    time_to_limit_s: Annotated[
        float | None, about("By the margin's trend; null if it is not falling")
    ]
    inhibitor_needed: Annotated[
        float | None, about("Mass fraction in the water that clears a warning; null if none would")
    ]
    injection_kg_h: Annotated[float | None, about("Without losses to gas and condensate")]
    preheat_k: Annotated[float | None, about("Ahead of a regulator, to clear its warning")]
    preheat_kw: float | None
    hydrocarbon_dew_point_k: Annotated[float | None, about("Null if unknown, or if there is none")]
    hydrocarbon_dew_point_margin_k: Annotated[float | None, about("Temperature less dew point")]

    @classmethod
    def of(cls, margin: PointMargin, flow_mol_s: float | None, dew: PointDew | None) -> Self:
        advice = margin.advice or Advice(None, None)
        heat_j_mol = advice.preheat_j_mol
        return cls(
            temperature_k=margin.temperature_k,
            pressure_pa=margin.pressure_pa,
            hydrate_temperature_k=margin.limit.temperature_k,
            limit_temperature_k=margin.limit.temperature_k,
            best_temperature_k=margin.limit.best_k,
            allowance_k=margin.limit.allowance_k,
            upper_bound=margin.limit.bounded,
            margin_k=margin.margin_k,
            margin_pa=margin.margin_pa,
            time_to_limit_s=margin.trend.time_to_limit_s if margin.trend else None,
            inhibitor_needed=advice.inhibitor_needed,
            injection_kg_h=advice.injection_kg_h,
            preheat_k=advice.preheat_k,
            preheat_kw=heat_j_mol * flow_mol_s / 1e3 if heat_j_mol and flow_mol_s else None,
            hydrocarbon_dew_point_k=dew.dew.best_k if dew else None,
            hydrocarbon_dew_point_margin_k=dew.margin_k if dew else None,
        )


class Hydrates(Struct, frozen=True):
    """A run's hydrate margins and what would restore them. Null for a point not judged."""

    time: Time
    gas_assumed: Annotated[bool, about("The gas is not known, so a composition is assumed")]
    water_present: Annotated[bool, about("Free water is assumed")]
    inhibitor: Annotated[str, about("The one that the advice is for")]
    meter: Annotated[HydratePoint | None, about("At the meter itself")]
    points: Annotated[dict[str, HydratePoint | None], about("The watch points, by name")]

    @classmethod
    def of(cls, run: RunState, settings: HydrateSettings, time: str) -> Self:
        sample, state, flow_mol_s = run.sample, hydrates_of(run), None
        if sample.gas and sample.conversion and sample.corrected_m3_s:
            flow_kg_s = abs(sample.corrected_m3_s) * sample.conversion.mass_kg_m3
            flow_mol_s = flow_kg_s / sample.gas.molar_mass_kg_mol
        points = {
            name: HydratePoint.of(margin, flow_mol_s, dew_points_of(run).get(name))
            for name, margin in state.margins.items()
        }
        return cls(
            time=time,
            gas_assumed=state.gas_assumed and not settings.analysis,
            water_present=state.basis.water is None,
            inhibitor=settings.injection.inhibitor,
            meter=points.get(METER),
            points={name: points.get(name) for name in settings.points},
        )
