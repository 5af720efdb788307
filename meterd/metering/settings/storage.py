"""The reservoir behind a storage well."""

from pydantic import Field

from meterd.metering.inputs.readings import Quantity
from meterd.settings.base import Settings
from meterd.settings.measures import PressureOrDevice, TemperatureOrDevice

TEMPERATURE_KEY, PRESSURE_KEY = "reservoir.temperature_k", "reservoir.pressure_pa"


class StorageWell(Settings):
    temperature: TemperatureOrDevice = Field(description='of the reservoir, such as "60 °C"')
    pressure: PressureOrDevice = Field(description='of the reservoir, such as "150 bar"')
    brine_t: float = Field(gt=0, description="tonnes of brine in contact with the gas")
    nacl_mol_kg: float = Field(default=0.0, ge=0)
    cacl2_mol_kg: float = Field(default=0.0, ge=0)
    hydrogen: float = Field(ge=0, le=1, description="its mole fraction in the stored gas")
    models: str = "physical"

    def readings(self) -> list[tuple[str, Quantity, str]]:
        """What comes from a device: its key among the run's values, its quantity, the device."""
        settings: list[tuple[str, Quantity, float | str]] = [
            (TEMPERATURE_KEY, "temperature_k", self.temperature),
            (PRESSURE_KEY, "pressure_pa", self.pressure),
        ]
        return [(key, q, device) for key, q, device in settings if isinstance(device, str)]
