"""What a probe prints about readings and runs."""

import math
from collections.abc import Iterator

from meterd.commissioning.diagnosis import Diagnosis
from meterd.commissioning.trial import CALORIFIC_VALUE, OTHER_GAS, Polls
from meterd.gas.composition import COMPONENTS
from meterd.gas.units import unit
from meterd.metering.catalogue import QUANTITIES
from meterd.metering.gas_quality.tracking import TOO_UNCERTAIN
from meterd.metering.inputs.readings import NO_NEW_RESULT, ChromatographResult, PathReadings
from meterd.metering.paths.checks import pattern_of, ratios_of
from meterd.metering.plan import MeterRun, PathGroups
from meterd.metering.quantities import PRESSURE
from meterd.outputs.display import UNKNOWN
from meterd.reports.text import table

_GAUGE_HIDES_PA = 2e6  # docs/validation/accuracy.md
_MOL_PCT = unit("fraction", "mol%")


def readings_text(polls: Polls) -> str:
    rows = [("Device", "Reading", "Value", "Unit", "Status")]
    for device, poll in polls.items():
        for key in (*poll.values, *poll.problems):
            quantity, value = QUANTITIES[key], poll.values.get(key)
            shown = quantity.kind.metric.unit
            figure = UNKNOWN if value is None else f"{shown.from_si(value):.7g}"
            symbol = f"{shown.symbol} absolute" if quantity.kind is PRESSURE else shown.symbol
            rows.append((device, quantity.label, figure, symbol, poll.problems.get(key, "ok")))
        if poll.analysis:
            rows += ((device, *row) for row in _analysis_rows(poll.analysis))
    return table(rows, left={0, 1, 3, 4})


def _analysis_rows(analysis: ChromatographResult | str) -> Iterator[tuple[str, str, str, str]]:
    if isinstance(analysis, str):
        yield "analysis", UNKNOWN, "", OTHER_GAS if analysis == NO_NEW_RESULT else analysis
        return
    present = {name: x for name, x in zip(COMPONENTS, analysis.fractions, strict=True) if x}
    for name, share in (present | {"sum": sum(analysis.fractions)}).items():
        yield name.replace("_", " "), f"{_MOL_PCT.from_si(share):.4f}", _MOL_PCT.symbol, ""
    if analysis.number is not None:
        yield "result number", str(analysis.number), "", ""


def paths_text(device: str, read: PathReadings | str, groups: PathGroups, limit_pct: float) -> str:
    if isinstance(read, str):
        return f"The paths of {device} cannot be read: {read}. Metering does not need them."
    pattern, count = pattern_of(read), len(read.velocities_m_s)
    deviations_pct = pattern.deviations_pct if pattern else [math.nan] * count
    each = len(read.gains_db) // count
    rows = [
        ("Path", "Velocity, m/s", "Sound speed, m/s", "From the median, %", "Gains, dB", "Status")
    ]
    for n, pct in enumerate(deviations_pct):
        figures = (read.velocities_m_s[n], ".3f"), (read.sound_speeds_m_s[n], ".2f"), (pct, "+.3f")
        velocity, speed, deviation = (_figure(*figure) for figure in figures)
        gains = " ".join(_figure(db, ".1f") for db in read.gains_db[n * each :][:each])
        status = f"over {limit_pct:g} % off" if abs(pct) > limit_pct else "ok"
        status = "no usable reading" if math.isnan(pct) else status
        rows.append((str(n + 1), velocity, speed, deviation, gains or UNKNOWN, status))
    ratios = ratios_of(pattern.shares, groups) if pattern else {}
    said = ", ".join(f"{QUANTITIES[key].label} {ratio:.3f}" for key, ratio in ratios.items())
    parts = f"Paths of {device}", table(rows, left={0, 5}), said.capitalize()
    return "\n\n".join(filter(None, parts))


def _figure(value: float, spec: str) -> str:
    return UNKNOWN if math.isnan(value) else format(value, spec)


def diagnosis_text(run: MeterRun, found: Diagnosis) -> str:
    parts = [f"Run {run.name}", readings_text(found.polls)]
    if found.faults.keys() <= {CALORIFIC_VALUE}:
        parts.append(table(list(_results(found)), left={0, 2}))
    verdict = list(_verdict(found))
    if run.settings.density_meter and found.faults.keys() & {"gas", CALORIFIC_VALUE}:
        verdict.append("Compare the density_meter constants with the certificate too.")
    parts.append("\n".join(verdict))
    if found.counter_fault:
        parts.append(f"Not plausible:\n  {found.counter_fault}")
    return "\n\n".join(filter(None, parts))


def _results(found: Diagnosis) -> Iterator[tuple[str, str, str]]:
    sample = found.outcome.sample
    if not (sample.gas and sample.conversion):
        return
    gas, energy_w = sample.gas, (sample.corrected_m3_s or 0.0) * sample.conversion.energy_j_m3
    yield "Z", f"{sample.z:.4f}", ""
    yield "Molar mass", f"{1e3 * gas.molar_mass_kg_mol:.2f}", "g/mol"
    yield "Calorific value", f"{gas.calorific_value_mj_m3:.2f}", f"MJ/m³ at {gas.reference.name}"
    yield "Its U95", f"{gas.calorific_value_u95_pct:.1f}", "%, without calibration"
    yield "Energy rate", f"{energy_w / 1e6:.3f}", "MW"


def _verdict(found: Diagnosis) -> Iterator[str]:
    if found.doubt and not found.faults:
        yield "Doubtful: the readings are those of an unusual gas."
        yield "They would fit a far more common one, if this is the cause:"
        yield f"  {found.doubt}"
        yield "Compare with the instrument's display. meterd calibrate can also tell."
        return
    if found.counter_fault and not found.faults:
        return
    if not found.faults:
        yield "Plausible: these could be the readings of a natural gas."
        if found.outcome.sample.inputs.values["pressure_pa"] > _GAUGE_HIDES_PA:
            yield "At this pressure, gauge taken for absolute can go unseen: check the transmitter."
        return
    yield "Not plausible:"
    yield from (f"  {name}: {why}" for name, why in found.faults.items())
    if found.cures:
        yield (
            "The likely mistake:" if len(found.cures) == 1 else "Any one of these would explain it:"
        )
    elif found.doubt:
        yield f"The likely mistake:\n  {found.doubt}"
    elif found.leads:
        yield "No one mistake explains it all. Each of these would bring a device into range:"
    elif found.faults.get("gas") == TOO_UNCERTAIN:
        yield "Check the run's instruments and max_u95_pct."
    elif found.faults.keys() & {"gas", CALORIFIC_VALUE}:
        yield "No one mistake of gauge pressure, unit, byte order or address explains it."
        yield "Compare each reading with its instrument's display, and check for hydrogen."
    named = found.cures or ([] if found.doubt else found.leads)
    yield from (f"  {correction.cause}" for correction in named)
    if CALORIFIC_VALUE in found.faults:
        yield "The expected value must be the gross one, at the site's reference conditions."
