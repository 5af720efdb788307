"""Shortens a failing sequence for as long as it breaks the same guarantee."""

from tests.campaign.faults import FAULTS
from tests.campaign.sequences import TIMING, draw, play
from tests.campaign.sites import LATER_OPTIONS, OPTIONS

_MOST_PLAYS = 80
_SIMPLEST = 3  # options that are tried in place of a later one


def shrink(sequence, fails):
    tried = []
    while len(tried) < _MOST_PLAYS:
        for simpler in _simplifications(sequence):
            if simpler not in tried and len(tried) < _MOST_PLAYS:
                tried.append(simpler)
                if fails(simpler):
                    sequence = simpler
                    break
        else:
            break
    return sequence


def explain(seed, guarantee):
    """Tells how a seed breaks a guarantee, with a sequence that can be given to `play`."""
    short = shrink(draw(seed), lambda sequence: guarantee in play(sequence).broken)
    return (
        f"Seed {seed} breaks {guarantee}. Shortened: {play(short).broken[guarantee]}\n{short}\n"
        f"Replay it with: python -m benchmarks.trial_campaign --first {seed} --count 1"
    )


def _simplifications(sequence):
    site, steps = sequence

    def with_steps(index, *new):
        return sequence._replace(steps=(*steps[:index], *new, *steps[index + 1 :]))

    for index in range(len(steps)):
        yield with_steps(index)
    for change in _simpler(site._asdict(), OPTIONS | LATER_OPTIONS):
        yield sequence._replace(site=site._replace(**change))
    for index, step in enumerate(steps):
        for change in _simpler(step._asdict(), TIMING):
            yield with_steps(index, step._replace(**change))
        for change in _simpler(step.options, FAULTS[step.fault].options):
            yield with_steps(index, step._replace(options=step.options | change))


def _simpler(chosen, options):
    for name, values in options.items():
        earlier = dict.fromkeys(values[: values.index(chosen[name])])
        yield from ({name: value} for value in list(earlier)[:_SIMPLEST])
