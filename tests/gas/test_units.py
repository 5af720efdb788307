import pytest

from meterd.errors import InputError
from meterd.gas.units import is_unit, unit


@pytest.mark.parametrize(
    ("dimension", "spelling", "value", "si"),
    [
        ("pressure", "PSI", 14.695949, 101_325),
        ("temperature", "degF", 32, 273.15),
        ("temperature", "°C", -40, 233.15),
        ("density", "lb/ft3", 1, 16.018463),
        ("flow", "m³/hr", 3600, 1),
        ("speed", "ft_s", 1, 0.3048),
        ("pressure", "hPa", 1013.25, 101_325),
        ("temperature", "ºC", 0, 273.15),
        ("temperature", "Â°C", 0, 273.15),
        ("temperature", "\udcb0C", 0, 273.15),
        ("speed", "m·s⁻¹", 400, 400),
        ("water content", "lb/MMscf", 1, 2.105973e-5),
        ("water content", "mg/Sm³", 16.016, 2.105973e-5),
        ("molality", "mol/kg H2O", 1.5, 1.5),
        ("mass", "Mt", 2, 2e9),
        ("mass", "lb", 1, 0.45359237),
        ("energy", "MMBtu", 1, 1.055056e9),
    ],
)
def test_conversion_both_ways(dimension, spelling, value, si):
    assert unit(dimension, spelling).to_si(value) == pytest.approx(si, rel=1e-6)
    assert unit(dimension, spelling).from_si(si) == pytest.approx(value, rel=1e-6)


def test_unknown_unit_lists_the_known():
    with pytest.raises(InputError, match="kPa"):
        unit("pressure", "furlongs")


@pytest.mark.parametrize(
    ("dimension", "spelling"),
    [
        ("pressure", "barü"),
        ("pressure", "bar\udcfc"),
        ("pressure", "bar (изб)"),
        ("mass", "mt"),
        ("mass", "MT"),
        ("mass", "T"),
        ("molality", "mmol/kg"),
        ("water content", "mg/Nm3"),
        ("water content", "ppmw"),
    ],
)
def test_a_spelling_that_may_mean_something_else_is_refused(dimension, spelling):
    with pytest.raises(InputError, match=f"unknown {dimension} unit"):
        unit(dimension, spelling)


def test_t_in_a_table_is_no_unit():
    assert not is_unit("t")
