"""What a run measures now."""

from typing import Annotated, Self

from msgspec import Struct

from meterd.metering.monitors.hydrate.limits import METER
from meterd.metering.sample import Quality
from meterd.metering.state import RunState
from meterd.outputs.payloads.keys import Reference, Time, about


class Live(Struct, frozen=True):
    """A run at one moment. Readings are those in use: `problems` names any that is substituted."""

    time: Time
    quality: Annotated[
        Quality,
        about(
            "disturbed: a fallback is in use, or the gas is out of range or too "
            "uncertain; bad: energy cannot be counted"
        ),
    ]
    problems: Annotated[dict[str, str], about("Why the quality is not good, by input")]
    reference: Reference
    temperature_k: float | None
    pressure_pa: Annotated[float | None, about("Absolute")]
    density_kg_m3: Annotated[float | None, about("At line conditions")]
    sound_speed_m_s: float | None
    line_flow_m3_h: Annotated[float | None, about("At line conditions; negative in reverse")]
    base_flow_m3_h: Annotated[float | None, about("At the reference; negative in reverse")]
    mass_flow_kg_h: Annotated[float | None, about("Negative in reverse")]
    energy_rate_mw: Annotated[float | None, about("Gross, in megawatts; negative in reverse")]
    isentropic_index: Annotated[float | None, about("At line conditions; no unit")]
    z: Annotated[float | None, about("Compression factor at line conditions; no unit")]
    molar_mass_g_mol: float | None
    calorific_value_mj_m3: Annotated[float | None, about("Gross, of the real gas at the reference")]
    calorific_value_u95_pct: Annotated[float | None, about("Half-width of the 95 % interval")]
    net_calorific_value_mj_m3: float | None
    wobbe_index_mj_m3: Annotated[float | None, about("Gross, at the reference")]
    relative_density: Annotated[float | None, about("To dry air, at the reference; no unit")]
    reference_density_kg_m3: float | None
    sound_speed_deviation_pct: Annotated[
        float | None, about("Measured against calculated from an analysis")
    ]
    chromatograph_deviation_pct: Annotated[
        float | None, about("Inferred calorific value against the last result")
    ]
    hydrate_temperature_k: Annotated[float | None, about("At the meter, with the safety allowance")]
    hydrate_margin_k: Annotated[float | None, about("Temperature less hydrate temperature")]
    hydrate_margin_pa: Annotated[float | None, about("How far the pressure may rise")]

    @classmethod
    def of(cls, run: RunState, time: str) -> Self:
        sample, values, gas = run.sample, run.sample.inputs.values, run.sample.gas
        flow_m3_s, conversion = sample.corrected_m3_s, sample.conversion
        spot = run.hydrate.margins.get(METER)
        base_m3_h = mass_kg_h = energy_mw = None
        if conversion and flow_m3_s is not None:
            base_m3_h = flow_m3_s * conversion.base_volume_m3_m3 * 3600
            mass_kg_h = flow_m3_s * conversion.mass_kg_m3 * 3600
            energy_mw = flow_m3_s * conversion.energy_j_m3 / 1e6
        return cls(
            time=time,
            quality=sample.quality,
            problems=sample.problems,
            reference=run.reference,
            temperature_k=values.get("temperature_k"),
            pressure_pa=values.get("pressure_pa"),
            density_kg_m3=values.get("density_kg_m3"),
            sound_speed_m_s=values.get("sound_speed_m_s"),
            line_flow_m3_h=None if flow_m3_s is None else flow_m3_s * 3600,
            base_flow_m3_h=base_m3_h,
            mass_flow_kg_h=mass_kg_h,
            energy_rate_mw=energy_mw,
            isentropic_index=sample.isentropic_index,
            z=sample.z,
            molar_mass_g_mol=gas.molar_mass_kg_mol * 1e3 if gas else None,
            calorific_value_mj_m3=gas.calorific_value_mj_m3 if gas else None,
            calorific_value_u95_pct=gas.u95_pct if gas else None,
            net_calorific_value_mj_m3=gas.net_calorific_value_mj_m3 if gas else None,
            wobbe_index_mj_m3=gas.wobbe_index_mj_m3 if gas else None,
            relative_density=gas.relative_density if gas else None,
            reference_density_kg_m3=gas.reference_density_kg_m3 if gas else None,
            sound_speed_deviation_pct=run.sound_speed_deviation_pct,
            chromatograph_deviation_pct=run.chromatograph.deviation_pct
            if run.chromatograph
            else None,
            hydrate_temperature_k=spot.limit.temperature_k if spot else None,
            hydrate_margin_k=spot.margin_k if spot else None,
            hydrate_margin_pa=spot.margin_pa if spot else None,
        )
