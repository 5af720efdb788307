"""Books adjustments, and closes months. Only the daemon does either."""

from collections.abc import Mapping, Sequence
from datetime import date

from msgspec.structs import replace

from meterd.errors import InputError
from meterd.metering.corrections.adjustment import Adjustment, Closing
from meterd.metering.instant import iso_time
from meterd.metering.plan import Site
from meterd.metering.state import SiteState
from meterd.metering.totals.calendar import Calendar, month_after


def month_of(day: date) -> str:
    return f"{day:%Y-%m}"


def following(month: str) -> date:
    """Gives the first day of the next month."""
    return month_after(date.fromisoformat(f"{month}-01"))


def booked(
    site: Site, state: SiteState, drafts: Sequence[Adjustment], known: int, by: str
) -> list[Adjustment]:
    """Numbers and dates a correction that was worked out when `known` was the last number."""
    if known != state.adjusted:
        raise InputError("another adjustment was booked meanwhile, so nothing was; try again")
    now_ms = state.tick.record_ms if state.tick else 0
    signed = (replace(one, number=known + 1, by=by, booked_ms=now_ms) for one in drafts)
    return [replace(one, month=_statement(site.calendar, state.closings, one)) for one in signed]


def closed(site: Site, state: SiteState, month: str, by: str) -> dict[str, Closing]:
    """Gives the closed months with one more, which must be over for every run."""
    end_ms = site.calendar.day_start_ms(following(month))
    days = {name: run.totaliser.day for name, run in state.runs.items()}
    open_ms = [days[name].start_ms for name in (*site.runs, *site.stations) if name in days]
    if not state.tick or min(open_ms, default=0) < end_ms:
        raise InputError(f"{month} is still open: its last gas day ends at {iso_time(end_ms)}")
    calendar = str(site.calendar.zone), site.calendar.day_start_hour
    numbers = {name: day.number for name, day in days.items()}
    return state.closings | {month: Closing(state.tick.record_ms, by, *calendar, numbers)}


def _statement(calendar: Calendar, closings: Mapping[str, Closing], one: Adjustment) -> str:
    """Gives the month that shows an adjustment: its own, or the present one if that is closed."""
    month = month_of(calendar.gas_day(one.start_ms))
    if month in closings:
        month = max(month, month_of(calendar.gas_day(one.booked_ms)))
    while month in closings:  # as after a clock was set back
        month = month_of(following(month))
    return month
