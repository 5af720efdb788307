"""How a run is metered."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from meterd.metering.settings.density_meter import DensityMeter
from meterd.metering.settings.hydrate import HydrateSettings
from meterd.settings.base import Settings
from meterd.settings.measures import Analysis, Density, Flow, Pressure, Rising, Speed, Temperature


def _range(lowest: str, highest: str) -> Any:
    return Field(default=(lowest, highest), validate_default=True)


class Plausible(Settings):
    """A reading outside its range is a fault. The defaults take in any natural gas line."""

    pressure: Annotated[tuple[Pressure, Pressure], Rising] = _range("10 kPa", "50 MPa")
    temperature: Annotated[tuple[Temperature, Temperature], Rising] = _range("200 K", "425 K")
    density: Annotated[tuple[Density, Density], Rising] = _range("0.05 kg/m³", "500 kg/m³")
    sound_speed: Annotated[tuple[Speed, Speed], Rising] = _range("150 m/s", "1400 m/s")


class Fallback(Settings):
    """What stands in for an input that has no usable reading."""

    mode: Literal["last_good", "fixed", "stop"] = "last_good"
    limit_s: float = Field(default=900, ge=0)

    @model_validator(mode="after")
    def _value_goes_with_fixed(self) -> Self:
        if (self.mode == "fixed") != (getattr(self, "value", None) is not None):
            raise ValueError('mode = "fixed" and value go together')
        return self


class ReadingFallback(Fallback):
    value: float | None = None


class PressureFallback(ReadingFallback):
    value: Pressure | None = None


class TemperatureFallback(ReadingFallback):
    value: Temperature | None = None


class FlowFallback(ReadingFallback):
    value: Flow | None = None


class GasFallback(Fallback):
    value: Analysis | None = None


class Fallbacks(Settings):
    """Density and sound speed have none of their own: an old reading beside a new pressure
    describes no real gas. It is the gas that is held."""

    pressure: PressureFallback = PressureFallback()
    temperature: TemperatureFallback = TemperatureFallback()
    flow: FlowFallback = FlowFallback()
    gas: GasFallback = GasFallback()


_ErrorPoint = tuple[Annotated[float, Field(ge=0)], Annotated[float, Field(ge=-10, le=10)]]


def _by_rising_flow(curve: tuple[_ErrorPoint, ...]) -> tuple[_ErrorPoint, ...]:
    if len(dict(curve)) < len(curve):
        raise ValueError("a flow appears twice; give [flow in m³/h, error in %] once for each")
    return tuple(sorted(curve))


class RunSettings(Settings):
    max_flow_m3_h: float = Field(default=1e6, gt=0)
    low_flow_m3_h: float = Field(default=0.0, ge=0)
    error_curve: Annotated[tuple[_ErrorPoint, ...], AfterValidator(_by_rising_flow)] = ()
    max_u95_pct: float = Field(default=3.0, gt=0)
    frozen_after_s: float = Field(default=3600.0, gt=0)
    smoothing_s: float = Field(default=15.0, ge=0)
    calibration_days: float = Field(default=90.0, gt=0)
    max_sound_speed_deviation_pct: float = Field(default=0.3, gt=0)
    chromatograph_delay_s: float | None = Field(default=None, ge=0, le=3600)
    chromatograph_max_age_s: float = Field(default=1200.0, gt=0)
    density_meter: DensityMeter | None = None
    plausible: Plausible = Plausible()
    fallback: Fallbacks = Fallbacks()
    hydrate: HydrateSettings = HydrateSettings()

    def meter_factor(self, flow_m3_s: float) -> float:
        """True over indicated. A certificate's error is indicated over true, less one."""
        if not self.error_curve:
            return 1.0
        flows_m3_h, errors_pct = zip(*self.error_curve, strict=True)
        return 1 / (1 + float(np.interp(abs(flow_m3_s) * 3600, flows_m3_h, errors_pct)) / 100)
