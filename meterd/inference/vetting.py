"""Whether to believe an analysis, by the readings at its sampling and by the site's others."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.gas.composition import INDEX, to_fractions
from meterd.gas.iso6976 import properties
from meterd.inference.analyses import Analysis, InstrumentChange
from meterd.inference.drift import Equations, Errors
from meterd.inference.estimate import TIME
from meterd.inference.model_source import ModelSource
from meterd.inference.sensors import Sensors
from meterd.inference.site_model import SiteModel, equations

# In standard deviations. By chance, fewer than one analysis in 800 is past the first.
_CONTRADICTS, _EXPLAINS = 4.0, 3.0
_UNPROVEN = 3.0  # times its stated uncertainty, for any one instrument before the first analysis
_LARGEST_STEP = 0.05  # that is put down to an instrument which is known to have gone wrong
# With no history the gas may just be a rare one, and the density meter off by this much.
_REFUSED_U95S, _FIRST_REFUSED_U95S, _FIRST_DENSITY = 2.0, 2.5, 0.003
# The equation's own error is taken as new once the mole fractions have moved this much in all.
_NEW_GAS = 0.05

_NITROGEN, _OXYGEN = INDEX["nitrogen"], INDEX["oxygen"]
_AIR = to_fractions({"nitrogen": 0.781, "oxygen": 0.2095, "argon": 0.0095})
_LEAST_OXYGEN = 0.0005
_NEW_OXYGEN = 4.0  # the chi-squared by which readings must favour oxygen that a site has not had
_MATCHING = 0.6  # of the nitrogen that air would bring with that oxygen
_HIDDEN_AIR = np.linspace(0.002, 0.05, 49)  # the shares that are tried
_CHECK_SAMPLE = "check that it is of this run's gas, at the time given"
_INSTRUMENTS = {
    "temperature_k": "thermometer",
    "pressure_pa": "pressure transmitter",
    "density_kg_m3": "density meter",
    "sound_speed_m_s": "sound speed meter",
    "carbon_dioxide": "CO2 sensor",
    "thermal_conductivity_w_m_k": "conductivity sensor",
    "hot_thermal_conductivity_w_m_k": "hot conductivity sensor",
}


class Verdict(NamedTuple):
    """Each text gives a reason and its likely cause. One objection is enough to refuse."""

    objections: list[str]
    warnings: list[str]
    air: bool = False  # air in the sample would explain an objection


def vet(
    source: ModelSource,
    analysis: Analysis,
    analyses: Sequence[Analysis],
    changes: Sequence[InstrumentChange] = (),
    site: SiteModel | None = None,
) -> Verdict:
    """Judges an analysis beside the site's other `analyses`, of which there may be none.

    `site` is what they teach, if that is known already.
    Raises `InputError` if nothing could be learned from it, as when a reading is missing.
    """
    sensors = source.sensors
    stated = [math.hypot(sensor.stated, sensor.of_theory) for sensor in sensors.each]
    unproven = Errors(np.zeros(len(stated)), np.diag(np.square(stated)))
    stepped = _stepped(changes, analysis.time_s)
    try:
        sample = _Sample(sensors, analysis, unproven).forgiving(stepped)
    except InputError:
        # This check names the reading at fault.
        source.calibration(to_fractions(analysis.composition), source.readings_of(analysis))
        raise
    impossible = _absolute_objection(source, sample)

    site = site or (source.learn(analyses, changes) if analyses else None)
    if site:
        errors = Errors(*(part[0] for part in site.drift.at(np.array([analysis.time_s]))))
        unsettled = [
            name
            for name, since_s in stepped.items()
            if not any(since_s <= other.time_s <= analysis.time_s for other in analyses)
        ]
        errors = _Sample(sensors, analysis, errors).widened(_of_new_gas(sample, analyses))
        sample = _Sample(sensors, analysis, errors).forgiving(unsettled)

    air = _air(sample, analyses)
    if impossible:
        cause = "" if air.objections else _hidden_air(sample)
        return Verdict([*air.objections, f"{impossible}.{cause}"], [], air.air or bool(cause))
    warnings: list[str] = []
    # Each check would only repeat an objection of the one before.
    for found in air, _contradiction(sample, site), _calorific_value(source, sample, site):
        if found.objections:
            return found._replace(warnings=warnings)
        warnings += found.warnings
    return Verdict([], warnings)


class _Sample:
    """An analysis, with what was known of the instruments' errors when it was sampled."""

    def __init__(self, sensors: Sensors, analysis: Analysis, errors: Errors) -> None:
        self.sensors, self.analysis, self.errors = sensors, analysis, errors
        self.fractions = to_fractions(analysis.composition)
        (self.said,) = self._equations(self.fractions[None])
        self.surprise = errors.surprise(self.said)

    def surprises(self, gases: Floats) -> list[float]:
        """Gives the surprise that other gases would have been, a row each."""
        return [self.errors.surprise(said) for said in self._equations(gases)]

    def widened(self, deviations: dict[str, float]) -> Errors:
        """Gives the errors if some readings may be off by so much more."""
        added = [deviations.get(sensor.reading, 0.0) ** 2 for sensor in self.sensors.each]
        return Errors(self.errors.mean, self.errors.covariance + np.diag(added))

    def forgiving(self, names: Collection[str], most: float = _LARGEST_STEP) -> "_Sample":
        """Moves some readings, by no more than `most`, to where they fit best."""
        if not names:
            return self
        free = self.widened(dict.fromkeys(names, _LARGEST_STEP))
        steps = (free.given(self.said).mean - free.mean).clip(-most, most)
        read = {
            sensor.reading: self.analysis.reading(sensor.reading) for sensor in self.sensors.each
        }
        moved = self.sensors.corrected({k: np.array([v]) for k, v in read.items()}, steps[None])
        given = {name: float(moved[name][0]) for name in names if math.isfinite(read[name])}
        return _Sample(self.sensors, replace(self.analysis, **given), self.errors)

    def _equations(self, gases: Floats) -> list[Equations]:
        return equations(self.sensors, [self.analysis] * len(gases), gases)


def _stepped(changes: Sequence[InstrumentChange], time_s: float) -> dict[str, float]:
    """Gives the readings whose instrument, still there at a time, had gone wrong, and when."""
    earlier = sorted((c for c in changes if c.time_s <= time_s), key=lambda c: c.time_s)
    latest = {change.reading: change for change in earlier}
    return {name: change.time_s for name, change in latest.items() if change.stepped}


def _of_new_gas(sample: _Sample, analyses: Sequence[Analysis]) -> dict[str, float]:
    """Gives how far each expected reading may be off for a gas that the site has not had."""
    had = np.array([to_fractions(one.composition) for one in analyses])
    novelty = min(np.abs(had - sample.fractions).sum(axis=1).min() / _NEW_GAS, 2)
    return {sensor.reading: novelty * sensor.of_theory for sensor in sample.sensors.each}


def _absolute_objection(source: ModelSource, sample: _Sample) -> str | None:
    try:
        source.calibration(sample.fractions, source.readings_of(sample.analysis))
    except InputError as error:
        return f"The analysis does not fit the readings: {str(error).rstrip('.')}"
    return None


def _air(sample: _Sample, analyses: Sequence[Analysis]) -> Verdict:
    """Looks for more oxygen than the site has had, with the nitrogen that air would bring."""
    gas = sample.fractions
    oxygen, nitrogen = (
        [float(np.asarray(one.composition.get(name, 0.0))) for one in analyses] or [0.0]
        for name in ("oxygen", "nitrogen")
    )
    share = (gas[_OXYGEN] - np.median(oxygen)) / _AIR[_OXYGEN]
    if gas[_OXYGEN] - max(oxygen) < _LEAST_OXYGEN * (1 - 1e-3):  # less what normalising takes
        return Verdict([], [])
    if gas[_NITROGEN] - min(nitrogen) < _MATCHING * share * _AIR[_NITROGEN]:
        return Verdict([], [])
    shown = (
        f"The analysis has {100 * gas[_OXYGEN]:.2f} mol % of oxygen with nitrogen to match, as "
        f"{100 * share:.1f} % of air would give"
    )
    # Air in the line is in the readings too, and air in the bottle is not.
    (airless,) = sample.surprises(_without(gas, share * _AIR[None]))
    if airless**2 - sample.surprise**2 > (_NEW_OXYGEN if analyses else 0):
        return Verdict([], [f"{shown}. The readings suggest that the line's gas holds it too."])
    cause = "The likely cause is air in the sample bottle: sample again."
    return Verdict([f"{shown}. {cause}"], [], air=True)


def _hidden_air(sample: _Sample) -> str:
    """Words a further cause, if less nitrogen would fit. Many laboratories count oxygen in it."""
    shares = _HIDDEN_AIR[sample.fractions[_NITROGEN] >= _HIDDEN_AIR]
    if not len(shares):
        return ""
    nitrogen = to_fractions({"nitrogen": 1.0})
    surprises = sample.surprises(_without(sample.fractions, shares[:, None] * nitrogen))
    if not min(surprises) < min(_EXPLAINS, sample.surprise - 1):
        return ""
    return (
        f" About {100 * shares[np.argmin(surprises)]:.1f} % of air in the sample bottle, reported "
        "as nitrogen, would also explain it."
    )


def _without(gas: Floats, parts: Floats) -> Floats:
    rest: Floats = np.maximum(gas - parts, 0)
    rest /= rest.sum(axis=-1, keepdims=True)
    return rest


def _contradiction(sample: _Sample, site: SiteModel | None) -> Verdict:
    if sample.surprise <= _CONTRADICTS:
        return Verdict([], [])
    basis = "what the other analyses show" if site else "the instruments' stated uncertainties"
    hidden = _hidden_air(sample)
    text = (
        f"The analysis is {sample.surprise:.1f} standard deviations from the readings, going by "
        f"{basis}. {_likely_cause(sample)}.{hidden}"
    )
    one_off = (sample.widened({s.reading: _UNPROVEN * s.stated}) for s in sample.sensors.each)
    excused = not site and any(errors.surprise(sample.said) <= _CONTRADICTS for errors in one_off)
    return Verdict([], [text]) if excused else Verdict([text], [], bool(hidden))


def _likely_cause(sample: _Sample) -> str:
    suspects = {}
    for index, sensor in enumerate(sample.sensors.each):
        faulty = sample.widened({sensor.reading: sensor.fault})
        if faulty.surprise(sample.said) < _EXPLAINS:
            step = 100 * (faulty.given(sample.said).mean - faulty.mean)[index]
            size = f"{step:+.2f} {'mol %' if sensor.is_fraction else '%'}"
            if sensor.reading == "temperature_k":
                kelvin = step / 100 * sample.analysis.temperature_k
                size = f"{kelvin:+.1f} K ({1.8 * kelvin:+.1f} °F)"
            suspects[sensor.reading] = f"{size} in the {_INSTRUMENTS[sensor.reading]}"
    change = f"an error of {' or '.join(suspects.values())}"
    if not suspects:
        return f"It looks like another gas: {_CHECK_SAMPLE}"
    if "temperature_k" in suspects:  # a colder gas reads just as a heavier one does
        return f"It looks like another gas, or else {change}: {_CHECK_SAMPLE}"
    return f"The likely cause is {change}, unless the analysis is of another gas"


def _calorific_value(source: ModelSource, sample: _Sample, site: SiteModel | None) -> Verdict:
    """Compares calorific values, as gases that read alike may still differ in heat."""
    tried = [sample]
    if not site and sample.analysis.density_kg_m3:
        tried.append(sample.forgiving(["density_kg_m3"], _FIRST_DENSITY))
    rows = [{**source.readings_of(one.analysis), TIME: one.analysis.time_s} for one in tried]
    named = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    found = source.estimate_named(named, [site] if site else [])
    estimated = found.calorific_value_mj_m3
    reported = properties(sample.fractions, source.reference).calorific_value_mj_m3
    apart_pct = 100 * (reported / estimated - 1)
    u95_pct = np.hypot(found.calorific_value_u95_pct, sample.analysis.u95_pct)
    u95s = np.abs(apart_pct) / u95_pct
    if not u95s[0] > 1:
        return Verdict([], [])
    text = (
        f"The analysis's calorific value is {apart_pct[0]:+.2f} % from that estimated for its "
        f"readings, with a U95 of {u95_pct[0]:.2f} %. "
        f"Unless the {'supply has changed' if site else 'gas is unusual or an instrument is off'}, "
        f"the likely cause is another station's report: {_CHECK_SAMPLE}."
    )
    refused = u95s.min() > (_REFUSED_U95S if site else _FIRST_REFUSED_U95S) and found.in_range[0]
    return Verdict([text], []) if refused else Verdict([], [text])
