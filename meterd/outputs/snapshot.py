"""What the daemon shows to the web server."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from meterd.field.poller import DeviceHealth
from meterd.metering.plan import Site
from meterd.metering.state import RunState, SiteState
from meterd.outputs.display import DisplayUnits
from meterd.outputs.payloads import Health


class Snapshot(Struct, frozen=True):
    """The site after its last cycle. Nothing in it changes, so any thread may read it."""

    name: str
    state_dir: Path
    cycle_s: float
    display_units: str
    site: Site
    state: SiteState
    health: Health
    devices: Mapping[str, DeviceHealth]

    @property
    def runs(self) -> dict[str, RunState]:
        """Those that are configured. The state also keeps the totals of those that were."""
        return {name: self.state.runs[name] for name in self.site.runs if name in self.state.runs}

    @property
    def units(self) -> DisplayUnits:
        return DisplayUnits.named(self.display_units)

    @property
    def timestamp_ms(self) -> int:
        return self.state.tick.timestamp_ms if self.state.tick else 0

    def age_s(self, now_s: float) -> float | None:
        """Of the last cycle, at a time since boot."""
        return max(now_s - self.state.tick.instant.boot_s, 0.0) if self.state.tick else None

    def is_current(self, now_s: float) -> bool:
        age_s = self.age_s(now_s)
        return age_s is not None and age_s <= self.site.max_age_s
