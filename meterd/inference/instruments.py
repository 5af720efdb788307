"""The `instruments` table of a run."""

from meterd.gas.arrays import Number
from meterd.settings.base import Settings, setting

_BY_WARMING = 4.0  # 1 - Z falls as this power of temperature: by GERG-2008, 3.4 to 4.5 in a line


class Instruments(Settings):
    """The standard uncertainties of a run's instruments. Zero means exact."""

    temperature_k: float = setting("The temperature's uncertainty.", 0.1, ge=0, le=5)
    pressure_pct: float = setting("The pressure's uncertainty.", 0.05, ge=0, le=5)
    atmosphere_pa: float = setting(
        "The uncertainty of the air pressure that is added to a gauge line pressure. Unless it is "
        "set, a gauge transmitter gets 1000 with a fixed atmosphere, and 30 with a barometer.",
        0.0,
        ge=0,
        le=10_000,
    )
    density_pct: float = setting("The density's uncertainty.", 0.05, ge=0, le=5)
    sound_speed_pct: float = setting("The sound speed's uncertainty.", 0.05, ge=0, le=5)
    conductivity_pct: float = setting("The thermal conductivity's uncertainty.", 0.1, ge=0, le=5)
    carbon_dioxide: float = setting("The CO2 mole fraction's uncertainty.", 0.0005, ge=0, le=0.05)

    def pressure(self, pressure_pa: Number) -> Number | float:
        """Gives the relative uncertainty of an absolute pressure, with that of the atmosphere."""
        own = self.pressure_pct / 100
        if not self.atmosphere_pa:
            return own
        both: Number = (own**2 + (self.atmosphere_pa / pressure_pa) ** 2) ** 0.5
        return both

    def warmth(self, temperature_k: Number, z: Number) -> Number:
        """Gives the relative uncertainty that the temperature's brings to a gas's density."""
        relative: Number = (
            (_BY_WARMING / z + (1 - _BY_WARMING)) * self.temperature_k / temperature_k
        )
        return relative
