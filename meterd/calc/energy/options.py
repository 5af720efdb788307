"""The options of `meterd calc`."""

from pathlib import Path
from zoneinfo import ZoneInfo

from pydantic import Field

from meterd.inference.instruments import Instruments
from meterd.metering.settings.run import RunSettings
from meterd.settings.base import Settings
from meterd.settings.measures import Atmosphere
from meterd.tables.numbers import Mark
from meterd.tables.time_forms import DateOrder


class CalcSettings(Settings):
    reference: str = "20/20"
    models: str | None = None  # the shipped set for the table's kind of readings
    analyses: Path | None = None  # a laboratory's results, to learn from
    accept: bool = False
    analysis: Path | None = None  # the one gas that the line holds
    instruments: Instruments = Instruments()
    run: RunSettings = RunSettings()  # for its limits
    atmosphere: Atmosphere | None = None
    max_gap_s: float | None = Field(default=None, gt=0)
    time_zone: ZoneInfo | None = None
    date_order: DateOrder | None = None
    decimal: Mark | None = None
    columns: tuple[str, ...] = ()
