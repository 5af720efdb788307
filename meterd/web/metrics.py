"""`/metrics`. A value that is unknown or no longer current is left out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import get_args

from msgspec import Struct
from msgspec.structs import astuple
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from meterd.metering.alarms import Level
from meterd.metering.sample import Quality
from meterd.metering.state import RunState
from meterd.metering.totals.amounts import Totals
from meterd.outputs.payloads import Live
from meterd.outputs.snapshot import Snapshot

_Samples = Iterable[tuple[Sequence[str], float | None]]

# Prometheus uses base units. Name, key of the live message, its size in the base unit, help.
_READINGS = (
    ("pressure_pascals", "pressure_pa", 1, "Absolute line pressure"),
    ("temperature_kelvin", "temperature_k", 1, "Line temperature"),
    ("density_kilograms_per_cubic_meter", "density_kg_m3", 1, "Line density"),
    ("sound_speed_meters_per_second", "sound_speed_m_s", 1, "Speed of sound"),
    ("line_flow_cubic_meters_per_second", "line_flow_m3_h", 1 / 3600, "Flow at line conditions"),
    ("base_flow_cubic_meters_per_second", "base_flow_m3_h", 1 / 3600, "Flow at the reference"),
    ("energy_rate_watts", "energy_rate_mw", 1e6, "Energy flow, negative in reverse"),
    ("compression_factor", "z", 1, "Z at line conditions"),
    ("calorific_value_joules_per_cubic_meter", "calorific_value_mj_m3", 1e6, "Gross, real gas"),
    ("calorific_value_u95_ratio", "calorific_value_u95_pct", 0.01, "Relative 95 % uncertainty"),
)
# In the order of the fields of `Quantities`, each with its counts to the unit.
_TOTALS = (
    ("energy_joules", 10**6),
    ("base_volume_cubic_meters", 10**9),
    ("line_volume_cubic_meters", 10**9),
    ("mass_kilograms", 10**9),
)
_ERRORS = ("no_reply", "garbled", "refused", "unusable")
_LEVELS: tuple[Level, ...] = ("normal", "unknown", "warning", "alarm")


class _Scrape(Struct):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def exposition(snapshot: Snapshot, now_s: float, stored: Mapping[str, RunState]) -> bytes:
    """Totals are those `stored`: a count that a crash took back would read as a counter's reset."""
    current = snapshot.is_current(now_s)
    families = [
        _gauge("cycling", "1 while cycles are running", [], [([], current)]),
        _gauge("cycle_age_seconds", "Time since the last cycle", [], [([], snapshot.age_s(now_s))]),
        *_totals(
            {name: stored[name].totaliser.totals for name in snapshot.site.runs if name in stored}
        ),
    ]
    if current:
        families += [*_runs(snapshot), *_site(snapshot), *_devices(snapshot)]
    return generate_latest(_Scrape(families))


def _totals(totals: Mapping[str, Totals]) -> Iterator[Metric]:
    for place, (name, counts) in enumerate(_TOTALS):
        for prefix, suffix, text in (
            ("", "", "All that was counted, as stored"),
            ("disturbed_", "_disturbed", "The part of the total that was not good"),
        ):
            samples = (
                ([run, way], astuple(getattr(total, way + suffix))[place] / counts)
                for run, total in totals.items()
                for way in ("forward", "reverse")
            )
            yield _counter(prefix + name, text, ["run", "direction"], samples)


def _runs(snapshot: Snapshot) -> Iterator[Metric]:
    runs = snapshot.runs
    lives = {name: Live.of(run, "") for name, run in runs.items()}
    for name, key, size, text in _READINGS:
        values = ((run, getattr(live, key)) for run, live in lives.items())
        samples = (([run], value * size) for run, value in values if value is not None)
        yield _gauge(name, text, ["run"], samples)
    qualities = (
        ([run, quality], live.quality == quality)
        for run, live in lives.items()
        for quality in get_args(Quality)
    )
    yield _gauge("quality", "1 for the run's quality", ["run", "quality"], qualities)
    margins = (
        ([name, point], spot.margin_k)
        for name, run in runs.items()
        for point, spot in run.hydrate.margins.items()
    )
    yield _gauge("hydrate_margin_kelvin", "Above the hydrate limit", ["run", "point"], margins)
    owners = [("", snapshot.state.alarms), *((name, run.alarms) for name, run in runs.items())]
    levels = (
        ([run, name], _LEVELS.index(alarm.state))
        for run, alarms in owners
        for name, alarm in alarms.items()
    )
    text = ", ".join(f"{number} {level}" for number, level in enumerate(_LEVELS))
    yield _gauge("alarm_state", text, ["run", "alarm"], levels)


def _site(snapshot: Snapshot) -> Iterator[Metric]:
    health = snapshot.health
    for name, text, value in (
        ("broker_connected", "1 while the broker is reached", health.broker_problem is None),
        ("outbox_messages", "Messages that await the broker", health.outbox_depth),
        ("outbox_refused_messages", "Messages that the broker refuses", health.outbox_refused),
        ("disk_ok", "1 while the disk has room and takes writes", health.disk == "ok"),
        ("disk_free_bytes", "Room left for the state", health.free_mb * 1e6),
    ):
        yield _gauge(name, text, [], [([], value)])
    lost: _Samples = [([], health.minute_records_lost)]
    yield _counter("minute_records_lost", "Dropped from the outbox for lack of room", [], lost)


def _devices(snapshot: Snapshot) -> Iterator[Metric]:
    devices, labels = snapshot.devices.items(), ["device"]
    online = (([name], device.online) for name, device in devices)
    yield _gauge("device_online", "1 if it answered its last poll", labels, online)
    latencies = (([name], device.latency_s) for name, device in devices)
    yield _gauge("device_latency_seconds", "Of its last poll", labels, latencies)
    yield _counter("device_polls", "Attempts", labels, (([n], d.polls) for n, d in devices))
    errors = (([n, kind], getattr(d, kind)) for n, d in devices for kind in _ERRORS)
    yield _counter("device_errors", "Attempts with a problem", [*labels, "kind"], errors)


def _gauge(name: str, text: str, labels: list[str], samples: _Samples) -> Metric:
    return _filled(GaugeMetricFamily(f"meterd_{name}", text, labels=labels), samples)


def _counter(name: str, text: str, labels: list[str], samples: _Samples) -> Metric:
    return _filled(CounterMetricFamily(f"meterd_{name}", text, labels=labels), samples)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, samples: _Samples) -> Metric:
    for labels, value in samples:
        if value is not None:
            family.add_metric(labels, float(value))
    return family
