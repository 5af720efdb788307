"""20,000 seeded sequences of faults, on every core: `python -m benchmarks.trial_campaign`."""

import argparse
import sys
import time
from collections import Counter, defaultdict
from multiprocessing import Pool

from tests.campaign.faults import FAULTS
from tests.campaign.sequences import draw, guarantee_names, play
from tests.campaign.shrinking import explain


def play_seed(seed):
    started_s = time.process_time()
    return seed, play(draw(seed)), time.process_time() - started_s


def campaign(seeds, pool, shortened):
    """Prints the results, and says whether any sequence failed."""
    faults, exercised, failures = Counter(), Counter(), defaultdict(list)
    failed, cpu_s, worst = 0, 0, (0, seeds[0])
    for done, (seed, outcome, cost_s) in enumerate(pool.imap(play_seed, seeds, 5), 1):
        faults += outcome.faults
        exercised.update(outcome.exercised)
        for guarantee, complaint in outcome.broken.items():
            failures[guarantee].append(seed)
            print(f"  {seed}: {guarantee}: {complaint}", flush=True)
        failed, cpu_s = failed + bool(outcome.broken), cpu_s + cost_s
        worst = max(worst, (outcome.volume_error, seed))
        if done % 100 == 0 or done == len(seeds):
            print(f"{done:,} played, {failed:,} failed, {cpu_s / done:.2f} s each", flush=True)

    print("\nFaults drawn:", ", ".join(f"{name} {faults[name]:,}" for name in FAULTS))
    print(f"\n{'Guarantee':<44}{'exercised':>10}{'broken':>8}")
    for name in guarantee_names():
        print(f"{name:<44}{exercised[name]:>10,}{len(failures.get(name, ())):>8,}")
    print(f"\nWorst volume error after two faults: {worst[0]:.2%}, with seed {worst[1]}")
    cases = [(seed, name) for name in sorted(failures) for seed in failures[name][:shortened]]
    for explanation in pool.starmap(explain, cases, 1):
        print(f"\n{explanation}")
    return bool(failed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--jobs", type=int, help="processes; one for each core without it")
    parser.add_argument("--shorten", type=int, default=1, help="failures of each guarantee")
    options = parser.parse_args()
    with Pool(options.jobs) as pool:
        return campaign(range(options.first, options.first + options.count), pool, options.shorten)


if __name__ == "__main__":
    sys.exit(main())
