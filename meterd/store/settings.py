"""How much is kept."""

from pydantic import Field

from meterd.metering.totals.calendar import Span
from meterd.settings.base import Settings


class Retention(Settings):
    minute_days: float = Field(default=35, gt=0)
    hour_days: float = Field(default=1830, gt=0)
    day_days: float = Field(default=11_000, gt=0)
    max_size_mb: float | None = Field(default=None, ge=1)

    def records(self, span: Span) -> int:
        kept = {
            "minute": self.minute_days * 1440,
            "hour": self.hour_days * 24,
            "day": self.day_days,
        }
        return max(round(kept[span]), 1)
