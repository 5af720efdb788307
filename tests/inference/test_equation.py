import numpy as np
import pytest

from meterd import Instruments
from meterd.gas.composition import COMPONENTS, to_fractions
from meterd.inference import cell_sensors, density_sensors
from meterd.inference.conductivity import READINGS, cell_readings
from tests.gases import GASES, gas, named, truth

STEP = 1e-6


def line_readings(composition, pascal):
    rows, _ = truth(composition, [[278], [303]], pascal)
    carbon_dioxide = np.full(len(rows), composition["carbon_dioxide"])
    fractions = np.tile(to_fractions(composition), (len(rows), 1))
    return named(rows) | {"carbon_dioxide": carbon_dioxide}, fractions


@pytest.mark.parametrize("name", GASES)
@pytest.mark.parametrize("hydrogen", [0, 0.1])
def test_it_gives_the_pressure_and_sound_speed_of_gerg_2008(name, hydrogen):
    found = density_sensors.respond(*line_readings(gas(name, hydrogen=hydrogen), [2e5, 2e6, 6e6]))
    assert np.abs(found.misfits).max() < 5e-4  # half of what GERG-2008 itself claims


@pytest.mark.parametrize("cell", [False, True])
def test_the_slopes_are_those_of_the_misfits(cell):
    readings, fractions = line_readings(gas(hydrogen=0.02), [5e5, 6e6])
    sensors = density_sensors.density_sensors(Instruments())
    if cell:
        readings = dict(zip(READINGS, cell_readings(fractions, 293.15, 110e3), strict=False))
        sensors = cell_sensors.cell_sensors(Instruments())
    here = sensors.respond(readings, fractions)
    for index, step in enumerate(STEP * np.eye(here.slopes.shape[-1])):
        more, errors = np.split(step, [len(COMPONENTS)])
        there = sensors.respond(sensors.corrected(readings, errors[None]), fractions + more)
        # The cell's slopes leave out its slight change of density.
        assert (there.misfits - here.misfits) / STEP == pytest.approx(
            here.slopes[..., index], abs=0.02 if cell else 1e-3, rel=5e-3
        )
