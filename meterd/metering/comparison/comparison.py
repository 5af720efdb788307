"""Compares each check meter with its run, by how both stood after the last cycle."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from meterd.metering.comparison import blame
from meterd.metering.comparison.confirmation import with_anchors
from meterd.metering.comparison.look import Side, Sides, take_look
from meterd.metering.comparison.state import FLOW, HEAT, Agreement, Comparison, Dispute
from meterd.metering.comparison.verdict import Verdict, tell
from meterd.metering.comparison.window import Deviation, deviations
from meterd.metering.plan import Site
from meterd.metering.settings.comparison import ComparisonSettings
from meterd.metering.state import SiteState
from meterd.metering.timeline import Tick

_LOOKS = 60  # in a window
_OLDEST = 6  # windows, after which a look is dropped even if no other has come
_USUAL_S = 86_400.0
_LOW_FLOW = 0.05  # of the highest
_CLEARED_AT, _AGREED_AT = 0.8, 0.3  # of a limit
_TOO_LITTLE = Comparison("").obstacle


def compare(site: Site, state: SiteState, tick: Tick) -> Mapping[str, Verdict]:
    """Gives a verdict for each run that checks another or is checked."""
    verdicts: dict[str, Verdict] = defaultdict(Verdict)
    for name, (checked, rule) in site.comparisons.items():
        check, main = state.runs.get(name), state.runs.get(checked)
        comparison = check.comparison if check else None
        if comparison is None or comparison.run != checked:
            comparison = Comparison(checked)
        if check and main:
            sides = Side(site.runs[name], check), Side(site.runs[checked], main)
            comparison = _advance(comparison, sides, rule, tick)
        tell(verdicts, comparison, (site.runs[name], site.runs[checked]), state.histories)
    return dict(verdicts)


def _advance(old: Comparison, sides: Sides, rule: ComparisonSettings, tick: Tick) -> Comparison:
    if obstacle := _obstacle(old, sides, rule, tick):
        return replace(old, mark=None, follows=False, deviations={}, obstacle=obstacle)
    now_s = tick.elapsed_s - tick.interval_s
    if old.mark and now_s - old.mark[0] < rule.window_s / _LOOKS:
        return old
    mark = now_s, (sides[0].net_m3, sides[1].net_m3)
    if old.mark is None:
        return replace(old, mark=mark)
    look = take_look(sides, rule, old.mark, old.follows, now_s)
    looks = [one for one in old.looks if now_s - one.elapsed_s < _OLDEST * rule.window_s] + [look]
    while sum(one.duration_s for one in looks[1:]) >= rule.window_s:
        del looks[0]
    peak_m3_s = max(old.peak_m3_s, min(look.rates_m3_s))
    found = deviations(looks, rule.window_s / 2, rule.pipe_volume_m3, peak_m3_s)
    new = replace(
        old,
        peak_m3_s=peak_m3_s,
        looks=tuple(looks),
        mark=mark,
        follows=True,
        deviations={subject: one.size for subject, one in found.items()},
        obstacle=None if FLOW in found else _TOO_LITTLE,
    )
    for subject, deviation in found.items():
        new = _judged(new, subject, deviation, sides, tick)
    if found and look.gas:  # an instrument that is no longer there disputes nothing
        compared = {FLOW, HEAT}.union(*(one.gas for one in looks))
        new = replace(new, disputes={s: d for s, d in new.disputes.items() if s in compared})
    return with_anchors(new, sides, now_s)


def _obstacle(old: Comparison, sides: Sides, rule: ComparisonSettings, tick: Tick) -> str | None:
    if tick.gap:
        return _TOO_LITTLE
    for side in sides:
        if not side.is_measuring:
            return f"{side.run.name} has a substitute in use"
    if not any(side.knows_gas for side in sides):
        return "the gas is not known"
    check, settings = sides[0], sides[0].run.settings
    if rule.min_flow_m3_h is not None:
        least_m3_s = rule.min_flow_m3_h / 3600 * check.base_per_m3
    elif "max_flow_m3_h" in settings.model_fields_set:
        least_m3_s = _LOW_FLOW * settings.max_flow_m3_h / 3600 * check.base_per_m3
    else:
        least_m3_s = _LOW_FLOW * old.peak_m3_s
    return (
        None if max(abs(side.rate_m3_s) for side in sides) > least_m3_s else "the flow is too low"
    )


def _judged(
    old: Comparison, subject: str, found: Deviation, sides: Sides, tick: Tick
) -> Comparison:
    dispute, agreed = old.disputes.get(subject), old.agreed.get(subject)
    usual = agreed.usual if agreed else found.size
    # A fault may first cancel a standing difference. A repair ends near zero, and is no fault.
    size = max(abs(found.size), min(abs(found.size - usual), 2 * abs(found.size)))
    if size > found.limit + found.allowance or (dispute and size > _CLEARED_AT * found.limit):
        dispute = dispute or Dispute(agreed.at_ms if agreed else 0)
        if named := blame.blamed(subject, sides, found, old.looks, agreed):
            dispute = replace(dispute, blamed=named.pop() if len(named) == 1 else None)
        return replace(old, disputes=old.disputes | {subject: dispute})
    if size > found.limit:
        return old
    # The levels must not follow a drift, but the time must: an analysis during it is no help.
    pair = found.pair
    if agreed and size > max(abs(agreed.pair[0] - agreed.pair[1]), _AGREED_AT * found.limit):
        pair = agreed.pair
    usual += (found.size - usual) * old.looks[-1].duration_s / _USUAL_S
    agreed = Agreement(tick.record_ms, pair, usual)
    disputes = {name: one for name, one in old.disputes.items() if name != subject}
    return replace(old, disputes=disputes, agreed=old.agreed | {subject: agreed})
