import pytest
from threadpoolctl import threadpool_limits

from meterd.training.density import fitting
from meterd.training.gases import samples


@pytest.fixture
def fewer_states(monkeypatch):
    monkeypatch.setattr(samples, "_QUICK_STATES", samples._QUICK_STATES // 4)


@pytest.fixture
def quarter_size(fewer_states, monkeypatch):
    """Shrinks a quick run. Only a site's gain over the default set needs all of its effort."""
    monkeypatch.setattr(fitting, "_QUICK_EFFORT", fitting._QUICK_EFFORT / 4)


@pytest.fixture(autouse=True)
def one_thread():
    """As in a recipe: threads only slow matrices this small."""
    with threadpool_limits(1):
        yield
