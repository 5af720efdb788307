"""How good the instruments are."""

from pydantic import Field

from meterd.settings.base import Settings


class Instruments(Settings):
    """Standard uncertainties. Zero means exact."""

    temperature_k: float = Field(default=0.1, ge=0, le=5)
    pressure_pct: float = Field(default=0.05, ge=0, le=5)
    density_pct: float = Field(default=0.05, ge=0, le=5)
    sound_speed_pct: float = Field(default=0.05, ge=0, le=5)
    conductivity_pct: float = Field(default=0.1, ge=0, le=5)
    carbon_dioxide: float = Field(default=0.0005, ge=0, le=0.05)
