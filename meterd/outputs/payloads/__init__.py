"""The messages that subscribers are written against. Keys carry their unit; unknown is null."""

from meterd.outputs.payloads.alarms import AlarmState, AuditEvent
from meterd.outputs.payloads.hydrates import HydratePoint, Hydrates
from meterd.outputs.payloads.live import Live
from meterd.outputs.payloads.site import DeviceReport, Health, Status
from meterd.outputs.payloads.totals import Amounts, RunRecord, RunTotals, Storage

__all__ = [
    "AlarmState",
    "Amounts",
    "AuditEvent",
    "DeviceReport",
    "Health",
    "HydratePoint",
    "Hydrates",
    "Live",
    "RunRecord",
    "RunTotals",
    "Status",
    "Storage",
]
