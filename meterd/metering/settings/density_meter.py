"""Which of a density meter's corrections are left to meterd, and their constants."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, PositiveFloat, model_validator

from meterd.metering.inputs.readings import ReadingKey
from meterd.settings.base import Settings, setting

Correction = Literal["temperature", "sound_speed", "transfer"]

_SETS = (("k0", "k1", "k2"), ("k18", "k19"), ("k3", "k4"), ("k", "calibration_gas"))
_PERIOD = "Constants that give the density from the time period."
_TEMPERATURE = "Constants of the temperature correction."
_CERTIFICATE_FORM = "A constant of the sound speed correction's certificate form."


class DensityMeter(Settings):
    """A density meter's corrections: each is in `device_applies` or has constants, never both."""

    device_applies: tuple[Correction, ...] = setting(
        'Which of "temperature", "sound_speed" and "transfer" the device does; or [].'
    )
    k0: float | None = setting(_PERIOD, None)
    k1: float | None = setting(_PERIOD, None)
    k2: float | None = setting(_PERIOD, None)
    k18: float | None = setting(_TEMPERATURE, None)
    k19: float | None = setting(_TEMPERATURE, None)
    k3: float | None = setting(_CERTIFICATE_FORM, None)
    k4: PositiveFloat | None = setting(_CERTIFICATE_FORM, None)
    heat_capacity_ratio: float = setting("The gas's cp/cv, for that form.", 1.3, ge=1.1, le=1.7)
    k: PositiveFloat | None = setting("The constant of the full form.", None)
    calibration_gas: Annotated[
        tuple[tuple[PositiveFloat, PositiveFloat], ...],
        AfterValidator(lambda points: tuple(sorted(points))),
    ] = setting("The full form's [kg/m³, m/s] points at 20 °C.", ())

    @property
    def needs(self) -> list[ReadingKey]:
        """The quantities that the device must give."""
        needed: list[ReadingKey] = ["density_kg_m3" if self.k0 is None else "period_s"]
        if self.k and self.k0 is None:
            needed.append("period_s")
        if len(set(self.device_applies)) < 3:
            needed.append("meter_temperature_k")
        return needed

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        for keys in _SETS:
            if 0 < len(self.model_fields_set.intersection(keys)) < len(keys):
                raise ValueError(f"{' and '.join(keys)} go together")
        if self.k and not self.calibration_gas:
            raise ValueError("calibration_gas needs a point: [density in kg/m³, speed in m/s]")
        if self.k0 is not None and self.device_applies:
            raise ValueError("a time period is uncorrected, so device_applies must be []")
        if "transfer" in self.device_applies and len(set(self.device_applies)) < 3:
            raise ValueError("the transfer comes last, so a device that does it must do all three")
        for name, constants, given in (
            ("temperature", "k18 and k19", [self.k18]),
            ("sound_speed", "k3 and k4, or else k and calibration_gas", [self.k3, self.k]),
        ):
            times = (name in self.device_applies) + sum(value is not None for value in given)
            if times != 1:
                raise ValueError(
                    f"the {name} correction would be applied {times} times: "
                    f"either list it in device_applies, or give {constants}"
                )
        return self
