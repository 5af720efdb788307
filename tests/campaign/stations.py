"""What must hold of a station. It has the run `main`, a smaller `twin`, and any `spare`."""

from collections import defaultdict
from itertools import pairwise
from math import isclose

from msgspec.structs import astuple

from meterd.metering.totals.amounts import RESTORED, Totals
from tests.campaign.guarantees import after
from tests.campaign.sites import STATION_SIGNS
from tests.campaign.subscriber import SPANS
from tests.support import stored_periods

GATE = "stations/gate"


def net(totals):
    return astuple(totals.forward - totals.reverse)


def assert_equal(what, own, by_run, signs, in_every_part=True):
    signed = sum((totals.times(signs[run]) for run, totals in by_run), Totals())
    assert net(own) == net(signed), f"{what}: net {net(own)}, and the runs have {net(signed)}"
    assert min(astuple(own.forward) + astuple(own.reverse)) >= 0, f"{what} is negative"
    if in_every_part and -1 not in signs.values():
        assert own == signed, f"{what}: {own}, and the runs have {signed}"


def signs_of(rig):
    return STATION_SIGNS[rig.site.station] | {"spare": 1}


def published_totals_agree(rig):
    """Compares each message with those of the runs' same commit."""
    heard, signs = rig.heard.by_topic, STATION_SIGNS[rig.site.station]
    if heard.get("spare/totals") or rig.evidence.clock_faulted:  # a time may then come twice
        return
    by_time = {run: {m["time"]: m for m in heard[f"{run}/totals"]} for run in signs}
    for own in heard[f"{GATE}/totals"]:
        if all(own["time"] in messages for messages in by_time.values()):
            runs_mj = sum(sign * net_mj(by_time[run][own["time"]]) for run, sign in signs.items())
            assert isclose(net_mj(own), runs_mj, rel_tol=1e-12, abs_tol=1e-6), own["time"]


def net_mj(message):
    return message["forward"]["energy_mj"] - message["reverse"]["energy_mj"]


def stored_periods_agree(rig, span):
    """Compares each of the station's records with the runs' that overlap it."""
    signs, runs = signs_of(rig), rig.bench.daemon.state.runs
    periods = [
        (record.period, run)
        for run in runs.keys() & {GATE, *signs}
        for record in stored_periods(rig.bench, span, run)
    ]
    groups, end_ms = defaultdict(list), 0
    for period, run in sorted(periods, key=lambda pair: pair[0].start_ms):
        groups[len(groups) - (period.start_ms < end_ms)].append((period, run))
        end_ms = max(end_ms, period.end_ms, period.start_ms + 1)  # one may be cut at its start
    for group in groups.values():
        if "spare" in runs and any(RESTORED in one.accumulation.flags for one, _ in group):
            continue  # nothing says when, in the time that was lost, the station changed
        own = [one for one, run in group if run == GATE]
        others = [(run, one.accumulation.totals) for one, run in group if run != GATE]
        what = f"the {span} from {group[0][0].start_ms}"
        # A restore cuts a run's hour-long minute where the station's published ones ended.
        cut = all(
            RESTORED in old.accumulation.flags and old.end_ms == new.start_ms
            for old, new in pairwise(own)
        )
        assert cut or rig.evidence.wrong_time_prevailed, f"{what} comes twice"
        assert_equal(what, sum((one.accumulation.totals for one in own), Totals()), others, signs)


@after("end")
def a_station_equals_its_runs(rig):
    if not rig.site.station:
        return False
    signs, runs = signs_of(rig), rig.bench.daemon.state.runs
    totals = [(run, runs[run].totaliser.totals) for run in signs if run in runs]
    # A station that changed in lost time is bridged by itself, and may hold more as disturbed.
    changed = "spare" in runs and rig.damaged_or_restored
    assert_equal("the totals", runs[GATE].totaliser.totals, totals, signs, not changed)
    published_totals_agree(rig)
    # A run that is new while the others wait for a clock has minutes that the station has closed.
    if not (rig.findings() or ("spare" in runs and rig.evidence.clock_faulted)):
        for span in SPANS:
            stored_periods_agree(rig, span)
    return True
