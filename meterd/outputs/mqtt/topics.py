"""The messages that a snapshot gives rise to, apart from those that go through the outbox.

Each schedule moves on only as its messages are drawn, so a link that declines them loses none.
"""

from collections.abc import Iterator

from msgspec.json import encode
from msgspec.structs import asdict

from meterd.metering.instant import iso_time
from meterd.metering.monitors.hydrate.monitor import hydrates_of
from meterd.outputs.payloads.hydrates import Hydrates
from meterd.outputs.payloads.live import Live
from meterd.outputs.payloads.site import DeviceReport
from meterd.outputs.payloads.totals import RunTotals, Storage
from meterd.outputs.snapshot import Snapshot

Messages = Iterator[tuple[str, bytes]]

_REPORT_S = 60.0


class LiveTopics:
    """Schedules `live` and `hydrate`. A change of quality does not wait for the period."""

    def __init__(self, period_s: float) -> None:
        self._period_s, self._due_s, self._session = period_s, 0.0, 0
        self._qualities: dict[str, str] = {}  # as last published
        self._advised_s: dict[str, float | None] = {}

    def due(self, snapshot: Snapshot, session: int, now_s: float) -> Messages:
        time, runs, planned = (
            iso_time(snapshot.timestamp_ms),
            snapshot.state.runs,
            snapshot.site.runs,
        )
        if session != self._session:
            self._session, self._due_s, self._advised_s = session, 0.0, {}
            for name in runs.keys() - planned.keys():  # or a removed run stays `good` for ever
                yield f"{name}/live", encode(Live.of(runs[name], time))
        if due := now_s >= self._due_s:
            self._due_s = now_s + self._period_s
        for name, plan in planned.items():
            run = runs[name]
            if due or run.sample.quality != self._qualities.get(name):
                live = Live.of(run, time)
                self._qualities[name] = live.quality
                yield f"{name}/live", encode(live)
                if (advised_s := hydrates_of(run).advised_s) != self._advised_s.get(name):
                    self._advised_s[name] = advised_s
                    yield f"{name}/hydrate", encode(Hydrates.of(run, plan.settings.hydrate, time))


class DeviceTopics:
    """Schedules a device's report: when its problem changes, at a connection, and each minute."""

    def __init__(self) -> None:
        self._reported: dict[str, tuple[str | None, float]] = {}  # problem, and when next due
        self._session = 0

    def due(self, snapshot: Snapshot, session: int, now_s: float) -> Messages:
        if session != self._session:
            self._session, self._reported = session, {}
        for index, (name, device) in enumerate(snapshot.devices.items()):
            problem, due_s = self._reported.get(name, (None, None))
            if due_s is None or now_s >= due_s or problem != device.problem:
                # The first wait differs by device, which spreads the rest over the minute.
                share = 1 - index / len(snapshot.devices) if due_s is None else 1
                self._reported[name] = device.problem, now_s + _REPORT_S * share
                time = iso_time(snapshot.timestamp_ms)
                yield f"devices/{name}", encode(DeviceReport(time, **asdict(device)))


def committed_topics(snapshot: Snapshot) -> Messages:
    """Gives `totals` and `storage`, which are said only of a state that is on disk."""
    time = iso_time(snapshot.committed.tick.timestamp_ms) if snapshot.committed.tick else ""
    for name, run in snapshot.committed_runs.items():
        yield f"{name}/totals", encode(RunTotals.of(run, time))
        if snapshot.site.runs[name].storage:
            yield f"{name}/storage", encode(Storage.of(run, time))
