"""The `[devices]` table of the configuration."""

from typing import Annotated

from pydantic import ValidationInfo, field_validator

from meterd.field.drivers.overrides import Setup
from meterd.gas.units import ATMOSPHERE_PA
from meterd.metering.inputs.readings import ReadingKey
from meterd.settings.base import Origin, name_in, origin_of, setting


class DeviceSettings(Setup):
    bus: Annotated[str, name_in("buses", "bus")] = setting("A name from [buses].")
    unit: int = setting("The Modbus unit id.", ge=0, le=255)
    timeout_s: float | None = setting("A replacement for the bus's timeout.", None, gt=0, le=10)
    serial_number: str | None = setting("For the auditor's package.", None, max_length=100)

    @field_validator("unit")
    @classmethod
    def _refuse_broadcast(cls, unit: int, info: ValidationInfo) -> int:
        if unit == 0 and isinstance(info.context, Origin):
            url = info.context.table("buses", info.data.get("bus", "")).get("url")
            if str(url).lower().startswith("rtu"):
                raise ValueError("0 is RTU's broadcast address, which no device answers")
        return unit

    @field_validator("atmospheric_pressure")
    @classmethod
    def _check_barometer(cls, air: float | str | None, info: ValidationInfo) -> float | str | None:
        check_barometer(air, info)
        return air

    @property
    def quantities(self) -> frozenset[ReadingKey]:
        return frozenset(self.channels)


def check_barometer(air: float | str | None, info: ValidationInfo) -> None:
    """Refuses an `atmospheric_pressure` that names a device which gives no absolute pressure."""
    if not isinstance(air, str):
        return
    # With an atmosphere of its own, a gauge device that names itself is not checked for ever.
    entry = {**origin_of(info).table("devices", air), "atmospheric_pressure": f"{ATMOSPHERE_PA} Pa"}
    try:
        device = DeviceSettings.model_validate(entry, context=info.context)
    except ValueError:
        return  # reported under [devices]
    refusal = f"atmospheric_pressure names {air}, which"
    if "pressure_pa" not in device.quantities:
        raise ValueError(f"{refusal} gives no pressure: its driver is {device.driver.name}")
    if device.is_gauge("pressure_pa"):
        raise ValueError(f"{refusal} gives gauge pressure: a barometer must give absolute pressure")
