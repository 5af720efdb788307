"""Plain text for a terminal. It has no markup, and lays out a year of hours in a moment."""

from collections.abc import Collection, Sequence
from datetime import tzinfo

from meterd.metering.instant import to_datetime


def table(rows: Sequence[Sequence[str]], left: Collection[int]) -> str:
    """Lays out columns, to the right but for those numbered in `left`. No figure is cut."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "  ".join(f"{{:{'<' if i in left else '>'}{w}}}" for i, w in enumerate(widths))
    return "\n".join(layout.format(*row).rstrip() for row in rows)


def local_time(wall_ms: int, zone: tzinfo, timespec: str = "minutes") -> str:
    """Writes a local time, with the offset that tells apart two hours of one name."""
    return to_datetime(wall_ms).astimezone(zone).isoformat(" ", timespec)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def duration(seconds: float) -> str:
    for name, length_s in ("days", 86400), ("h", 3600), ("min", 60):
        if seconds >= 2 * length_s:
            return f"{seconds / length_s:.0f} {name}"
    return f"{seconds:.0f} s"
