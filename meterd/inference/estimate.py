"""The one result that every way of knowing the gas gives, and what each is asked."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from msgspec.structs import astuple

from meterd.gas.arrays import Bools, Floats
from meterd.gas.composition import to_composition
from meterd.gas.iso6976 import Properties
from meterd.inference.calibration import Calibration

Readings = Mapping[str, Floats]
"""A source's inputs by name, each with a sample along its first axis."""

Applied = Sequence[tuple[Calibration, float]]
"""A calibration and its age in seconds: for each sample, one for all, or none."""

ANALYSIS = "analysis"
"""The input that holds a known composition, with `COMPONENTS` along its second axis."""


class GasEstimate(Properties[Floats], frozen=True):
    """The gas in each sample. Every value has the broadcast shape of the readings.

    Scalar readings give NumPy scalars.
    """

    z: Floats  # at the line
    calorific_value_u95_pct: Floats
    in_range: Bools
    fractions: Floats  # of the equivalent gas, with `COMPONENTS` along an extra last axis

    @property
    def composition(self) -> dict[str, Floats]:
        """An equivalent gas: one that fits the readings, not an analysis."""
        return to_composition(self.fractions)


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
    gives_equivalent_gas: bool
    """Its composition only fits the readings, so a single component may be far out."""

    @property
    def digest(self) -> str:
        """A hash that changes whenever the models behind the source do."""

    def calibration(self, fractions: Floats, readings: Mapping[str, float]) -> Calibration:
        """Compares an analysis with the readings at its sampling. Raises if they disagree."""

    def estimate_named(self, readings: Readings, applied: Applied = ()) -> GasEstimate:
        """Estimates the gas in each sample.

        It never raises on account of the values: what it cannot judge has `in_range` false.
        """
