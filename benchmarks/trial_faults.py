"""How often `good` is untrue when an instrument fails, and how often a sound run is doubted.

Run it as `python -m benchmarks.trial_faults`. Each trial has the same weight in a share of time.
"""

import logging
import math
from argparse import ArgumentParser
from collections import Counter, defaultdict
from statistics import fmean, median

import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.fault_bench import meter
from benchmarks.fault_trials import campaign, slow_campaign
from tests.support import HOUR_S

pytestmark = pytest.mark.timeout(0)

TRIALS, SLOW_TRIALS = 96, 8
SLOW_HOURS = (1, 4, 24)  # some minutes of work
MOST_MISLED_PCT, LEAST_GOOD_PCT = 2, 98


def is_misleading(look):
    return look.good and abs(look.error_pct) > 2 * look.u95_pct


def faulty_looks(outcome):
    return [look for look in outcome.looks if look.elapsed_s >= outcome.trial.onset_s]


def healthy_looks(outcome):
    return [look for look in outcome.looks if look.elapsed_s < outcome.trial.onset_s]


def share_pct(stretches, holds):
    """The share of time in which something holds, averaged over lists of looks."""
    shares = [fmean(map(holds, looks)) for looks in stretches if looks]
    return 100 * fmean(shares) if shares else math.nan


def misled_pct(outcomes):
    """The share of faulty time that is good with an error over twice the bar."""
    return share_pct(map(faulty_looks, outcomes), is_misleading)


def healthy_good_pct(outcomes):
    """The share of healthy time that is good. A faulty trial is healthy until its onset."""
    return share_pct(map(healthy_looks, outcomes), lambda look: look.good)


def named_pct(outcomes):
    """Of the faulty time in which `instruments` is a problem, the share that names the suspect."""
    named = [
        [
            o.trial.suspect in look.problems["instruments"].replace("sound speed", "sound_speed")
            for look in faulty_looks(o)
            if "instruments" in look.problems
        ]
        for o in outcomes
    ]
    return share_pct(named, bool)


def errors_pct(looks):
    """The mean, the 95th percentile and the worst of the absolute errors of energy."""
    errors = [abs(look.error_pct) for look in looks if look.error_pct is not None]
    return (fmean(errors), np.percentile(errors, 95), max(errors)) if errors else (math.nan,) * 3


def faulty_figures(outcomes):
    stretches = [faulty_looks(outcome) for outcome in outcomes]
    flagged = [look for looks in stretches for look in looks if not look.good]
    mean, high, _ = errors_pct(flagged)
    return {
        "misled": misled_pct(outcomes),
        "flagged": share_pct(stretches, lambda look: not look.good),
        "named": named_pct(outcomes),
        "error flagged": mean,
        "its p95": high,
        "good before": healthy_good_pct(outcomes),
    }


def healthy_figures(outcomes):
    good = [look for outcome in outcomes for look in outcome.looks if look.good]
    return {
        "good": healthy_good_pct(outcomes),
        "misled": share_pct(map(healthy_looks, outcomes), is_misleading),
        "error good": errors_pct(good)[0],
        "its bar": fmean([look.u95_pct for look in good] or [math.nan]),
    }


def slow_figures(outcomes):
    stretches = [faulty_looks(outcome) for outcome in outcomes]
    seen_at_pct = [
        _drift_when_seen_pct(outcome) for outcome in outcomes if not outcome.looks[-1].good
    ]
    return {
        "misled": misled_pct(outcomes),
        "seen by end": 100 * len(seen_at_pct) / len(outcomes),
        "drift then": median(seen_at_pct or [math.nan]),
        "named": named_pct(outcomes),
        "worst good": errors_pct(look for looks in stretches for look in looks if look.good)[2],
    }


def _drift_when_seen_pct(outcome):
    trial = outcome.trial
    good_s = max([trial.onset_s, *(look.elapsed_s for look in outcome.looks if look.good)])
    return abs(trial.size_pct) * (good_s - trial.onset_s) / (trial.duration_s - trial.onset_s)


def _analysis(trial):
    return "analysed" if trial.report else "no analysis"


def print_table(title, outcomes, figures, *groupings):
    """Prints figures, all in per cent, for each group under each way of grouping, and for all."""
    if not outcomes:
        return
    print(f"\n{title:34}trials" + "".join(f"{name:>14}" for name in figures(outcomes)))
    for label_of in *groupings, lambda _: "all":
        groups = defaultdict(list)
        for outcome in outcomes:
            groups[label_of(outcome.trial)].append(outcome)
        for label, group in sorted(groups.items()):
            cells = ("-" if math.isnan(x) else f"{x:.2f}" for x in figures(group).values())
            print(f"{label:34}{len(group):6}" + "".join(f"{cell:>14}" for cell in cells))
        print()


def print_campaign(outcomes):
    faulty = [outcome for outcome in outcomes if outcome.trial.suspect]
    healthy = [outcome for outcome in outcomes if not outcome.trial.suspect]
    print_table(
        "Faulty, in %",
        faulty,
        faulty_figures,
        lambda trial: f"{trial.suspect} {trial.kind}",
        lambda trial: trial.suspect,
        lambda trial: trial.kind,
        lambda trial: f"change of gas: {trial.gas_change}",
        _analysis,
    )
    print_table("Healthy, in %", healthy, healthy_figures, lambda trial: trial.kind, _analysis)
    doubts = Counter(name for o in outcomes for look in healthy_looks(o) for name in look.problems)
    print(f"Problems in healthy time, by count of looks: {dict(doubts) or 'none'}")
    misled, good = misled_pct(faulty), healthy_good_pct(healthy)
    print(f"Faulty time good with over twice the bar: {misled:.2f} % (at most {MOST_MISLED_PCT})")
    print(f"Healthy trials' time good: {good:.2f} % (at least {LEAST_GOOD_PCT})")


def print_slow(outcomes):
    groupings = (lambda trial: f"{trial.kind}, {_analysis(trial)}"), lambda trial: trial.suspect
    print_table("Slow ramps, in %", outcomes, slow_figures, *groupings)
    unseen = [outcome.trial for outcome in outcomes if outcome.looks[-1].good]
    for label in sorted({_analysis(outcome.trial) for outcome in outcomes}):
        by_length = {t.duration_s: t.kind for t in unseen if _analysis(t) == label}
        fastest = by_length[min(by_length)] if by_length else "none"
        print(f"The fastest drift that went unseen, {label}: {fastest}")


def print_worst(outcomes, count):
    """Lists the trials with most time either misleading, or doubted while healthy."""

    def wrong_pct(outcome):
        onset_s = outcome.trial.onset_s
        return share_pct(
            [outcome.looks],
            lambda look: is_misleading(look) or (look.elapsed_s < onset_s and not look.good),
        )

    for index, outcome in sorted(enumerate(outcomes), key=lambda pair: -wrong_pct(pair[1]))[:count]:
        trial = outcome.trial
        words = [trial.kind, f"{trial.first('pressure_pa') / 1e6:.1f} MPa", _analysis(trial)]
        if trial.suspect:
            words.append(f"{trial.suspect} {trial.size_pct:+.2f} % from {trial.onset_s:.0f} s")
            words.append(f"change of gas: {trial.gas_change}")
        print(f"{index:4}: wrong {wrong_pct(outcome):3.0f} % of the time: {', '.join(words)}")


def print_looks(outcome):
    print(outcome.trial)
    for elapsed_s, _, error_pct, u95_pct, problems in outcome.looks:
        energy = "no energy" if error_pct is None else f"{error_pct:+6.2f} ± {u95_pct:.2f} %"
        print(f"{elapsed_s:7.0f} s  {energy}  {problems or 'good'}")


def test_good_is_true():
    outcomes = meter(campaign(seed=1, count=TRIALS))
    print_campaign(outcomes)
    assert not any(outcome.refusal for outcome in outcomes)
    assert misled_pct(outcomes) <= MOST_MISLED_PCT
    assert healthy_good_pct([o for o in outcomes if not o.trial.suspect]) >= LEAST_GOOD_PCT


def main():
    parser = ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=1)
    add("--trials", type=int, help=f"faulty ones ({TRIALS}), or for each slow ramp ({SLOW_TRIALS})")
    add("--slow", type=float, nargs="*", metavar="HOURS", help=f"ramps to 1 %% in {SLOW_HOURS}")
    add("--cycle-s", type=float, help="the polling period (10)")
    add("--worst", type=int, default=0, metavar="COUNT", help="list the worst trials")
    add(
        "--show", type=int, metavar="NUMBER", help="follow one trial of that list, with other noise"
    )
    options = parser.parse_args()
    logging.disable(logging.CRITICAL)
    if is_slow := options.slow is not None:
        ramps_s = [hours * HOUR_S for hours in options.slow or SLOW_HOURS]
        trials = slow_campaign(options.seed, options.trials or SLOW_TRIALS, ramps_s)
    else:
        trials = campaign(options.seed, options.trials or TRIALS)
    trials = [replace(trial, cycle_s=options.cycle_s or trial.cycle_s) for trial in trials]
    if options.show is not None:
        print_looks(*meter([trials[options.show]]))
        return
    outcomes = meter(trials)
    (print_slow if is_slow else print_campaign)(outcomes)
    for index, outcome in enumerate(outcomes):
        if outcome.refusal:
            print(f"The analysis of trial {index} was refused: {outcome.refusal}")
    print_worst(outcomes, options.worst)


if __name__ == "__main__":
    main()
