"""The column that says how much gas passed: a rate, a counter, or the volume of each interval."""

from typing import Literal, cast

import numpy as np

from meterd.gas.arrays import Bools, Floats
from meterd.tables.columns import ColumnSpec

Kind = Literal["flow", "counter", "interval_volume"]

_FLOWS = ("flow rate", "volume flow", "volume flow rate", "volumetric flow", "q")
_VOLUMES = ("volume", "vol")
_RUNNING = ("total", "cumulative", "accumulated", "running", "forward", "meter")
_EACH = ("interval", "period", "hourly", "daily", "delta", "incremental")
_AMOUNTS = ("vol", "flow", "flow total", "total flow", "quantity", "throughput")
_COUNTERS = ("totaliser", "totalizer", "meter reading", "meter index", "volume counter")


def _volumes(adjectives: tuple[str, ...]) -> tuple[str, ...]:
    pairs = [(word, volume) for word in adjectives for volume in _VOLUMES]
    return tuple(" ".join(words) for pair in pairs for words in (pair, pair[::-1]))


PASSAGE_COLUMNS = (  # the first that is found is used
    ColumnSpec("flow", "flow", "flow (m³/h), at line conditions", _FLOWS, required=False),
    ColumnSpec("counter", "volume", "counter (m³)", _COUNTERS, required=False),
    ColumnSpec("interval_volume", "volume", "interval volume (m³)", _volumes(_EACH), False),
    # Its values must show which of the two it is.
    ColumnSpec("volume", "volume", "volume (m³)", (*_AMOUNTS, *_volumes(_RUNNING)), required=False),
)

_TELLING_STEPS = 10


def kind_of(name: str, passed: Floats, time_s: Floats) -> tuple[Kind, str | None]:
    """Says what a column holds, and any doubt about it. A counter hardly ever falls."""
    if name != "volume":
        return cast("Kind", name), None
    known = np.isfinite(passed + time_s)
    steps_m3 = np.diff(passed[known][np.argsort(time_s[known], kind="stable")])
    rises, falls = (steps_m3 > 0).sum(), (steps_m3 < 0).sum()
    is_counter = rises > 4 * falls
    if falls > 1 and not is_counter:
        return "interval_volume", None
    if is_counter and rises >= _TELLING_STEPS:
        return "counter", None
    kind: Kind = "counter" if is_counter else "interval_volume"
    said = "a counter" if is_counter else "that of each interval"
    return kind, f"volume: taken as {said} (say so with --column {kind}=HEADING)"


def is_flowing(kind: Kind, passed: Floats) -> Bools:
    """Finds the rows with flow. A counter shows it by differing from a row beside."""
    moves = np.abs(np.diff(passed)) > 0
    flowing: Bools = np.r_[moves, False] | np.r_[False, moves] if kind == "counter" else passed != 0
    return flowing
