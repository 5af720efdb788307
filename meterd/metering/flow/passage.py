"""The line volume of a stretch of time, as the flowmeter indicates it."""

from msgspec import Struct

Volumes = tuple[float, float]
"""Forward and reverse. A direction is an index into such a pair."""

DIRECTIONS = ("forward", "reverse")


class Passage(Struct, frozen=True):
    volumes_m3: Volumes
    flow_m3_s: float
    duration_s: float
    covered_s: float  # for the rest, the volume is not known
    flags: frozenset[str] = frozenset()


def by_direction(signed: float) -> Volumes:
    return (signed, 0.0) if signed >= 0 else (0.0, -signed)
