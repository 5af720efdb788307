from contextlib import ExitStack

import pytest

from meterd.clock import DrivenClock
from meterd.simulator.scenario import Scenario
from meterd.simulator.server import serve_tcp
from meterd.simulator.station import Station


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def served(stack):
    """The URL of a simulated station. `run` holds the simulated run's keys."""

    def serve(server=serve_tcp, scenario=None, **run):
        settings = Scenario.model_validate({"runs": {"main": run}} | (scenario or {}))
        return stack.enter_context(server(Station(settings, DrivenClock()))).url

    return serve
