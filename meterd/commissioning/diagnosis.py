"""Reads a whole run once, and finds the mistake if its readings are not a natural gas's."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from meterd.commissioning import corrections
from meterd.commissioning.corrections import Correction
from meterd.commissioning.trial import Polls, Trial
from meterd.daemon.config.file import Config
from meterd.field.device import failed_poll
from meterd.field.device_settings import DeviceSettings
from meterd.field.modbus.bus import Bus
from meterd.field.modbus.request import NO_REPLY, ReadError
from meterd.field.reader import Reader
from meterd.gas.units import ATMOSPHERE_PA, split_gauge
from meterd.metering.inputs.readings import Poll
from meterd.metering.plan import Input
from meterd.metering.state import RunState

# Mole fractions of methane.
_ORDINARY = 0.85
_FAR_BETTER = 0.05
_COLDEST_ORDINARY_K = 270.0  # or any heavy gas at 15 °C would pass for a light one at 15 °F


class Doubt(NamedTuple):
    """The readings pass, but those of a more ordinary gas would be one correction away."""

    correction: Correction
    methane: float
    corrected_methane: float


class Diagnosis(NamedTuple):
    polls: Polls
    outcome: RunState
    faults: Mapping[str, str]
    cures: list[Correction]  # each would clear every fault
    leads: list[Correction]  # failing those: each would clear the faults of its own device
    doubt: Doubt | None

    @property
    def plausible(self) -> bool:
        return not self.faults and not self.doubt


def poll_once(device: DeviceSettings, bus: Bus) -> tuple[Poll, Mapping[str, int]]:
    """With the device's status words."""
    reader = Reader(device)
    try:
        return Poll(0.0, *reader.read(bus), reader.analysis), reader.words
    except ReadError as error:
        return failed_poll(device.quantities, device.gives_analysis, 0.0, str(error)), {}


def diagnose(config: Config, trial: Trial, buses: Mapping[str, Bus]) -> Diagnosis:
    devices = {name: config.devices[name] for name in trial.devices}
    polls = {key: poll_once(device, buses[device.bus])[0] for key, device in devices.items()}
    outcome, faults = trial.outcome(polls), trial.faults(polls)
    if not faults:
        return Diagnosis(polls, outcome, faults, [], [], _doubt(config, trial, polls))
    tried = [
        (correction, trial.faults(correction.applied(polls)))
        for correction in _candidates(config, trial, polls, buses)
    ]
    cures = [correction for correction, left in tried if not left]
    leads = [
        correction
        for correction, left in tried
        if not cures
        and (own := {i.name for i in trial.run.inputs if i.device == correction.device})
        and own & faults.keys()
        and not own & left.keys()
        and correction.kind != "gauge"
    ]
    return Diagnosis(polls, outcome, faults, cures, leads, None)


def _candidates(
    config: Config, trial: Trial, polls: Polls, buses: Mapping[str, Bus]
) -> Iterator[Correction]:
    for input in trial.run.inputs:
        value = polls[input.device].values.get(input.quantity)
        if value is None:
            continue
        units = _other_units(config, input, value)
        yield from units
        if input.quantity == "pressure_pa":
            yield _other_zero(config, input, value)
            for wrong in units:  # as when barg is taken for kPa
                both = _other_zero(config, input, wrong.values[input.quantity])
                yield both._replace(cause=f"{wrong.cause}; and {both.cause}")
    for name, poll in polls.items():
        device = config.devices[name]
        if device.channels and NO_REPLY not in poll.problems.values():
            yield from corrections.of_layout(name, device, buses[device.bus])


def _doubt(config: Config, trial: Trial, polls: Polls) -> Doubt | None:
    """Two mistakes can read as a real gas that is short of methane.

    They are gauge pressure taken for absolute, from about 4 MPa, and °F taken for °C.
    """
    suspects: list[Correction] = []
    for input in trial.run.inputs:
        value = polls[input.device].values[input.quantity]
        if input.quantity == "temperature_k":
            others = _other_units(config, input, value)
            suspects += (c for c in others if c.values["temperature_k"] >= _COLDEST_ORDINARY_K)
        elif input.quantity == "pressure_pa" and not _is_gauge(config.devices[input.device], input):
            suspects.append(_other_zero(config, input, value))
    now = trial.methane(polls)
    for correction in suspects:
        then = trial.methane(corrected := correction.applied(polls))
        if now < _ORDINARY <= then and then - now >= _FAR_BETTER and not trial.faults(corrected):
            return Doubt(correction, now, then)
    return None


def _other_units(config: Config, input: Input, value: float) -> list[Correction]:
    device = config.devices[input.device]
    zero = _atmosphere_pa(config, device) if _is_gauge(device, input) else 0.0
    return list(corrections.of_units(input.device, device.channels[input.quantity], value, zero))


def _other_zero(config: Config, input: Input, pressure_pa: float) -> Correction:
    device = config.devices[input.device]
    atmosphere_pa, gauge = _atmosphere_pa(config, device), _is_gauge(device, input)
    return corrections.of_atmosphere(input.device, pressure_pa, atmosphere_pa, gauge)


def _is_gauge(device: DeviceSettings, input: Input) -> bool:
    return split_gauge(device.channels[input.quantity].register.unit)[1]


def _atmosphere_pa(config: Config, device: DeviceSettings) -> float:
    return device.atmospheric_pressure or config.site.atmospheric_pressure or ATMOSPHERE_PA
