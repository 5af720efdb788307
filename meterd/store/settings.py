"""The `[retention]` table."""

from meterd.metering.totals.calendar import Span
from meterd.settings.base import Settings, setting


class Retention(Settings):
    minute_days: float = setting("Days of minute records.", 35, gt=0)
    hour_days: float = setting("Days of hour records.", 1830, gt=0)
    day_days: float = setting("Days of day records.", 11_000, gt=0)
    max_size_mb: float | None = setting("A database this large counts as a full disk.", None, ge=1)

    def records(self, span: Span) -> int:
        kept = {
            "minute": self.minute_days * 1440,
            "hour": self.hour_days * 24,
            "day": self.day_days,
        }
        return max(round(kept[span]), 1)
