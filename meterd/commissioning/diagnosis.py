"""Reads a whole run once, and finds the mistake if its readings are not a natural gas's."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from meterd.commissioning.corrections import Correction, Suspect, of_layout
from meterd.commissioning.trial import CALORIFIC_VALUE, Polls, Trial
from meterd.daemon.config.file import Config
from meterd.field.device import failed_poll
from meterd.field.device_settings import DeviceSettings
from meterd.field.modbus.bus import Bus
from meterd.field.modbus.request import NO_REPLY, ReadError
from meterd.field.reader import MOST_BUSY_S, Reader
from meterd.metering.inputs.readings import Poll
from meterd.metering.state import RunState


class Diagnosis(NamedTuple):
    polls: Polls
    outcome: RunState
    faults: Mapping[str, str]
    cures: list[Correction]  # each would clear every fault
    leads: list[Correction]  # failing those: each would clear the faults of its own device
    doubt: str | None  # a cause that would make the gas far more ordinary
    counter_fault: str | None = None  # no correction of the readings bears on it

    @property
    def plausible(self) -> bool:
        return not (self.faults or self.doubt or self.counter_fault)


def poll_once(device: DeviceSettings, bus: Bus) -> tuple[Poll, Mapping[str, int]]:
    """Reads a device, and gives its status words too."""
    reader = Reader(device)
    try:
        return Poll(0.0, *reader.read(bus, busy_s=MOST_BUSY_S), reader.analysis), reader.words
    except ReadError as error:
        return failed_poll(device.quantities, device.gives_analysis, 0.0, str(error)), {}


def diagnose(config: Config, trial: Trial, buses: Mapping[str, Bus]) -> Diagnosis:
    devices = {name: config.devices[name] for name in trial.devices}
    polls = {key: poll_once(device, buses[device.bus])[0] for key, device in devices.items()}
    outcome, faults = trial.outcome(polls), trial.faults(polls)
    inputs_are_sound = faults.keys() <= {"gas", CALORIFIC_VALUE}
    doubt = _suspected_cause(config, trial, polls) if inputs_are_sound else None
    if not faults:
        return Diagnosis(polls, outcome, faults, [], [], doubt)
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
    return Diagnosis(polls, outcome, faults, cures, leads, doubt)


def _candidates(
    config: Config, trial: Trial, polls: Polls, buses: Mapping[str, Bus]
) -> Iterator[Correction]:
    for input in trial.run.inputs:
        value = polls[input.device].values.get(input.quantity)
        if value is None:
            continue
        suspect = Suspect(config, input)
        units = list(suspect.other_units(value))
        yield from units
        if input.quantity == "pressure_pa":
            yield suspect.other_zero(value)
            for wrong in units:  # as when barg is taken for kPa
                both = suspect.other_zero(wrong.values[input.quantity])
                yield both._replace(cause=f"{wrong.cause}; and {both.cause}")
    for name, poll in polls.items():
        device = config.devices[name]
        if device.channels and NO_REPLY not in poll.problems.values():
            yield from of_layout(name, device, buses[device.bus])


def _suspected_cause(config: Config, trial: Trial, polls: Polls) -> str | None:
    """Words the mistake that the gas suggests, with the name of the device at fault."""
    inputs = {input.name: input for input in trial.run.inputs}
    mistake = trial.mistake(polls, gauge=Suspect(config, inputs["pressure"]).is_gauge)
    if mistake and mistake.input in inputs:
        return Suspect(config, inputs[mistake.input]).cause_of(mistake)
    return mistake.cause if mistake else None
