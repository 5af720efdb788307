"""What a valid configuration may still get wrong, judged without touching a device."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

from meterd.daemon.config.file import Config
from meterd.daemon.config.planner import plan_site
from meterd.field.device_settings import DeviceSettings
from meterd.field.modbus.settings import BusSettings
from meterd.field.reader import Reader
from meterd.gas.composition import to_fractions
from meterd.gas.units import ATMOSPHERE_PA
from meterd.inference.instruments import Instruments
from meterd.simulator.scenario import EXAMPLE_GAS

_TURNAROUND_S = 0.02  # assumed for each request: the device's delay, and the adapter's
_CRC_BYTES = 2  # Modbus over Serial Line 1.02, section 2.5.1


class Remark(NamedTuple):
    level: Literal["note", "warning", "problem", "error"]  # only an error fails the check
    key: str
    text: str


def review(config: Config) -> Iterator[Remark]:
    on_bus: dict[str, list[DeviceSettings]] = {name: [] for name in config.buses}
    for name, device in config.devices.items():
        on_bus[device.bus].append(device)
        yield from _timeout(f"devices.{name}", device.timeout_s, config.site.cycle_s)
    for name, bus in config.buses.items():
        key = f"buses.{name}"
        if bus.scheme == "fake" or not on_bus[name]:
            continue
        if any(device.timeout_s is None for device in on_bus[name]):
            yield from _timeout(key, bus.timeout_s, config.site.cycle_s)
        if re.fullmatch(r"/dev/tty(USB|ACM)\d+", bus.target):
            yield Remark(
                "warning",
                f"{key}.url",
                f"{bus.target} can become another port's name after a replug or a reboot; "
                "use the adapter's path in /dev/serial/by-id/",
            )
        if bus.has_baud or bus.pause_s:
            yield _fit(config, key, bus, on_bus[name])
    yield from _uncertain_cells(config)


def _uncertain_cells(config: Config) -> Iterator[Remark]:
    for name, run in config.runs.items():
        if not run.cell or "hot_thermal_conductivity_w_m_k" in config.devices[run.cell].quantities:
            continue
        if (u95_pct := _one_conductivity_u95_pct(run.models, run.instruments)) > run.max_u95_pct:
            text = (
                f"{run.cell} gives one conductivity, so U95 is about {u95_pct:.2f} % on a typical "
                f"gas, and with a limit of {run.max_u95_pct:g} % the run will be disturbed. A "
                "calibration seldom narrows it enough: raise the limit, or use a cell with two"
            )
            yield Remark("warning", f"runs.{name}.max_u95_pct", text)


@cache
def _one_conductivity_u95_pct(models: str, instruments: Instruments) -> float:
    """The U95 of an uncalibrated cell at 20 °C, on the simulator's default gas."""
    from meterd.inference.conductivity import ConductivityAnalyser, cell_readings  # loads CoolProp

    analyser = ConductivityAnalyser(models, instruments=instruments)
    *readings, _hot, _z = cell_readings(to_fractions(EXAMPLE_GAS), 293.15, ATMOSPHERE_PA)
    return float(analyser.estimate(*readings).calorific_value_u95_pct)


def _timeout(key: str, timeout_s: float | None, cycle_s: float) -> Iterator[Remark]:
    if timeout_s and timeout_s >= cycle_s:
        yield Remark(
            "warning",
            f"{key}.timeout_s",
            f"{timeout_s:g} s is not below the cycle of {cycle_s:g} s, "
            "so each missed reply costs the other devices on the bus a cycle",
        )


def _least_s(bus: BusSettings, reader: Reader) -> float:
    """The time for a device's frames and the silences between them, if it answers at once."""
    if not bus.has_baud:
        return bus.pause_s * len(reader.requests)
    size = sum(len(r.message) + r.reply_size + 2 * _CRC_BYTES for r in reader.requests)
    gap_s = bus.frame_gap_s
    silence_s = gap_s + max(gap_s, bus.pause_s)
    return size * bus.character_s + silence_s * len(reader.requests)


def _fit(config: Config, key: str, bus: BusSettings, devices: list[DeviceSettings]) -> Remark:
    readers = [Reader(device) for device in devices]
    each_s = [_least_s(bus, reader) for reader in readers]
    count = sum(len(reader.requests) for reader in readers)
    least_s, cycle_s = sum(each_s), config.site.cycle_s
    likely_s = least_s + count * _TURNAROUND_S
    requests = f"{count} requests" if count > 1 else f"{count} request"
    speed = f" at {bus.baud} baud" if bus.has_baud else ""
    sums = (
        f"{requests}{speed}: "
        f"{1e3 * least_s:.0f} ms of frames, gaps and pauses, or {1e3 * likely_s:.0f} ms with "
        f"{1e3 * _TURNAROUND_S:.0f} ms allowed for each turnaround"
    )
    if likely_s <= cycle_s:
        return Remark("note", key, f"fits the cycle of {cycle_s:g} s. {sums}")
    advice = "Raise the baud rate or site.cycle_s, shorten pause_s, merge reads or split the bus"
    if least_s <= cycle_s:
        return Remark("warning", key, f"may not fit the cycle of {cycle_s:g} s. {sums}. {advice}")
    verdict = f"cannot fit the cycle of {cycle_s:g} s"
    # The device that is being read has waited at least for all the others.
    no_runs = config.model_copy(update={"runs": {}, "stations": {}})  # as planning them is slow
    if least_s - max(each_s) > (max_age_s := plan_site(no_runs, "").max_age_s):
        stale = f"some reading would always be stale, at over {max_age_s:g} s old"
        return Remark("error", key, f"{verdict}, and {stale}. {sums}. {advice}")
    return Remark("problem", key, f"{verdict}, so readings would be reused. {sums}. {advice}")
