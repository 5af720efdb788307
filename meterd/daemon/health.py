"""The health of the site itself: its devices, its disk and its outbox."""

import sqlite3
from collections.abc import Iterator, Mapping

from msgspec.json import encode

from meterd.daemon.committer import Committer
from meterd.field.poller import DeviceHealth
from meterd.metering.alarms import AlarmCondition
from meterd.outputs.payloads import DeviceReport, Health
from meterd.store import outbox

_BROKER_AWAY_S = 300.0
_REPORT_S = 60.0
_DEVICE_SOUND = AlarmCondition("normal", "medium")


class DeviceReports:
    """A device is reported when its problem changes, at a new connection, and once a minute."""

    def __init__(self) -> None:
        self._reported: dict[str, tuple[str | None, float]] = {}  # problem, and when next due
        self._session = 0

    def due(
        self, devices: Mapping[str, DeviceHealth], session: int, now_s: float, time: str
    ) -> Iterator[tuple[str, bytes]]:
        if session != self._session:
            self._session, self._reported = session, {}
        for index, (name, device) in enumerate(devices.items()):
            problem, due_s = self._reported.get(name, (None, None))
            if due_s is None or now_s >= due_s or problem != device.problem:
                # The first wait differs by device, which spreads the rest over the minute.
                wait_s = _REPORT_S * (1 - index / len(devices) * (due_s is None))
                self._reported[name] = device.problem, now_s + wait_s
                yield f"devices/{name}", encode(DeviceReport.of(device, time))


def site_health(
    committer: Committer, database: sqlite3.Connection, broker_problem: str | None, time: str
) -> Health:
    room = committer.room
    return Health(
        time=time,
        disk="failing"
        if committer.failure
        else "short"
        if room.short
        else "low"
        if room.low
        else "ok",
        free_mb=round(room.free_bytes / 1e6, 1),
        broker_problem=broker_problem,
        outbox_depth=outbox.depth(database),
        outbox_refused=outbox.depth(database, outbox.Lane.REFUSED),
        minute_records_lost=outbox.lost(database),
    )


def site_conditions(site: Health, devices: Mapping[str, DeviceHealth]) -> dict[str, AlarmCondition]:
    found = {
        f"device-{name}": _device(device) if device.problem else _DEVICE_SOUND
        for name, device in devices.items()
    }
    found["disk"], found["outbox"] = _disk(site), _outbox(site)
    return found


def _device(device: DeviceHealth) -> AlarmCondition:
    return AlarmCondition("warning" if device.online else "alarm", "medium", str(device.problem))


def _disk(site: Health) -> AlarmCondition:
    if site.disk == "failing":
        return AlarmCondition("alarm", "high", "the state cannot be saved", delay_s=0)
    if site.disk == "short":
        return AlarmCondition(
            "alarm", "high", "the disk is nearly full; minute records are being dropped"
        )
    if site.disk == "low":
        return AlarmCondition("warning", "high", f"{site.free_mb:.0f} MB left")
    return AlarmCondition("normal", "high")


def _outbox(site: Health) -> AlarmCondition:
    if site.outbox_refused:
        return AlarmCondition(
            "alarm", "medium", f"the broker refuses {site.outbox_refused} messages"
        )
    if site.broker_problem:
        return AlarmCondition("warning", "medium", f"broker: {site.broker_problem}", _BROKER_AWAY_S)
    return AlarmCondition("normal", "medium")
