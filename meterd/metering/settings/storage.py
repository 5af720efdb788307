"""The reservoir behind a storage well."""

from meterd.metering.inputs.readings import ReadingKey
from meterd.settings.base import Settings, setting
from meterd.settings.measures import PressureOrDevice, TemperatureOrDevice

TEMPERATURE_KEY, PRESSURE_KEY = "reservoir.temperature_k", "reservoir.pressure_pa"


class StorageWell(Settings):
    temperature: TemperatureOrDevice = setting(
        'The reservoir temperature, such as "60 °C", or a device.'
    )
    pressure: PressureOrDevice = setting('The reservoir pressure, such as "150 bar", or a device.')
    brine_t: float = setting("Tonnes of brine in contact with the gas, salt included.", gt=0)
    nacl_mol_kg: float = setting("NaCl per kg of water.", 0.0, ge=0)
    cacl2_mol_kg: float = setting("CaCl2 per kg of water.", 0.0, ge=0)
    hydrogen: float = setting(
        "Its mole fraction in the gas; the rest counts as methane.", ge=0, le=1
    )
    models: str = setting('"physical", or a folder from `meterd train solubility`.', "physical")

    def readings(self) -> list[tuple[str, ReadingKey, str]]:
        """The readings that devices give: key among the run's values, quantity and device."""
        settings: list[tuple[str, ReadingKey, float | str]] = [
            (TEMPERATURE_KEY, "temperature_k", self.temperature),
            (PRESSURE_KEY, "pressure_pa", self.pressure),
        ]
        return [(key, q, device) for key, q, device in settings if isinstance(device, str)]
