"""The one result that every way of knowing the gas gives, and what each is asked."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from msgspec.structs import astuple

from meterd.gas.arrays import Bools, Floats
from meterd.gas.composition import to_composition
from meterd.gas.iso6976 import Properties
from meterd.gas.units import GAS_CONSTANT_J_MOL_K
from meterd.inference.instruments import Instruments
from meterd.inference.site_model import SiteModel

Readings = Mapping[str, Floats]
"""A source's inputs by name, each with a sample along its first axis."""

Sites = Sequence[SiteModel]
"""What analyses have taught: one for each sample, one for all, or none."""

TIME = "time_s"
"""The input that holds Unix time. Only a source that has learned a site takes note of it."""

ANALYSIS = "analysis"
"""The input that holds a known composition, with `COMPONENTS` along its second axis."""

FAULT_LIKELIER = 0.5
"""From this `fault` on, an estimate rests on an instrument's fault, and is not `in_range`."""


class GasEstimate(Properties[Floats], frozen=True):
    """The gas in each sample. Every value has the broadcast shape of the readings.

    Scalar readings give NumPy scalars.
    """

    # At the line. It takes up what analyses show of the errors in pressure and temperature, so that
    # the readings as given, with this Z, give the best molar density.
    z: Floats
    calorific_value_u95_pct: Floats
    line_energy_mj_m3: Floats  # gross, in one cubic metre of the line
    energy_u95_pct: Floats  # with pressure and temperature, but without the flowmeter
    fault: Floats  # the probability that an instrument has failed, as far as analyses tell
    in_range: Bools
    fractions: Floats  # of the equivalent gas, with `COMPONENTS` along an extra last axis

    @property
    def composition(self) -> dict[str, Floats]:
        """An equivalent gas: one that fits the readings, not an analysis."""
        return to_composition(self.fractions)


def at_line(
    gas: Properties[Floats],
    z: Floats,
    u95_pct: Floats,
    in_range: Bools,
    fractions: Floats,
    line: Readings,
    stated: Instruments,
) -> GasEstimate:
    """Completes an estimate of the gas with the energy in the line, and its uncertainty."""
    kelvin, pascal = line["temperature_k"], line["pressure_pa"]
    with np.errstate(all="ignore"):
        # 1 - Z grows about as the square of calorific value, and so adds to each error.
        dense = 1 / z
        of_gas = (2 * dense - 1) * u95_pct
        of_pressure = dense * (200 * stated.pressure(pascal))
        of_temperature = 200 * stated.warmth(kelvin, z)
        energy_u95_pct = (of_gas**2 + of_pressure**2 + of_temperature**2) ** 0.5
        energy_mj_m3 = (
            gas.gross_heat_j_mol * pascal * dense / (kelvin * (1e6 * GAS_CONSTANT_J_MOL_K))
        )
    own = (z, u95_pct, energy_mj_m3, energy_u95_pct, np.zeros(z.shape)[()], in_range, fractions)
    return GasEstimate(*astuple(gas)[: len(Properties.__struct_fields__)] + own)


def rearranged(change: Callable[..., Any], *estimates: GasEstimate) -> GasEstimate:
    """Applies a function to each array, taking that array from all the estimates at once."""
    references, *arrays = zip(*map(astuple, estimates), strict=True)
    return GasEstimate(references[0], *(change(*alike) for alike in arrays))


class GasSource(Protocol):
    """A way of knowing the gas, as the cycle sees it. Runs that share one are estimated at once."""

    inputs: tuple[str, ...]
    """The names of the readings that it needs. The line's temperature and pressure are two."""
    optional_inputs: tuple[str, ...]
    """Those that it also takes. NaN, or leaving one out, means that there is no such reading."""
    instruments: Instruments

    gives_equivalent_gas: bool
    """Its composition only fits the readings, so a single component may be far out."""

    @property
    def digest(self) -> str:
        """A hash that changes whenever the models behind the source do."""

    def estimate_named(self, readings: Readings, sites: Sites = ()) -> GasEstimate:
        """Estimates the gas in each sample.

        It never raises on account of the values: what it cannot judge has `in_range` false.
        """
