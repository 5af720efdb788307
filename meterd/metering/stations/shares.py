"""Adds up the runs' shares of a stretch of time."""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import add

from msgspec import Struct
from msgspec.structs import replace

from meterd.metering.catalogue import ENERGY, ENERGY_U95, OF_THE_GAS
from meterd.metering.stations.netting import netted
from meterd.metering.stations.state import Share, StationState
from meterd.metering.totals.amounts import NOTHING, RESTORED, Accumulation, Segment, Totals
from meterd.metering.totals.periods import Period

NETTED = "netted"  # some gas is booked against the direction in which its run measured it

_FLOW_FLAGS = ("flow_disturbed", "counter_disturbed")
_NONE = Totals()


class Stretch(Struct):
    """Shares that overlap in time, as the minutes of a long gap do when runs cut it differently."""

    start_ms: int
    end_ms: int
    shares: list[Share]


def share_of(run: str, sign: int, period: Period) -> Share:
    passed = period.accumulation
    totals, averages = passed.totals, passed.sums if sign > 0 else {}
    sums = {q.key: averages[q.key] for q in OF_THE_GAS if q.key in averages}
    total, weight, _ = passed.sums.get(ENERGY_U95.key, (0.0, 0.0, 0.0))
    if weight:  # runs share models and gas, so their errors are taken to add up, whatever the sign
        sums[ENERGY_U95.key] = (total / weight * _gross_mj(totals), 0.0, 0.0)
    flags = passed.flags - {"partial"}
    if not (passed.flow_s or passed.uncounted_s):
        flags = frozenset(f for f in flags if f in _FLOW_FLAGS or not f.endswith("_disturbed"))
    if sign < 0:
        totals = replace(totals, forward=-totals.forward, reverse=-totals.reverse)
    signed = replace(passed, totals=totals, sums=sums, flags=flags, segments=())
    return Share(run, period.start_ms, period.end_ms, signed)


def cut_at(share: Share, at_ms: int) -> tuple[Share, ...]:
    """Parts a share that spans a moment, in proportion to the time."""
    if not share.start_ms < at_ms < share.end_ms:
        return (share,)
    before = (at_ms - share.start_ms) / (share.end_ms - share.start_ms)
    head, tail = share.accumulation.split(before)
    return Share(share.run, share.start_ms, at_ms, head), Share(
        share.run, at_ms, share.end_ms, tail
    )


def cancelling(share: Share) -> Share:
    """Gives the share that takes another back."""
    passed = share.accumulation
    sums = {key: (-a, -b, -c) for key, (a, b, c) in passed.sums.items()}
    times_s = -passed.duration_s, -passed.flow_s, -passed.uncounted_s
    return replace(share, accumulation=Accumulation(-passed.totals, *times_s, sums))


def stretches(shares: Iterable[Share], from_ms: int) -> list[Stretch]:
    """Sorts shares into stretches. The time before `from_ms` is closed, so its shares come then."""
    found: list[Stretch] = []
    for share in sorted(shares, key=lambda share: share.start_ms):
        start_ms = max(share.start_ms, from_ms)
        if not found or start_ms >= found[-1].end_ms:
            found.append(Stretch(start_ms, start_ms + 1, []))
        found[-1].end_ms = max(found[-1].end_ms, share.end_ms)
        found[-1].shares.append(share)
    return found


def added(shares: Sequence[Share], station: StationState, least: Totals = _NONE) -> Accumulation:
    """Adds shares up to amounts of at least `least`. Each time is that of the run with the most."""
    by_run: dict[str, Accumulation] = {}
    for share in shares:
        known = by_run.get(share.run)
        by_run[share.run] = known + share.accumulation if known else share.accumulation
    runs = [Accumulation(), *by_run.values()]
    whole = reduce(add, runs[1:] or runs)
    # After a restore, a run's own disturbed part may exceed the whole.
    totals = netted(whole.totals, least, capped=station.subtracts or RESTORED not in whole.flags)
    duration_s = max(run.duration_s for run in runs)
    sums = {key: sums for key, sums in whole.sums.items() if sums[1] > 0}
    if doubt := whole.sums.get(ENERGY_U95.key):
        gross_mj = _gross_mj(totals)
        sums[ENERGY_U95.key] = (doubt[0], gross_mj, doubt[0] ** 2 / gross_mj if gross_mj else 0.0)
    roles = {run: "add" if sign > 0 else "subtract" for run, sign in station.signs.items()}
    is_empty = not duration_s and totals.forward == totals.reverse == NOTHING
    return Accumulation(
        totals,
        duration_s,
        max(run.flow_s for run in runs),
        max(run.uncounted_s for run in runs),
        sums,
        whole.flags if totals.forward == whole.totals.forward else whole.flags | {NETTED},
        () if is_empty else (Segment(roles, "", totals, duration_s, 0.0, {}),),
    )


def _gross_mj(totals: Totals) -> float:
    return ENERGY.of(totals.forward + totals.reverse)
