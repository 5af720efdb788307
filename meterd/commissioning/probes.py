"""The four kinds of probe. Each prints what it finds, and returns whether all was well."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from meterd.commissioning import barometers, capture
from meterd.commissioning.counters import Verdict, compare_counters
from meterd.commissioning.diagnosis import diagnose, poll_once
from meterd.commissioning.line import Line
from meterd.commissioning.text import diagnosis_text, paths_text, readings_text
from meterd.commissioning.trial import Trial
from meterd.commissioning.words import read_around, words_text
from meterd.daemon.config.file import Config
from meterd.daemon.control import is_running
from meterd.errors import MeterdError, chosen
from meterd.field.capacity import reserve_files
from meterd.field.device_settings import DeviceSettings
from meterd.field.modbus.bus import Bus
from meterd.field.modbus.request import NO_REPLY, ReadError, RefusedError, Request
from meterd.field.modbus.settings import BusSettings
from meterd.field.path_reader import PathReader
from meterd.gas.units import ATMOSPHERE_PA
from meterd.metering.inputs.readings import PathReadings
from meterd.metering.settings.paths import PathSettings


def probe_words(line: Line, request: Request, quantity: str | None) -> bool:
    try:
        replies = read_around(line, request)
    except ReadError as error:
        print(f"Unit {request.unit}: {error}. {line.silence_advice}")
        return False
    print(f"Unit {request.unit}, function {request.function}, addresses as on the wire\n")
    print(words_text(replies, quantity))
    return any(
        isinstance(reply, bytes) and asked.address == request.address
        for asked, reply in replies.items()
    )


def probe_device(line: Line, device: DeviceSettings, watch_s: float, record: Path | None) -> bool:
    name, recorder = f"unit {device.unit}", capture.Recorder(line)
    poll, status_words = poll_once(device, recorder)
    print(readings_text({name: poll}))
    for word_name, word in status_words.items():
        print(f"Status word {word_name}: 0x{word:04X}")
    if not line.round_trips_s:
        print(f"\n{line.silence_advice}{' Nothing was recorded.' if record else ''}")
        return False
    paths, text = _read_paths(name, device, recorder, PathSettings())
    if text:
        print(f"\n{text}")
    if record:
        capture.save(capture.capture_of(device, recorder, poll, paths, status_words), record)
        print(f"\nRecorded in {record}. Add what the display shows to its note.")
    counter = compare_counters({name: (device, line)}, watch_s).get(name)
    if counter:
        print(f"\n{'Counter' if counter.sound else 'Not plausible'}: {counter.text}")
    return not poll.faults and (not counter or counter.sound)


def _read_paths(
    name: str, device: DeviceSettings, bus: Bus, limits: PathSettings
) -> tuple[PathReadings | str | None, str]:
    """Paths do not fail a probe: the daemon judges their means, as one reading is noisy."""
    if (paths := device.map.paths) is None:
        return None, ""
    read = PathReader(name, device, paths).read_all(bus)
    return read, paths_text(name, read, paths.layout.groups, limits.max_deviation_pct)


def probe_units(line: Line, request: Request, units: range) -> bool:
    print(f"Asking units {units[0]} to {units[-1]} for address {request.address}", flush=True)
    for unit in units:
        try:
            said = f"answers {line.read(replace(request, unit=unit)).hex(' ', 2).upper()}"
        except RefusedError as refusal:  # which shows a device too
            said = f"answers with {refusal}"
        except ReadError as error:
            if (said := str(error)).startswith(NO_REPLY):
                continue
        print(f"  unit {unit}: {said}", flush=True)
    if not line.round_trips_s:
        print(f"No device answered. {line.silence_advice}")
    return bool(line.round_trips_s)


def probe_runs(
    config: Config,
    only: str | None,
    open_bus: Callable[[BusSettings], Bus],
    watch_s: float,
    expected_j_m3: float | None,
) -> bool:
    trials = [Trial(config, name, expected_j_m3) for name in chosen("run", only, config.runs)]
    runs = [trial.run for trial in trials]
    air = barometers.named(config, runs)
    devices = [*air, *(name for trial in trials for name in trial.devices)]
    used = {config.devices[name].bus for name in devices}
    # Nothing locks a converter, and the daemon could take a reply to the probe for its own.
    shared = sorted(name for name in used if config.buses[name].scheme == "rtu+tcp")
    if shared and is_running(config.site.state_dir):
        raise MeterdError(
            f"the meterd daemon is polling bus {shared[0]}, and an RTU bus has one master: "
            "stop the daemon first, or see its readings with meterd status"
        )
    reserve_files(config.buses[name] for name in used)
    plausible = True
    with ExitStack() as stack:
        lines = {
            name: stack.enter_context(closing(Line(open_bus(bus), bus.scheme)))
            for name, bus in sorted(config.buses.items())
            if name in used
        }
        if air:
            air_pa, plausible = _probe_barometers(config, air, lines)
            config = barometers.fixed_at(config, air_pa, runs)
            trials = [Trial(config, name, expected_j_m3) for name in config.runs]
        meters = {name: config.devices[name] for name in (config.runs[r.name].flow for r in runs)}
        counters = compare_counters({n: (d, lines[d.bus]) for n, d in meters.items()}, watch_s)
        for trial in trials:
            flow = config.runs[trial.run.name].flow
            plausible &= _probe_run(config, trial, lines, flow, counters.get(flow))
        for name, line in lines.items():
            print(f"Bus {name}: {line.summary()}")
    return plausible


def _probe_run(
    config: Config, trial: Trial, lines: Mapping[str, Line], flow: str, counter: Verdict | None
) -> bool:
    """Judges one run, given what was found of the counter in its flowmeter."""
    found = diagnose(config, trial, lines)
    if counter and not counter.sound:
        found = found._replace(counter_fault=f"{flow}: {counter.text}")
    print(diagnosis_text(trial.run, found), end="\n\n", flush=True)
    if counter and counter.sound:
        print(f"Counter of {flow}: {counter.text}\n")
    if (meter := trial.run.paths) and found.polls[meter.device].values:
        device = config.devices[meter.device]
        _, text = _read_paths(meter.device, device, lines[device.bus], trial.run.settings.paths)
        print(text, end="\n\n")
    return found.plausible


def _probe_barometers(
    config: Config, names: list[str], lines: Mapping[str, Line]
) -> tuple[dict[str, float], bool]:
    """Gives the air pressure to use for each barometer, and whether all were believed."""
    devices = {name: config.devices[name] for name in names}
    polls = {name: poll_once(device, lines[device.bus])[0] for name, device in devices.items()}
    faults = barometers.faults(polls)
    print(f"Air pressure\n\n{readings_text(polls)}\n")
    for name, why in faults.items():
        print(f"Not plausible:\n  barometer {name}: {why}. 101.325 kPa is assumed below.\n")
    read = {name: poll.values["pressure_pa"] for name, poll in polls.items() if name not in faults}
    return read | dict.fromkeys(faults, ATMOSPHERE_PA), not faults
