"""What the field hands to metering."""

from collections.abc import Mapping
from functools import cached_property
from typing import Literal

from msgspec import Struct

ReadingKey = Literal[
    "pressure_pa",  # absolute, but gauge in the poll of a device that relies on a barometer
    "temperature_k",
    "flow_m3_s",  # at line conditions; negative in reverse
    "sound_speed_m_s",
    "density_kg_m3",
    "period_s",  # of a vibrating density meter
    "meter_temperature_k",  # inside a density meter or a sensor cell
    "meter_pressure_pa",
    "thermal_conductivity_w_m_k",
    "hot_thermal_conductivity_w_m_k",  # at 70 °C
    "dew_point_k",  # of water
    "water",  # mole fractions
    "carbon_dioxide",
    "forward_volume_m3",  # a flowmeter's own counters, at line conditions
    "reverse_volume_m3",
]


NO_NEW_RESULT = "no new result"
"""The analyser shows another stream, or calibration gas. No fault: its last result may stand."""


class ChromatographResult(Struct, frozen=True, dict=True):
    """The result that a chromatograph shows. Its sum and its age are not yet checked."""

    fractions: tuple[float, ...]  # mole fractions over `COMPONENTS`, not normalised
    number: int | None  # the analyser's count of results, if it has one

    @cached_property
    def normalised(self) -> list[float]:
        total = sum(self.fractions)
        return [share / total for share in self.fractions]


class PathReadings(Struct, frozen=True):
    """What an ultrasonic meter's paths show, in their order. NaN is for no reading."""

    boot_s: float
    velocities_m_s: tuple[float, ...]
    sound_speeds_m_s: tuple[float, ...]
    gains_db: tuple[float, ...] = ()  # by path, and within that by transducer
    mean_sound_speed_m_s: float | None = None  # the meter's own, at that time


class Poll(Struct, frozen=True):
    """The outcome of asking one device once. Each of its quantities is in one of the mappings."""

    boot_s: float
    values: Mapping[ReadingKey, float]  # finite, in SI
    problems: Mapping[ReadingKey, str]  # such as "no reply"; the same words while the fault lasts
    analysis: ChromatographResult | str | None = (
        None  # or why there is none; None if it is no chromatograph
    )
    paths: PathReadings | str | None = None  # the last that were read, or why there are none

    @property
    def faults(self) -> dict[str, str]:
        """Its problems, with the analyser's."""
        faults = {str(quantity): problem for quantity, problem in self.problems.items()}
        if isinstance(self.analysis, str) and self.analysis != NO_NEW_RESULT:
            faults["analysis"] = self.analysis
        return faults


class FreshPolls(Struct, frozen=True):
    """Each device's last poll, of which only the recent ones count."""

    by_device: Mapping[str, Poll]
    oldest_boot_s: float

    def read(self, device: str, quantity: ReadingKey) -> float | str:
        """Gives a fresh value, or why there is none."""
        if (poll := self.by_device.get(device)) is None:
            return "no reading yet"
        if poll.boot_s < self.oldest_boot_s:
            return "stale"
        value = poll.values.get(quantity)
        return poll.problems.get(quantity, "not read") if value is None else value

    def age_s(self, device: str, now_boot_s: float) -> float:
        poll = self.by_device.get(device)
        return now_boot_s - max(poll.boot_s, self.oldest_boot_s) if poll else 0.0

    def analysis(self, device: str) -> ChromatographResult | str:
        poll = self.by_device.get(device)
        return (poll and poll.boot_s >= self.oldest_boot_s and poll.analysis) or "no reading"
