"""The alarm `flowmeter`, which tells of a counter that the other witnesses do not bear out."""

from meterd.metering.alarms import AlarmCondition
from meterd.metering.flow.counter.state import Counter
from meterd.metering.flow.flowmeter import DEBT
from meterd.metering.flow.passage import DIRECTIONS
from meterd.metering.monitors.protocol import Findings, Monitor, Observation

_DOUBT_DELAY_S = 60.0  # a sound counter is in doubt for a while after each outage
_MISFIT_SHOWN_S = 60.0
_SOUND = Findings({"flowmeter": AlarmCondition("normal", "high")})


def _judge(seen: Observation) -> Findings:
    named = zip(DIRECTIONS, seen.flowmeter.counters, strict=True)
    faults = {f"{name} counter": why for name, c in named if c and (why := _fault(c))}
    problem = seen.sample.problems.get("counter")
    if problem == DEBT:
        faults["estimate"] = "it was too high, and is being worked off against later gas"
    if faults:
        cause = "; ".join(f"{subject}: {why}" for subject, why in faults.items())
        return Findings({"flowmeter": AlarmCondition("alarm", "high", cause)})
    if problem:
        doubt = AlarmCondition("warning", "high", f"counter: {problem}", _DOUBT_DELAY_S)
        return Findings({"flowmeter": doubt})
    return _SOUND


def _fault(counter: Counter) -> str | None:
    if counter.state == "overruled":
        return "it disagrees with the flow rate, which is used instead"
    if counter.state == "alone" and counter.trial and counter.trial.has_rate:
        return "it disagrees with the flow rate, and is used alone"
    if counter.misfit == "unexplained":
        return "it does not fit the flow around an outage, whose gas may need an adjustment"
    if counter.misfit and counter.misfit_s < _MISFIT_SHOWN_S:
        return f"it {'has' if counter.misfit == 'stalled' else 'was'} {counter.misfit}"
    return "it differs from the flow rate, and is still used" if counter.differs else None


MONITOR = Monitor(
    "flowmeter", lambda observed, _: map(_judge, observed), lambda seen: any(seen.run.counters)
)
