"""The uncertainties that the daemon and `calc` assume where the user states none."""

from meterd.inference.instruments import Instruments

# How far the real gas may be from an analysis.
FIXED_U95_PCT, CHROMATOGRAPH_U95_PCT = 1.0, 0.3
FALLBACK_U95_PCT = 5.0  # about the spread of calorific value within one gas network
# Standard uncertainties of the air pressure: the weather about a fixed value, and a barometer's.
_WEATHER_PA, _BAROMETER_PA = 1000.0, 30.0


def on_gauge_pressure(stated: Instruments, barometer: bool = False) -> Instruments:
    """Fills in the uncertainty of the atmosphere, unless it is stated."""
    if "atmosphere_pa" in stated.model_fields_set:
        return stated
    return stated.model_copy(update={"atmosphere_pa": _BAROMETER_PA if barometer else _WEATHER_PA})
