"""All that is known of a run at one moment."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from meterd.metering.conversion import Conversion, convert
from meterd.metering.gas_quality.gas import Gas
from meterd.metering.gas_quality.tracking import GasInUse
from meterd.metering.inputs.validation import Inputs, cut_off
from meterd.metering.plan import MeterRun

Quality = Literal["good", "disturbed", "bad"]


class Sample(Struct, frozen=True, omit_defaults=True):
    inputs: Inputs = Inputs()
    problems: dict[str, str] = {}  # those of the inputs, and of the gas
    flow_m3_s: float | None = None  # as indicated, after the cut-off
    corrected_m3_s: float | None = None  # and after the error curve
    gas: Gas | None = None
    z: float | None = None
    conversion: Conversion[float] | None = None
    earlier_conversion: Conversion[float] | None = None  # the last one, while there is none
    figures: dict[str, float] = {}  # every published value that is known, by the catalogue's keys
    summed: Quality | None = None  # the quality of a station, which has only figures

    @property
    def quality(self) -> Quality:
        if self.summed:
            return self.summed
        if self.flow_m3_s is None or self.conversion is None:
            return "bad"
        return "disturbed" if self.problems else "good"

    @property
    def isentropic_index(self) -> float | None:
        values = self.inputs.values
        if "sound_speed_m_s" in values and "density_kg_m3" in values and "pressure_pa" in values:
            return values["sound_speed_m_s"] ** 2 * values["density_kg_m3"] / values["pressure_pa"]
        return None


def spell_problems(problems: Mapping[str, str]) -> str:
    return "; ".join(f"{subject}: {why}" for subject, why in problems.items())


def build_sample(
    run: MeterRun, before: Sample, inputs: Inputs, tracked: GasInUse, disagreements: dict[str, str]
) -> Sample:
    """Converts a run's readings with its gas, and gathers all that is wrong with either."""
    values, gas, z = inputs.believed, tracked.gas, tracked.z
    flow_m3_s = values.get("flow_m3_s")
    flow_m3_s = flow_m3_s and cut_off(run, flow_m3_s)
    corrected_m3_s = flow_m3_s and flow_m3_s * run.settings.meter_factor(flow_m3_s)
    conversion = None
    if gas and z:
        conversion = convert(gas, z, values["temperature_k"], values["pressure_pa"])
    if tracked.problem:
        disagreements = disagreements | {"gas": tracked.problem}
    problems = inputs.problems | disagreements if disagreements else inputs.problems
    earlier = None if conversion else before.conversion or before.earlier_conversion
    return Sample(inputs, problems, flow_m3_s, corrected_m3_s, gas, z, conversion, earlier)
