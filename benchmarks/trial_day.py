"""A whole day of changing gas, which the tests play in two hours."""

import pytest

from tests.changing_gas import meter_changing_gas

pytestmark = pytest.mark.timeout(0)


def test_a_day_of_changing_gas(bench):
    meter_changing_gas(bench, hours=24)
