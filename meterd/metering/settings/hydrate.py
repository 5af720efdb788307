"""What is known of a run's water and inhibitor, and where hydrates are watched for."""

from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from meterd.errors import require_known
from meterd.gas.hydrate.inhibitors import INHIBITORS, ln_water_activity
from meterd.gas.hydrate.water import MAX_DEW_POINT_K
from meterd.metering.inputs.readings import ReadingKey
from meterd.settings.base import Name, Settings, checked_by, setting
from meterd.settings.measures import (
    Analysis,
    Pressure,
    PressureOrDevice,
    TemperatureOrDevice,
    WaterOrDevice,
)

MAX_POINTS = 20


def point_key(point: str, quantity: ReadingKey) -> str:
    """The key of a watch point's reading among the run's values."""
    return f"point.{point}.{quantity}"


_Inhibitor = Annotated[str, checked_by(lambda name: require_known("inhibitor", name, INHIBITORS))]


class Injection(Settings):
    """The inhibitor and the water that the advice is worked out for."""

    inhibitor: _Inhibitor = setting('"methanol", "meg", "teg" or "nacl".', "methanol")
    strength: float = setting("Its mass fraction as supplied.", 1.0, gt=0, le=1)
    water_kg_h: float | None = setting("The water to be treated.", None, ge=0)


class WatchPoint(Settings):
    """Another place to watch for hydrate. What is not given is the line's."""

    pressure: PressureOrDevice | None = setting(
        "A value or a device. Alone, it is behind a regulator, which cools the gas.", None
    )
    temperature: TemperatureOrDevice | None = setting(
        "A value or a device. Alone, it is a cold spot at line pressure.", None
    )
    inlet_temperature: TemperatureOrDevice | None = setting(
        "With pressure alone: the temperature ahead of the regulator, after a preheater.", None
    )

    @property
    def throttles(self) -> bool:
        return self.pressure is not None and self.temperature is None

    @property
    def known_temperature(self) -> float | str | None:
        """That of the point itself, or else that ahead of its regulator."""
        return self.temperature or self.inlet_temperature


def _somewhere(point: WatchPoint) -> WatchPoint:
    if point.pressure is None and point.temperature is None:
        raise ValueError("give the pressure after a regulator, or the temperature of a cold spot")
    if point.inlet_temperature is not None and not point.throttles:
        raise ValueError(
            "inlet_temperature goes with pressure alone: the temperature after the regulator is "
            "then worked out from it"
        )
    return point


class HydrateSettings(Settings):
    warning_k: float = setting("The margin that raises a warning.", 5.0)
    alarm_k: float = setting("The margin that raises an alarm.", 3.0)
    deadband_k: float = setting("The further rise needed to leave a level.", 0.5, ge=0)
    delay_s: float = setting("How long a new level must last.", 10.0, ge=0)
    models: str = setting('A shipped set, a folder, or "physical".', "hydrate")
    analysis: Analysis | None = setting(
        "A sour gas's analysis. The worse of it and the measured gas counts.", None
    )
    inhibitors: Annotated[dict[str, float], checked_by(ln_water_activity)] = setting(
        "The water's mass fractions of methanol, meg, teg and nacl. meterd cannot verify them.", {}
    )
    injection: Injection = setting("The inhibitor that the advice is for.", Injection())
    water_content: WaterOrDevice | None = setting(
        'In place of dew_point: a device, or such as "50 ppm" or "4 lb/MMscf".', None
    )
    dew_point: TemperatureOrDevice | None = setting(
        "The dew point over liquid water: a value or a device.", None
    )
    # None stands for "line", which must be written out: the difference can be 40 K.
    dew_point_pressure: Annotated[
        Pressure | None,
        BeforeValidator(lambda text: None if text == "line" else text, json_schema_input_type=str),
    ] = setting('Required with dew_point: "line", or a pressure.', None)
    points: dict[Name, Annotated[WatchPoint, AfterValidator(_somewhere)]] = setting(
        "Other places to watch.", {}, max_length=MAX_POINTS
    )

    def readings(self) -> list[tuple[str, ReadingKey, str]]:
        """The readings that devices give: key among the run's values, quantity and device."""
        settings: list[tuple[str, ReadingKey, float | str | None]] = [
            ("dew_point_k", "dew_point_k", self.dew_point),
            ("water", "water", self.water_content),
        ]
        for name, point in self.points.items():
            settings.append((point_key(name, "pressure_pa"), "pressure_pa", point.pressure))
            settings.append(
                (point_key(name, "temperature_k"), "temperature_k", point.known_temperature)
            )
        return [(key, q, device) for key, q, device in settings if isinstance(device, str)]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.warning_k < self.alarm_k:
            raise ValueError(f"warning_k must be at least alarm_k, which is {self.alarm_k:g}")
        if isinstance(self.dew_point, float) and self.dew_point > MAX_DEW_POINT_K:
            raise ValueError(f"dew_point is above {MAX_DEW_POINT_K:g} K; check its unit")
        if self.dew_point and self.water_content:
            raise ValueError("give dew_point or water_content, not both")
        if isinstance(self.water_content, float) and self.water_content > 0.1:
            raise ValueError('water_content is a share of the gas by mole, such as "50 ppm"')
        if bool(self.dew_point) != ("dew_point_pressure" in self.model_fields_set):
            raise ValueError('dew_point goes with dew_point_pressure: "line", or such as "70 bar"')
        return self
