"""The catalogue: every quantity of a run, and the monitors that work some of them out.

Drivers, topics, records, metrics, the page, `status`, reports and `calc` all read it. A quantity
with an `origin` is published. Add averaged ones last, so that a report's columns keep their places.
"""

import math
from collections.abc import Callable
from operator import attrgetter

from msgspec.structs import replace

from meterd.metering import quantities as kinds
from meterd.metering.monitors import (
    analyses,
    density,
    flowmeter,
    inputs,
    liquids,
    sound_speed,
    storage_loss,
)
from meterd.metering.monitors.hydrate import monitor as hydrate
from meterd.metering.quantities import Amount, Kind, Quantity
from meterd.metering.sample import Sample
from meterd.metering.settings.run import Plausible, RunSettings
from meterd.metering.totals.amounts import UJ_PER_J
from meterd.settings.measures import AIR_LIMITS_PA

MONITORS = (
    hydrate.MONITOR,
    liquids.MONITOR,  # it takes the watch points from the one before
    inputs.MONITOR,
    flowmeter.MONITOR,
    sound_speed.MONITOR,
    density.MONITOR,
    analyses.CHROMATOGRAPH,
    analyses.CALIBRATION_AGE,
    storage_loss.MONITOR,
)


_LINE = Plausible()


def _in_line(key: str, label: str, kind: Kind, about: str, limits: tuple[float, float]) -> Quantity:
    return Quantity(key, label, kind, about, "input", "line volume", limits)


def _compared(subject: str, label: str, about: str) -> Quantity:
    key, about = f"check_{subject}_deviation_pct", f"{about}; a check meter against its run"
    return Quantity(key, f"{label} against its run", kinds.PERCENT, about, "monitor", "line volume")


def _rate(per_m3: str, times: float = 1, over: float = 1) -> Callable[[Sample], float | None]:
    def rate(sample: Sample) -> float | None:
        flow_m3_s, conversion = sample.corrected_m3_s, sample.conversion
        if flow_m3_s is None or conversion is None:
            return None
        amount: float = getattr(conversion, per_m3)
        return flow_m3_s * amount * times / over

    return rate


# fmt: off
_ENTRIES = (
    # Readings. The line's own pressure and temperature have narrower limits than a reservoir's.
    _in_line("pressure_pa", "pressure", kinds.PRESSURE, "Absolute", (10e3, 150e6)),
    _in_line("temperature_k", "temperature", kinds.TEMPERATURE, "In the line", (200, 550)),
    _in_line("density_kg_m3", "density", kinds.DENSITY, "At line conditions", _LINE.density),
    _in_line("sound_speed_m_s", "sound speed", kinds.SPEED, "In the line", _LINE.sound_speed),
    Quantity("flow_m3_s", "flow", kinds.INDICATED_FLOW),
    Quantity("forward_volume_m3", "forward volume", kinds.INDICATED_VOLUME),
    Quantity("reverse_volume_m3", "reverse volume", kinds.INDICATED_VOLUME),
    Quantity("period_s", "period", kinds.PERIOD, plausible=(1e-5, 1e-2)),
    Quantity("meter_temperature_k", "meter temperature", kinds.TEMPERATURE,
             plausible=_LINE.temperature),
    Quantity("meter_pressure_pa", "meter pressure", kinds.PRESSURE, plausible=_LINE.pressure),
    Quantity("atmospheric_pressure_pa", "air pressure", kinds.PRESSURE, plausible=AIR_LIMITS_PA),
    Quantity("thermal_conductivity_w_m_k", "thermal conductivity", kinds.CONDUCTIVITY,
             plausible=(0.01, 0.25)),
    Quantity("hot_thermal_conductivity_w_m_k", "hot thermal conductivity", kinds.CONDUCTIVITY,
             plausible=(0.01, 0.25)),
    Quantity("dew_point_k", "water dew point", kinds.TEMPERATURE, plausible=(170, 350)),
    Quantity("water", "water", kinds.TRACE, plausible=(1e-7, 0.1)),
    # With noise about zero, a reading may be a little negative.
    Quantity("carbon_dioxide", "carbon dioxide", kinds.MOLE_FRACTION, plausible=(-0.002, 0.5)),
    Quantity("hydrogen", "hydrogen", kinds.MOLE_FRACTION, plausible=(0, 1)),

    Quantity("line_flow_m3_h", "line flow", kinds.LINE_FLOW,
             "At line conditions; negative in reverse",
             lambda sample: sample.corrected_m3_s and sample.corrected_m3_s * 3600),
    Quantity("base_flow_m3_h", "base flow", kinds.BASE_FLOW,
             "At base conditions; negative in reverse",
             _rate("base_volume_m3_m3", 3600)),
    Quantity("mass_flow_kg_h", "mass flow", kinds.MASS_FLOW, "Negative in reverse",
             _rate("mass_kg_m3", 3600)),
    Quantity("energy_rate_mw", "energy rate", kinds.POWER,
             "Gross; negative in reverse",
             _rate("energy_j_m3", over=1e6)),

    Quantity("z", "Z", kinds.NUMBER, "Compression factor at line conditions; no unit",
             "estimate", "line volume"),
    # By base volume, so that its average is the period's energy over that volume.
    Quantity("calorific_value_mj_m3", "gross CV", kinds.CALORIFIC_VALUE,
             "Gross, of the real gas at base conditions", "estimate", "base volume"),
    Quantity("calorific_value_u95_pct", "U95 of the CV", kinds.PERCENT,
             "Half-width of the 95 % interval", "estimate", "line volume"),
    Quantity("ideal_calorific_value_mj_m3", "ideal gross CV", kinds.CALORIFIC_VALUE,
             "Gross, of the ideal gas at base conditions", "estimate"),
    Quantity("net_calorific_value_mj_m3", "net CV", kinds.CALORIFIC_VALUE,
             "Net, of the real gas at base conditions", "estimate"),
    Quantity("wobbe_index_mj_m3", "Wobbe index", kinds.CALORIFIC_VALUE,
             "Gross, at base conditions", "estimate", "base volume"),
    Quantity("relative_density", "relative density", kinds.NUMBER,
             "To dry air, at base conditions; no unit", "estimate", "base volume"),
    Quantity("reference_density_kg_m3", "base density", kinds.DENSITY, "At base conditions",
             "estimate"),
    Quantity("molar_mass_g_mol", "molar mass", kinds.MOLAR_MASS, "Of the gas in use",
             lambda sample: sample.gas.molar_mass_kg_mol * 1e3 if sample.gas else None),
    Quantity("isentropic_index", "isentropic index", kinds.NUMBER, "At line conditions; no unit",
             attrgetter("isentropic_index")),
    # Errors last longer than a period, so they add up as the gas does, and do not average out.
    Quantity("energy_u95_pct", "U95 of the energy", kinds.PERCENT,
             "Half-width of the 95 % interval, without the flowmeter's error", "estimate",
             "base volume"),
    Quantity("emitted_co2_kg_m3", "estimated CO2 if burnt", kinds.DENSITY,
             "From burning a base volume; an estimate where the gas is inferred",
             lambda sample: sample.gas.emitted_co2_kg_m3 if sample.gas else None, "base volume"),
    # A setting. Records keep it, so that a later change leaves their months as they were.
    Quantity("flowmeter_u95_pct", "U95 of the flowmeter", kinds.PERCENT),

    _compared("flow", "flow", "Base volume"),
    _compared("sound_speed", "sound speed", "At one state"),
    _compared("density", "density", "At one state"),
    _compared("calorific_value", "CV", "Gross"),

    Quantity("sound_speed_deviation_pct", "sound speed deviation", kinds.PERCENT,
             "Measured against calculated from an analysis", "monitor"),
    Quantity("chromatograph_deviation_pct", "chromatograph deviation", kinds.PERCENT,
             "Inferred calorific value against the last result", "monitor"),
    Quantity("hydrate_temperature_k", "", kinds.TEMPERATURE,
             "At the meter, with the safety allowance: the same as the limit", "monitor"),
    Quantity("hydrate_limit_temperature_k", "hydrate limit", kinds.TEMPERATURE,
             "At the meter, with the safety allowance", "monitor"),
    Quantity("hydrate_best_temperature_k", "hydrate best estimate", kinds.TEMPERATURE,
             "At the meter, with no allowance", "monitor"),
    Quantity("hydrate_margin_k", "hydrate margin at the meter", kinds.TEMPERATURE_DIFFERENCE,
             "Temperature less hydrate limit", "monitor"),
    Quantity("hydrate_margin_pa", "hydrate pressure margin", kinds.PRESSURE_DIFFERENCE,
             "How far the pressure may rise", "monitor"),
    Quantity("least_hydrate_margin_k", "least hydrate margin", kinds.TEMPERATURE_DIFFERENCE,
             "Of the meter and its watch points, while all can be judged", "monitor"),

    Quantity("hydrocarbon_dew_point_k", "hydrocarbon dew point", kinds.TEMPERATURE,
             "At the meter's pressure, from an analysis; null also if there is none", "monitor"),
    Quantity("hydrocarbon_dew_point_low_k", "hydrocarbon dew point at least", kinds.TEMPERATURE,
             "If all C6+ is hexane", "monitor"),
    Quantity("hydrocarbon_dew_point_high_k", "hydrocarbon dew point at most", kinds.TEMPERATURE,
             "If C6+ reaches to decane", "monitor"),
    Quantity("hydrocarbon_dew_point_margin_k", "hydrocarbon dew point margin",
             kinds.TEMPERATURE_DIFFERENCE,
             "Temperature less dew point; the least of the meter and its watch points", "monitor"),
    Quantity("cricondentherm_k", "cricondentherm", kinds.TEMPERATURE,
             "The highest hydrocarbon dew point at any pressure", "monitor"),

    Quantity("profile_factor", "profile factor", kinds.NUMBER,
             "Velocity of the inner paths over that of the outer; no unit", "monitor"),
    Quantity("symmetry", "symmetry", kinds.NUMBER,
             "Velocity of the upper paths over that of the lower; no unit", "monitor"),
    Quantity("cross_flow", "cross-flow", kinds.NUMBER,
             "Velocity of one plane of paths over that of the other; no unit", "monitor"),
    Quantity("path_deviation_pct", "largest path deviation", kinds.PERCENT,
             "A path's sound speed against the median", "monitor"),
    Quantity("path_gain_change_db", "largest gain change", kinds.DECIBELS,
             "From the baseline, against the other paths", "monitor"),
    Quantity("path_ratio_change_pct", "change of profile", kinds.PERCENT),
)
# fmt: on

QUANTITIES = {quantity.key: quantity for quantity in _ENTRIES}
PUBLISHED = tuple(quantity for quantity in _ENTRIES if quantity.origin)
AVERAGED = tuple(quantity for quantity in _ENTRIES if quantity.weighting)
# Those that outputs give a place of their own.
PRESSURE, TEMPERATURE = QUANTITIES["pressure_pa"], QUANTITIES["temperature_k"]
CALORIFIC_VALUE, U95 = QUANTITIES["calorific_value_mj_m3"], QUANTITIES["calorific_value_u95_pct"]
ENERGY_RATE, HYDRATE_MARGIN = QUANTITIES["energy_rate_mw"], QUANTITIES["hydrate_margin_k"]
CO2, FLOWMETER_U95 = QUANTITIES["emitted_co2_kg_m3"], QUANTITIES["flowmeter_u95_pct"]
ENERGY_U95 = QUANTITIES["energy_u95_pct"]
LINE_FLOW, BASE_FLOW = QUANTITIES["line_flow_m3_h"], QUANTITIES["base_flow_m3_h"]
COMPARED = tuple(quantity for quantity in AVERAGED if quantity.key.startswith("check_"))
# A station has the sums of its runs' rates, and the means of what describes their gas.
RATES = tuple(
    q
    for q in PUBLISHED
    if q.kind in (kinds.LINE_FLOW, kinds.BASE_FLOW, kinds.MASS_FLOW, kinds.POWER)
)
OF_THE_GAS = tuple(q for q in PUBLISHED if q.origin != "monitor" and q not in (*RATES, ENERGY_U95))

ENERGY = Amount(
    "energy_mj", "energy", kinds.ENERGY, "Gross", count="energy_uj", counts_per_si=UJ_PER_J
)
BASE_VOLUME = Amount(
    "base_volume_m3", "base volume", kinds.VOLUME, "At base conditions", count="base_volume_ul"
)
MASS = Amount("mass_kg", "mass", kinds.MASS, count="mass_ug")
AMOUNTS = (
    ENERGY,
    BASE_VOLUME,
    Amount(
        "line_volume_m3", "line volume", kinds.VOLUME, "At line conditions", count="line_volume_ul"
    ),
    MASS,
)


MONITORED = [q.key for q in _ENTRIES if q.origin == "monitor"]
_READ = [q.key for q in _ENTRIES if q.origin == "input"]
_ESTIMATED = [q.key for q in _ENTRIES if q.origin == "estimate"]
_estimated = attrgetter(*(key if key == "z" else f"gas.{key}" for key in _ESTIMATED))
_WORKED_OUT = [(q.key, q.origin) for q in _ENTRIES if callable(q.origin)]


def with_figures(sample: Sample, found: dict[str, float]) -> Sample:
    """Adds every other published value that is known to those which the monitors have `found`."""
    values = sample.inputs.values
    for key in _READ:
        if key in values:
            found[key] = values[key]
    if sample.gas:
        found.update(zip(_ESTIMATED, _estimated(sample), strict=True))
        if sample.z is None:
            del found["z"]
    for key, work_out in _WORKED_OUT:
        if (value := work_out(sample)) is not None:
            found[key] = value
    return replace(sample, figures=found)


def plausible(key: str, settings: RunSettings) -> tuple[float, float]:
    """Gives the limits of a run's reading, by its key among the run's values."""
    limits, max_m3_s = settings.plausible, settings.max_flow_m3_h / 3600
    configured = {
        "pressure_pa": limits.pressure,
        "temperature_k": limits.temperature,
        "density_kg_m3": limits.density,
        "sound_speed_m_s": limits.sound_speed,
        "flow_m3_s": (-max_m3_s, max_m3_s),
    }
    quantity = QUANTITIES.get(key.replace("cell.", "meter_")) or QUANTITIES[key.rpartition(".")[2]]
    return configured.get(key) or quantity.plausible or (-math.inf, math.inf)
