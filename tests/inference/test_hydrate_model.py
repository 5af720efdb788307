import shutil

import msgspec
import numpy as np
import pytest

from meterd.errors import InputError
from meterd.gas.composition import COMPONENTS, to_fractions
from meterd.inference import hydrate
from meterd.inference.card import CARD_FILE, ValidRange
from meterd.inference.hydrate import HydrateModel
from meterd.inference.model_set import find_model_set, read_card
from meterd.training.job import to_json
from meterd.training.recipes.hydrate import draw_states

pytestmark = pytest.mark.filterwarnings("error")

GAS = to_fractions({"methane": 0.92, "ethane": 0.05, "propane": 0.015, "nitrogen": 0.015})
PHYSICAL = HydrateModel("physical")


@pytest.fixture
def no_fallback(monkeypatch):
    for name in ("formation_temperature_k", "formation_pressure_pa"):
        monkeypatch.setattr(hydrate.equilibrium, name, lambda *_: pytest.fail("fell back"))


def copy_without(folder, name):
    """The shipped set, less one file or one input."""
    shutil.copytree(find_model_set("hydrate"), folder, dirs_exist_ok=True)
    card = read_card(folder)
    card.sha256.pop(name, None)
    inputs = tuple(one for one in card.inputs if one.name != name)
    (folder / CARD_FILE).write_bytes(to_json(msgspec.structs.replace(card, inputs=inputs)))
    return folder


def test_the_shipped_set_follows_the_physical_model():
    rng = np.random.default_rng(5)
    gases, pascal, ln_activity = draw_states(5000, rng)
    model, kelvin = HydrateModel(), rng.uniform(245, 305, 5000)
    state = gases, pascal, ln_activity
    np.testing.assert_allclose(model.temperature_k(*state), PHYSICAL.temperature_k(*state), 0, 0.01)
    state = gases, kelvin, ln_activity
    np.testing.assert_allclose(model.pressure_pa(*state), PHYSICAL.pressure_pa(*state), 0.01)


def test_the_graphs_alone_cover_a_pipeline_gas_monotonically(no_fallback):
    pascal, ln_activity = np.geomspace(1e5, 30e6, 300), np.linspace(-0.4, 0, 100)[:, None]
    kelvin = HydrateModel().temperature_k(GAS, pascal, ln_activity)
    assert np.isneginf(kelvin[:, 0]).all()
    kelvin = np.maximum(kelvin, 245)
    assert np.diff(kelvin, axis=1).min() >= 0
    assert np.diff(kelvin, axis=0).min() > -1e-3  # flat over ice
    assert np.all(np.diff(HydrateModel().pressure_pa(GAS, np.linspace(250, 295, 300))) > 0)


def test_outside_the_range_the_physical_model_answers():
    gases = np.array([GAS, to_fractions({"carbon_dioxide": 1}), GAS / 2, np.nan * GAS])
    pascal = np.array([np.nan, np.inf, -1, 0, 1e4, 2e6, 1e8, 2e8])[:, None]
    state = gases, pascal, np.array([0, 0.1, -1, np.nan])[:, None, None]
    found = HydrateModel().temperature_k(*state)
    np.testing.assert_allclose(found, PHYSICAL.temperature_k(*state), atol=1e-3)


def test_shapes():
    assert isinstance(HydrateModel().temperature_k(GAS, 5e6), float)
    assert HydrateModel().pressure_pa(np.empty((0, len(COMPONENTS))), 280).shape == (0,)


def test_a_missing_pressure_graph_is_found_by_inversion(tmp_path, no_fallback):
    model = HydrateModel(copy_without(tmp_path, hydrate.PRESSURE_FILE))
    kelvin = np.array([260, 275, 290])
    assert model.pressure_pa(GAS, kelvin) == pytest.approx(
        HydrateModel().pressure_pa(GAS, kelvin), rel=1e-3
    )


def test_a_set_without_inhibitors_leaves_them_to_the_physical_model(tmp_path, monkeypatch):
    model = HydrateModel(copy_without(tmp_path, "ln_water_activity"))
    monkeypatch.setattr(hydrate.equilibrium, "formation_temperature_k", lambda *_: 1.0)
    fresh, inhibited = model.temperature_k(GAS, 5e6, [0, -0.1])
    assert fresh > 280
    assert inhibited == 1


def test_unusable_sets_are_refused(tmp_path):
    with pytest.raises(InputError, match="not hydrate models"):
        HydrateModel("default")
    with pytest.raises(InputError, match="gives no range"):
        HydrateModel(copy_without(tmp_path, "pressure_pa"))


def test_a_missing_temperature_graph_is_found_by_inversion(tmp_path, no_fallback):
    folder = copy_without(tmp_path, hydrate.TEMPERATURE_FILE)
    card = read_card(folder)  # inversion needs an answer over the whole stated range
    inputs = tuple(
        ValidRange(one.name, 255, 290) if one.name == "temperature_k" else one
        for one in card.inputs
    )
    (folder / CARD_FILE).write_bytes(to_json(msgspec.structs.replace(card, inputs=inputs)))
    assert HydrateModel(folder).temperature_k(GAS, 3e6) == pytest.approx(
        HydrateModel().temperature_k(GAS, 3e6), abs=0.01
    )
