"""A scenario: what flows through each run over time, and the instruments that watch it."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    ValidationInfo,
    model_validator,
)

from meterd.errors import require_known, unknown
from meterd.field.drivers.loader import AS_NAME, Driver, driver_from, find_driver
from meterd.field.drivers.overrides import Setup
from meterd.gas.arrays import Floats
from meterd.gas.composition import to_fractions
from meterd.gas.units import ATMOSPHERE_PA
from meterd.metering.inputs.readings import ReadingKey
from meterd.settings.base import RelativePath, Settings, checked_by, load, origin_of

MAX_POINTS = 10_000
MAX_UNIT = 255
DEFAULT_DRIVERS = (
    "generic-pressure",
    "generic-temperature",
    "generic-ultrasonic",
    "generic-density",
)
# The worked example of the MSM-FR paper (section 2.1.4) gives every default of a run.
EXAMPLE_GAS = {
    "methane": 0.9556,
    "nitrogen": 0.0128,
    "carbon_dioxide": 0.0192,
    "ethane": 0.0046,
    "propane": 0.0015,
    "isobutane": 0.0015,
    "n_butane": 0.0012,
    "isopentane": 0.0013,
    "n_pentane": 0.0012,
    "neopentane": 0.0009,
    "hexane": 0.0002,
}

T = TypeVar("T")
_Value = TypeVar("_Value", float, Floats)
_TIME = itemgetter(0)


def value_at(
    points: Sequence[tuple[float, _Value]], time_s: float, *, before: bool = False
) -> _Value:
    """The value of a series at a time. At a step, `before` chooses the side."""
    index = (bisect_left if before else bisect_right)(points, time_s, key=_TIME)
    if index in (0, len(points)):
        return points[max(index - 1, 0)][1]
    (start_s, first), (end_s, last) = points[index - 1 : index + 1]
    return first + (last - first) * ((time_s - start_s) / (end_s - start_s))


def _as_points(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return [(0, value)]
    if not all(isinstance(point, list | tuple) and len(point) == 2 for point in value):
        raise ValueError("should be one value, or points such as [[0, VALUE], [60, VALUE]]")
    if not 0 < len(value) <= MAX_POINTS:
        raise ValueError(f"should have from 1 to {MAX_POINTS:,} points")
    return value


def _in_order(points: tuple[tuple[float, T], ...]) -> tuple[tuple[float, T], ...]:
    for (earlier_s, _), (later_s, _) in pairwise(points):
        if later_s < earlier_s:
            raise ValueError(f"times must not go back, but {later_s:g} s follows {earlier_s:g} s")
    return points


def _look_up_gas(gas: Any, info: ValidationInfo) -> Any:
    if not isinstance(gas, str):
        return gas
    gases = origin_of(info).table("gases")
    require_known("gas", gas, gases)
    return gases[gas]


Series = Annotated[
    tuple[tuple[Annotated[float, Field(ge=0, le=1e10)], T], ...],
    BeforeValidator(_as_points),
    AfterValidator(_in_order),
]
"""Points of seconds and value: linear between them, level outside them. Two at one time step."""

Gas = Annotated[dict[str, float], checked_by(to_fractions)]


class Run(Settings):
    """A run's true conditions, each one value or a series. The limits catch a wrong unit."""

    flow_m3_h: Series[Annotated[float, Field(ge=-1e9, le=1e9)]] = ((0.0, 10_000.0),)
    pressure_pa: Series[Annotated[float, Field(ge=10_000, le=70_000_000)]] = ((0.0, 400_000.0),)
    temperature_k: Series[Annotated[float, Field(ge=200, le=450)]] = ((0.0, 293.15),)
    gas: Series[Annotated[Gas, BeforeValidator(_look_up_gas)]] = ((0.0, EXAMPLE_GAS),)
    water: float = Field(default=50e-6, ge=1e-6, le=0.01)  # only for what moisture analysers read
    in_series_with: str | None = None  # the run whose gas and mass flow it has


class CellState(Settings):
    temperature_k: float = Field(default=293.15, ge=250, le=350)
    pressure_pa: float = Field(default=ATMOSPHERE_PA, ge=10_000, le=2_000_000)


_Error = Series[Annotated[float, Field(ge=-100, le=100)]]


class Fouling(Settings):
    """What is wrong with one path of an ultrasonic meter."""

    path: int = Field(ge=1)
    sound_speed_pct: _Error = ((0.0, 0.0),)
    velocity_pct: _Error = ((0.0, 0.0),)
    gain_db: _Error = ((0.0, 0.0),)
    dead_from_s: NonNegativeFloat | None = None

    def lives(self, elapsed_s: float) -> bool:
        return self.dead_from_s is None or elapsed_s < self.dead_from_s


class Instrument(Setup):
    """A simulated device. It adds its offsets and noise (a standard deviation) to the truth."""

    unit: int = Field(ge=0, le=MAX_UNIT, description="the Modbus unit id")
    driver: Annotated[Driver, driver_from(), AS_NAME] = Field(
        description='such as "generic-pressure"'
    )
    run: str | None = None  # may be left out if there is only one
    offset: dict[ReadingKey, float] = Field(default_factory=dict)
    offset_pct: dict[ReadingKey, float] = Field(default_factory=dict)
    noise: dict[ReadingKey, NonNegativeFloat] = Field(default_factory=dict)
    noise_pct: dict[ReadingKey, NonNegativeFloat] = Field(default_factory=dict)
    fixed: dict[ReadingKey, float] = Field(default_factory=dict)
    drift_pct: dict[ReadingKey, Series[float]] = Field(default_factory=dict)
    lag_s: dict[ReadingKey, Annotated[float, Field(ge=0.001, le=86_400)]] = Field(
        default_factory=dict
    )
    resolution: dict[ReadingKey, Annotated[float, Field(ge=1e-12)]] = Field(default_factory=dict)
    stuck_from_s: dict[ReadingKey, NonNegativeFloat] = Field(default_factory=dict)
    cell: CellState = CellState()
    period_s: float = Field(default=300.0, ge=1, le=86_400)  # between a chromatograph's samples
    delay_s: float = Field(default=240.0, ge=0, le=86_400)  # from a sample to its result
    repeatability_pct: float = Field(default=0.0, ge=0, le=10)  # of each share
    bore_m: float = Field(default=0.5, ge=0.01, le=5)  # which gives its paths their velocities
    turbulence_pct: float = Field(default=0.0, ge=0, le=100)  # of each path's velocity
    fouling: tuple[Fouling, ...] = ()

    @property
    def is_cell(self) -> bool:
        return any(name.endswith("thermal_conductivity") for name in self.driver.file.values)

    @property
    def is_barometer(self) -> bool:
        return self.driver.name.endswith("barometer")

    def feels_weather(self, quantity: ReadingKey) -> bool:
        """Says whether a reading is gauge against the open air, rather than a stated pressure."""
        return self.is_gauge(quantity) and "atmospheric_pressure" not in self.model_fields_set

    @classmethod
    def _site_atmosphere(cls, info: ValidationInfo) -> object:
        return f"{ATMOSPHERE_PA} Pa"

    @model_validator(mode="after")
    def _check_quantities(self) -> Self:
        errors = self.offset | self.offset_pct | self.noise | self.noise_pct | self.fixed
        for quantity in *errors, *self.drift_pct, *self.lag_s, *self.resolution, *self.stuck_from_s:
            self.check_gives(quantity)
        if not self.is_cell and self.cell != CellState():
            raise ValueError(f"{self.driver.name} is no sensor cell, so it takes no cell")
        for key in "period_s", "delay_s", "repeatability_pct":
            is_set = getattr(self, key) != Instrument.model_fields[key].default
            if is_set and not self.gives_analysis:
                raise ValueError(f"{self.driver.name} is no chromatograph, so it takes no {key}")
        return self

    @model_validator(mode="after")
    def _check_paths(self) -> Self:
        count = self.map.paths.layout.count if self.map.paths else 0
        for key in "bore_m", "turbulence_pct", "fouling":
            if not count and getattr(self, key) != Instrument.model_fields[key].default:
                raise ValueError(f"{self.driver.name} gives no paths, so it takes no {key}")
        if len({one.path for one in self.fouling if one.path <= count}) < len(self.fouling):
            raise ValueError(f"fouling takes paths from 1 to {count}, each at most once")
        return self

    def check_gives(self, quantity: ReadingKey) -> None:
        if quantity not in self.channels:
            given = ", ".join(self.channels) or "an analysis"
            raise ValueError(f"{self.driver.name} has no {quantity}; it gives {given}")


class Scenario(Settings):
    seed: int = 0
    noise_pct: float = Field(default=0.0, ge=0, le=100)  # where a device names no noise of its own
    driver_dir: RelativePath | None = None
    atmospheric_pressure_pa: Series[Annotated[float, Field(ge=50_000, le=110_000)]] = (
        (0.0, ATMOSPHERE_PA),
    )
    gases: dict[str, Gas] = Field(default_factory=dict)
    runs: dict[str, Run] = Field(default_factory=lambda: {"main": Run()}, min_length=1)
    devices: tuple[Instrument, ...] = ()

    @model_validator(mode="after")
    def _check_devices(self) -> Self:
        if not self.devices and len(self.runs) > (most := MAX_UNIT // len(DEFAULT_DRIVERS)):
            raise ValueError(f"one bus has unit ids for {most} runs at most")
        for unit, count in Counter(device.unit for device in self.devices).items():
            if count > 1:
                raise ValueError(f"{count} devices have unit {unit}")
        for device in self.devices:
            if device.run is None and len(self.runs) > 1 and not device.is_barometer:
                raise ValueError(f"unit {device.unit} must name its run, as there are several")
            if device.run is not None and device.run not in self.runs:
                raise ValueError(f"unit {device.unit}: {unknown('run', device.run, self.runs)}")
        return self

    @model_validator(mode="after")
    def _check_runs_in_series(self) -> Self:
        for name, run in self.runs.items():
            if (first := run.in_series_with) is None:
                continue
            if first not in self.runs:
                raise ValueError(f"run {name}: {unknown('run', first, self.runs)}")
            if self.runs[first].in_series_with is not None:
                raise ValueError(f"run {name}: name a run with a flow of its own, not {first}")
            if run.model_fields_set & {"flow_m3_h", "gas"}:
                raise ValueError(f"run {name} has the flow and gas of {first}, so it takes neither")
        return self

    def air_pa(self, elapsed_s: float) -> float:
        return value_at(self.atmospheric_pressure_pa, elapsed_s)

    def instruments(self) -> tuple[Instrument, ...]:
        """The devices; if none is listed, the four generic ones on each run, from unit 1 up."""
        places = ((run, name) for run in self.runs for name in DEFAULT_DRIVERS)
        return self.devices or tuple(
            Instrument(unit=unit, driver=find_driver(name), run=run)
            for unit, (run, name) in enumerate(places, start=1)
        )


def load_scenario(path: Path | None) -> Scenario:
    """The scenario in a file, or else steady flow with just enough noise not to look frozen."""
    return load(Scenario, path) if path else Scenario(noise_pct=0.001)
