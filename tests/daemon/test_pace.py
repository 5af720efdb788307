import subprocess
import sys
from itertools import pairwise

from meterd.daemon.service import next_due_s


def starts_s(durations_s):
    due_s, now_s, starts = 0.0, 0.0, []
    for duration_s in durations_s:
        starts.append(began_s := max(due_s, now_s))
        due_s, now_s = next_due_s(due_s, began_s, 1.0), began_s + duration_s
    return starts


def test_a_long_cycle_costs_no_sample():
    assert starts_s([0.5, 1.25, 0.5, 0.5, 0.5]) == [0, 1, 2.25, 3, 4]


def test_a_stall_is_not_followed_by_a_burst():
    gaps_s = [b - a for a, b in pairwise(starts_s([0, 30, 0, 0, 0]))]
    assert gaps_s == [1, 30, 0.5, 1]


def test_what_loading_coolprop_has_freed_goes_back_to_the_system():
    script = """
import psutil
from meterd import coolprop
from meterd.daemon import memory
coolprop.forgo_saturation_curves()
coolprop.load_coolprop()
before = psutil.Process().memory_info().rss
memory.give_back()
print(before - psutil.Process().memory_info().rss)
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) > 10e6
