"""What the state of a meter's paths means for a run's sample, and for its alarm."""

from msgspec.structs import replace

from meterd.metering.alarms import AlarmCondition, Level
from meterd.metering.gas_quality.history import History
from meterd.metering.inputs.validation import Inputs
from meterd.metering.paths.checks import DEVIATION, GAIN_CHANGE
from meterd.metering.paths.state import Check, Fault, Paths
from meterd.metering.plan import MeterRun
from meterd.metering.watch.explanation import AMPLIFICATION, NAMES, WATCHED
from meterd.metering.watch.verdict import INSTRUMENTS

PATHS = "paths"  # among a sample's problems
RATIO_NAMES = {
    "profile_factor": "profile factor",
    "symmetry": "symmetry",
    "cross_flow": "cross-flow",
}

_SOUND_SPEED, _RATIO_CHANGE = WATCHED["sound_speed"], "path_ratio_change_pct"
# For each check: the problem, the key of its figure, the alarm's cause, and what to do.
_WORDS: dict[Check, tuple[str, str | None, str, str]] = {
    "reading": (
        "no usable reading from {path}",
        None,
        "no usable reading from {path}",
        "check the transducers and their cables",
    ),
    "sound_speed": (
        "{path} differs from the others in sound speed",
        DEVIATION,
        "the sound speed of {path} is {size} from the median",
        "inspect and clean its transducers",
    ),
    "velocity": (
        "the flow profile has moved from its baseline",
        _RATIO_CHANGE,
        "{ratio} is {size} from its baseline, most of all at {path}",
        "look for deposits, liquid or a blocked flow conditioner",
    ),
    "gain": (
        "",  # the meter makes up for a weak signal, and still measures
        GAIN_CHANGE,
        "the gain of {path} has moved by {size} against the others",
        "plan to inspect its transducers",
    ),
}


def bias_of(run: MeterRun, paths: Paths) -> float:
    """Gives the relative error that the paths put in the sound speed which gas is inferred from."""
    return paths.bias if run.paths and run.paths.serves_gas else 0.0


def doubt_pct(run: MeterRun, paths: Paths) -> float:
    """Gives what that error may amount to in energy, also while every path is within its limit."""
    return 100 * AMPLIFICATION[NAMES.index("sound_speed")] * abs(bias_of(run, paths))


def with_median(run: MeterRun, paths: Paths, inputs: Inputs, history: History) -> Inputs:
    """Puts the sound speed of the sound paths beside that of a meter with a bad one."""
    if not (fault := _of_sound_speed(run, paths, inputs)):
        return inputs
    # An analysis that was sampled since has taken the error up.
    analysed = history.is_analysed_since(fault.since_ms)
    speed_m_s = inputs.believed[_SOUND_SPEED] / (1 if analysed else 1 + paths.bias)
    return replace(inputs, implied=inputs.implied | {_SOUND_SPEED: speed_m_s})


def in_words(paths: Paths) -> str:
    """Words the faults that are enough to disturb the run, if there are any."""
    said = (_WORDS[check][0].format(path=_named(fault)) for check, fault in paths.faults.items())
    return ", and ".join(filter(None, said))


def problems(run: MeterRun, paths: Paths, inputs: Inputs) -> dict[str, str]:
    found = {PATHS: said} if (said := in_words(paths)) else {}
    if fault := _of_sound_speed(run, paths, inputs):
        found[INSTRUMENTS] = f"sound_speed is suspect: {_named(fault)} of the meter is off"
    return found


def _of_sound_speed(run: MeterRun, paths: Paths, inputs: Inputs) -> Fault | None:
    """Gives the fault that speaks against the sound speed. A suspect line state comes first."""
    usable = _SOUND_SPEED in inputs.values and run.paths and run.paths.serves_gas
    if usable and inputs.implied.keys().isdisjoint(("temperature_k", "pressure_pa")):
        return paths.faults.get("sound_speed")
    return None


def condition(run: MeterRun, paths: Paths) -> AlarmCondition:
    """Words the faults, of which there must be one."""
    causes, faults = [], {}
    figures: dict[str, float] = {}
    for check, (_, key, cause, advice) in _WORDS.items():
        if fault := paths.faults.get(check):
            ratio = RATIO_NAMES.get(fault.ratio, "a share of the velocity")
            cause = cause.format(path=_named(fault), size=f"{{{key}}}", ratio=ratio)
            causes.append(f"{cause}: {advice}")
            figures |= {key: fault.size} if key else {}
            # The path that leads a change of profile may differ from one mean to the next.
            faults[f"path {check}"] = "moved" if check == "velocity" else _named(fault)
    level: Level = "warning" if paths.faults.keys() == {"gain"} else "alarm"
    depth = max(map(abs, figures.values()), default=0.0)
    delay_s = run.settings.paths.delay_s
    return AlarmCondition(level, "high", "; ".join(causes), delay_s, faults, figures, depth)


def _named(fault: Fault) -> str:
    return f"path{'s' * (len(fault.paths) > 1)} {', '.join(map(str, fault.paths))}"
