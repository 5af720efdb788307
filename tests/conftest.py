import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

from meterd.coolprop import forgo_saturation_curves

os.environ.pop("PYTHONUNBUFFERED", None)  # commands must buffer their output as they do for users
forgo_saturation_curves()  # as the command does, and before the simulator loads CoolProp

from meterd.simulator.scenario import Scenario  # noqa: E402
from meterd.testing import Bench  # noqa: E402
from tests.support import MOSQUITTO, Mosquitto, write_config  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A long test that started last would keep one worker busy while the others stand idle.
FIRST = ("tests/campaign/", "tests/test_scorers.py", "tests/web/test_page.py", "tests/training/")


def pytest_xdist_auto_num_workers():
    return os.cpu_count() + 1  # many tests wait for a real process or clock


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [not item.nodeid.startswith(start) for start in FIRST])


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data and scorers, which is no part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the reference data in ../shared is absent")
    return folder


@pytest.fixture
def mosquitto(tmp_path):
    """Makes real brokers, and stops them afterwards."""
    if not MOSQUITTO:
        pytest.skip("Mosquitto is not installed")
    with ExitStack() as stack:
        yield lambda *lines, **options: stack.enter_context(Mosquitto(tmp_path, *lines, **options))


@pytest.fixture
def bench(tmp_path):
    """Makes a site on fake devices and a driven clock. `run` holds the simulated run's keys."""
    with ExitStack() as stack:

        def make(config=None, *, clock=None, scenario=None, **run):
            scenario = Scenario.model_validate({"runs": {"main": run}} | (scenario or {}))
            path = write_config(tmp_path, config)
            return stack.enter_context(Bench(path, scenario, clock))

        yield make
