"""The window, on a modelled link: a queue, a rate and a round trip."""

from collections import deque

import pytest

from meterd.outputs.mqtt.pacing import Pacer

STEP_S, MESSAGE_BYTES = 0.01, 1000


class Link:
    def __init__(self, round_trip_s):
        self._pacer, self._round_trip_s, self._answers = Pacer(), round_trip_s, deque()
        self._now_s = self._free_s = 0.0
        self._mid = 0

    def saturate(self, bytes_s, seconds, listens_each=1):
        """Sends whenever it may. Gives the share of the rate used, and the longest queue in s."""
        pacer, first, longest_s = self._pacer, self._mid, 0.0
        for step in range(round(seconds / STEP_S)):
            self._now_s += STEP_S
            if step % listens_each:
                continue
            pacer.waited(STEP_S)
            while self._answers and self._answers[0][0] <= self._now_s:
                pacer.answered(self._answers.popleft()[1], self._now_s)
            pacer.listened(self._now_s)
            while pacer.clear and len(self._answers) < 200:
                self._mid += 1
                pacer.wrote(MESSAGE_BYTES)
                pacer.asked(self._mid, self._now_s)
                self._free_s = max(self._free_s, self._now_s) + MESSAGE_BYTES / bytes_s
                self._answers.append((self._free_s + self._round_trip_s, self._mid))
                longest_s = max(longest_s, self._free_s - self._now_s)
        return (self._mid - first) * MESSAGE_BYTES / (bytes_s * seconds), longest_s


@pytest.mark.parametrize("round_trip_s", [0.001, 0.1, 0.7, 2])
@pytest.mark.parametrize("bytes_s", [2e3, 5e4])
def test_the_link_is_used_and_its_queue_stays_short(bytes_s, round_trip_s):
    used, longest_s = Link(round_trip_s).saturate(bytes_s, 120)
    assert used > 0.85
    assert longest_s < 3


def test_the_window_follows_a_link_that_slows_and_recovers():
    link = Link(0.1)
    link.saturate(2e4, 20)
    link.saturate(2e3, 30)
    assert link.saturate(2e3, 30)[1] < 3
    assert link.saturate(2e4, 30)[0] > 0.85


def test_a_daemon_too_busy_to_listen_does_not_take_a_fast_link_for_slow():
    link = Link(0.001)
    link.saturate(1e7, 30, listens_each=300)
    used, _ = link.saturate(1e7, 30, listens_each=300)
    assert used * 1e7 * 30 == pytest.approx(10 * 200 * MESSAGE_BYTES)
