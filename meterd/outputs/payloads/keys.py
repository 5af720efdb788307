"""Keys that several messages share. Descriptions go into the JSON Schemas."""

from typing import Annotated

from msgspec import Meta


def about(description: str) -> Meta:
    return Meta(description=description)


Time = Annotated[
    str,
    Meta(
        description="ISO 8601 in UTC, with milliseconds",
        pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$",
        extra_json_schema={"format": "date-time"},
    ),
]
Seq = Annotated[int, Meta(ge=1, description="Rises by one with each outbox message of the site")]
Reference = Annotated[
    str,
    about(
        "Combustion/volume temperatures, as in 15/15 (°C), at 101.325 kPa unless it names a "
        "pressure, as in 60F/60F at 14.73 psia"
    ),
]
