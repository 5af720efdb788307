"""`/metrics`, in Prometheus's text format. A value that is unknown or not current is left out.

prometheus_client is not used because it takes three times as long, which the cycle would share.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, get_args

from meterd.metering.alarms import SEVERITY
from meterd.metering.catalogue import AMOUNTS, COMPARED, HYDRATE_MARGIN, PUBLISHED
from meterd.metering.monitors.hydrate.monitor import hydrates_of
from meterd.metering.quantities import SI, Quantity
from meterd.metering.sample import Quality
from meterd.metering.state import RunState
from meterd.metering.stations.names import PREFIX
from meterd.outputs.snapshot import Snapshot

_Samples = Iterable[tuple[Sequence[str], float | None]]

# The hydrate margin has a metric with a label for its point.
_GAUGES = [quantity for quantity in PUBLISHED if quantity.label and quantity is not HYDRATE_MARGIN]
_NAMES = {"z": "compression_factor"}
_COMPARED_KEYS = {quantity.key for quantity in COMPARED}
_ERRORS = ("no_reply", "garbled", "refused", "unusable")


class _Group(NamedTuple):
    prefix: str
    label: str
    runs: Mapping[str, RunState]

    def labelled(self) -> Iterator[tuple[str, RunState]]:
        return ((name.removeprefix(PREFIX), run) for name, run in self.runs.items())


def _grouped(runs: Mapping[str, RunState]) -> list[_Group]:
    """Gives check meters and stations metrics of their own, so that no sum has gas twice."""
    counted = {name: run for name, run in runs.items() if not (run.checks or run.station)}
    others = (
        _Group("check_", "run", {name: run for name, run in runs.items() if run.checks}),
        _Group("station_", "station", {name: run for name, run in runs.items() if run.station}),
    )
    return [_Group("", "run", counted), *(group for group in others if group.runs)]


def exposition(snapshot: Snapshot, now_s: float) -> bytes:
    """Writes every metric. Totals are as committed, or a crash would read as a counter's reset."""
    current, age_s = snapshot.is_current(now_s), snapshot.age_s(now_s)
    families = [
        _gauge("cycling", "1 while cycles are running", [], [([], current)]),
        _gauge("cycle_age_seconds", "Time since the last cycle", [], [([], age_s)]),
    ]
    for group in _grouped(snapshot.committed_runs):
        families += _totals(group)
    if current:
        for group in _grouped(snapshot.runs | snapshot.stations):
            families += _quantities(group)
        if stations := snapshot.stations:
            families.append(_qualities(_Group("station_", "station", stations)))
        families += [*_runs(snapshot), *_alarms(snapshot), *_site(snapshot), *_devices(snapshot)]
    return "".join(families).encode()


def _name(quantity: Quantity) -> str:
    """Names a quantity in base units, as Prometheus would have it."""
    return _NAMES.get(quantity.key) or f"{quantity.name}_{quantity.kind.base_unit}".rstrip("_")


def _name_in(group: _Group, quantity: Quantity) -> str:
    if quantity.key in _COMPARED_KEYS:
        return _name(quantity)
    # A check meter's sound speed deviates both from its run's and from that of its own analysis.
    taken = group.prefix + quantity.key in _COMPARED_KEYS
    return group.prefix + ("own_" if taken else "") + _name(quantity)


def _totals(group: _Group) -> Iterator[str]:
    for amount in AMOUNTS:
        for prefix, suffix, text in (
            ("", "", "All that was counted, as stored"),
            ("disturbed_", "_disturbed", "The part of the total that was not good"),
        ):
            samples = (
                ([name, way], amount.of(getattr(run.totaliser.totals, way + suffix), SI))
                for name, run in group.labelled()
                for way in ("forward", "reverse")
            )
            yield _counter(
                group.prefix + prefix + _name(amount), text, [group.label, "direction"], samples
            )


def _quantities(group: _Group) -> Iterator[str]:
    for quantity in _GAUGES:
        if quantity.key in _COMPARED_KEYS and group.prefix != "check_":
            continue
        values = ((name, quantity.value(run.sample)) for name, run in group.labelled())
        samples = (([name], quantity.kind.unit.to_si(v)) for name, v in values if v is not None)
        text = f"{quantity.label}: {quantity.about}"
        yield _gauge(_name_in(group, quantity), text, [group.label], samples)


def _qualities(group: _Group) -> str:
    samples = (
        ([name, quality], run.sample.quality == quality)
        for name, run in group.labelled()
        for quality in get_args(Quality)
    )
    text = f"1 for the {group.label}'s quality"
    return _gauge(f"{group.prefix}quality", text, [group.label, "quality"], samples)


def _runs(snapshot: Snapshot) -> Iterator[str]:
    runs = snapshot.runs
    yield _qualities(_Group("", "run", runs))
    facts = (([name, run.reference, run.checks or ""], 1) for name, run in runs.items())
    text = "A run's base conditions, and the run that it checks"
    yield _gauge("run_info", text, ["run", "reference", "checks"], facts)
    margins = (
        ([name, point], margin.margin_k)
        for name, run in runs.items()
        for point, margin in hydrates_of(run).margins.items()
    )
    yield _gauge("hydrate_margin_kelvin", "Above the hydrate limit", ["run", "point"], margins)


def _alarms(snapshot: Snapshot) -> Iterator[str]:
    owners = {"": snapshot.state.alarms} | {name: run.alarms for name, run in snapshot.runs.items()}
    alarms = [([run, name], alarm) for run, own in owners.items() for name, alarm in own.items()]
    labels = ["run", "alarm"]
    levels = ((key, SEVERITY.index(alarm.state)) for key, alarm in alarms)
    text = ", ".join(f"{number} {level}" for number, level in enumerate(SEVERITY))
    yield _gauge("alarm_state", text, labels, levels)
    priorities = (([*key, alarm.priority], 1) for key, alarm in alarms)
    yield _gauge("alarm_info", "An alarm's priority", [*labels, "priority"], priorities)
    acknowledged = ((key, alarm.acknowledged) for key, alarm in alarms)
    yield _gauge("alarm_acknowledged", "0 while it awaits acknowledgement", labels, acknowledged)


def _site(snapshot: Snapshot) -> Iterator[str]:
    health = snapshot.health
    for name, text, value in (
        ("broker_connected", "1 while the broker is reached", health.broker_problem is None),
        ("outbox_messages", "Messages that await the broker", health.outbox_depth),
        ("outbox_refused_messages", "Messages that the broker refuses", health.outbox_refused),
        ("disk_ok", "1 while the disk has room and takes writes", health.disk == "ok"),
        ("disk_free_bytes", "Room left for the state", health.free_mb * 1e6),
    ):
        yield _gauge(name, text, [], [([], value)])
    for name, text, count in (
        ("minute_records_lost", "Dropped unsent for lack of room", health.minute_records_lost),
        ("messages_damaged", "Damaged on the disk, and so never sent", health.messages_damaged),
    ):
        yield _counter(name, text, [], [([], count)])


def _devices(snapshot: Snapshot) -> Iterator[str]:
    devices, labels = snapshot.devices.items(), ["device"]
    online = (([name], device.online) for name, device in devices)
    yield _gauge("device_online", "1 if it answered its last poll", labels, online)
    latencies = (([name], device.latency_s) for name, device in devices)
    yield _gauge("device_latency_seconds", "Of its last poll", labels, latencies)
    yield _counter("device_polls", "Attempts", labels, (([n], d.polls) for n, d in devices))
    errors = (([n, kind], getattr(d, kind)) for n, d in devices for kind in _ERRORS)
    yield _counter("device_errors", "Attempts with a problem", [*labels, "kind"], errors)


def _gauge(name: str, text: str, labels: list[str], samples: _Samples) -> str:
    return _family("gauge", f"meterd_{name}", text, labels, samples)


def _counter(name: str, text: str, labels: list[str], samples: _Samples) -> str:
    return _family("counter", f"meterd_{name}_total", text, labels, samples)


def _family(kind: str, name: str, text: str, labels: list[str], samples: _Samples) -> str:
    pairs = ",".join(f'{label}="{{{labels.index(label)}}}"' for label in sorted(labels))
    series = (name + "{{" + pairs + "}}" if labels else name).format
    lines = [
        f"{series(*map(_escaped, values))} {float(value)!r}\n"
        for values, value in samples
        if value is not None
    ]
    return f"# HELP {name} {text}\n# TYPE {name} {kind}\n{''.join(lines)}"


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
