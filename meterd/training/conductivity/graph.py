"""The arithmetic of a sensor cell's set, stage by stage.

Sound speed and CO2 all but fix the molar mass. What tells nitrogen from hydrocarbons is how far
the conductivity, and its rise with temperature, are from those of a typical gas of that mass.
These two residuals are shrunk by as much as error could explain them. A network that was fitted
to exact readings then turns them into a pseudo-gas, so one model serves any instruments.
"""

import numpy as np

from meterd.gas.arrays import Floats
from meterd.inference.card import ValidRange
from meterd.inference.conductivity import OUTPUTS, READINGS, UNCERTAINTIES
from meterd.training.conductivity.cases import KELVIN, PASCAL, TYPICAL, parts
from meterd.training.density.graph import UNCOVERED_U95_PCT
from meterd.training.estimators.polynomial import cubic_monomials
from meterd.training.gases.equivalent_gas import CALORIFIC_VALUE_KJ, MOLAR_MASS_G
from meterd.training.graph import Value, linear, op, placeholder, stack, to_onnx, where
from meterd.training.networks import Network

VALID = (
    ValidRange("temperature_k", *KELVIN),
    ValidRange("pressure_pa", *PASCAL),
    ValidRange("sound_speed_m_s", 330.0, 475.0),
    ValidRange("thermal_conductivity_w_m_k", 0.02, 0.042),
    ValidRange("carbon_dioxide", -0.002, 0.205),
    ValidRange("hot_thermal_conductivity_w_m_k", 0.028, 0.045),
)
UNCERTAINTY_ROWS = len(UNCERTAINTIES) + 1
# Beyond these, U95 has not been fitted.
MAX_UNCERTAINTY = np.array([1.0, 5.0, 0.5, 2.0, 0.005, 1.0])
_MIN_UNCERTAINTY = np.array([0.01, 0.5, 0.005, 0.002, 5e-5, 0.01])  # less makes no difference
_GAS_G_MOL = (15.9, 24.7)
_MAX_DEVIATION = 6.0  # standard deviations
_LEAST_SPREAD = 1e-4
_NO_READING = 1e6  # a variance


class CellInputs:
    """The graph's input, and what follows from it with nothing fitted."""

    def __init__(self) -> None:
        table = placeholder("readings", (len(READINGS) + UNCERTAINTY_ROWS, None))
        temperature, pressure, sound_speed, cold, self.carbon_dioxide, hot = map(
            table.row, range(len(READINGS))
        )
        self.uncertainties = table.rows(range(len(READINGS), len(READINGS) + UNCERTAINTY_ROWS))
        self.no_hot = op("IsNaN", hot, dtype=np.bool_)
        hot = where(self.no_hot, VALID[5].lowest, hot)
        self.checked = stack(table.rows(range(5)), hot)
        self.conduction = op("Log", stack(cold, hot / cold))
        lightness = op("Log", sound_speed * sound_speed / temperature)
        state = stack(temperature, pressure, lightness, self.carbon_dioxide)
        middle, half = np.array([[298, 140e3, 6.3, 0.1], [26, 60e3, 0.25, 0.1]])
        self.state = linear(np.diag(1 / half), state, -middle / half).clip(-1.3, 1.3)
        self.monomials = cubic_monomials(self.state, 4)
        # NaN if a reading is no usable number, and otherwise zero. Clipping would hide it.
        positive = stack(temperature, pressure, sound_speed, cold, hot)
        self.nan_mask = linear(np.ones(6), stack(op("Log", positive), self.carbon_dioxide) * 0.0)

    def residuals(self, typical: Floats) -> Value:
        return self.conduction - linear(typical, self.monomials)


class Shrinkage:
    """The Gaussian posterior mean of the residuals, and their Mahalanobis distance as read.

    `sizes` gives their standard deviations among gases from the state, and `rho` their correlation.
    `noise` takes squared uncertainties to the two variances and the covariance.
    """

    def __init__(
        self, readings: CellInputs, typical: Floats, sizes: Network, rho: float, noise: Floats
    ) -> None:
        self.readings = readings
        residuals = readings.residuals(typical)
        spread = op("Max", sizes(readings.state), _LEAST_SPREAD)
        one, two = spread.row(0), spread.row(1)
        gases = stack(one * one, two * two, one * two * rho)
        total = gases + linear(noise, readings.uncertainties * readings.uncertainties)
        a, b, c = total.row(0), where(readings.no_hot, _NO_READING, total.row(1)), total.row(2)
        first, second = residuals.row(0), residuals.row(1)
        weights = stack(b * first - c * second, a * second - c * first) / (a * b - c * c)
        self.deviation = op("Sqrt", op("Abs", linear(np.ones(2), weights * residuals)))
        shrunk = gases.rows([0, 1]) * weights + gases.row(2) * weights.rows([1, 0])
        limit = spread * _MAX_DEVIATION
        shrunk = op("Max", op("Min", shrunk, limit), limit * -1.0)
        self.features = stack(readings.state, shrunk)
        stated = op("Min", readings.uncertainties, MAX_UNCERTAINTY[:, None])
        self.u95_features = stack(
            readings.state,
            op("Softsign", (shrunk / spread * 0.5).astype(np.float32)).astype(np.float64),
            self.deviation.clip(0, _MAX_DEVIATION),
            op("Log", spread),
            op("Log", stack(a, op("Min", b, 1e-2)) / gases.rows([0, 1])),
            readings.no_hot.astype(np.float64),
            op("Log", stated + _MIN_UNCERTAINTY[:, None]),
        )


class PseudoGas:
    """The inferred four-part gas. Where a share would go negative, the molar mass is kept."""

    def __init__(self, before: Shrinkage, mass: Network, nitrogen: Network) -> None:
        self.before = before
        self.molar_mass_g = mass(before.features)
        members = parts(TYPICAL)
        methane_g, *others_g = members @ MOLAR_MASS_G
        nitrogen_g, heavy_g, carbon_dioxide_g = np.subtract(others_g, methane_g)
        carbon_dioxide = before.readings.carbon_dioxide.clip(0, VALID[4].highest)
        excess_g = self.molar_mass_g.clip(*_GAS_G_MOL) - methane_g
        excess_g = op("Max", excess_g - carbon_dioxide * carbon_dioxide_g, 0.0)
        inert = op("Min", nitrogen(before.features).clip(0, 0.3), excess_g / nitrogen_g)
        heavy = op("Max", (excess_g - inert * nitrogen_g) / heavy_g, 0.0)
        shares = stack(1 - inert - heavy - carbon_dioxide, inert, heavy, carbon_dioxide)
        self.calorific_value_kj = linear(members @ CALORIFIC_VALUE_KJ, shares)
        self.fractions = op("Gemm", shares + before.readings.nan_mask, members, transA=1)
        self.features = stack(before.u95_features, inert, heavy).astype(np.float32)

    def finish(self, log_u95: Network) -> bytes:
        readings, deviation = self.before.readings, self.before.deviation
        limits = [(i.lowest, i.highest) for i in VALID] + [(0, most) for most in MAX_UNCERTAINTY]
        checked = stack(readings.checked, readings.uncertainties, self.molar_mass_g, deviation)
        in_range = checked.within([*limits, _GAS_G_MOL, (0, _MAX_DEVIATION)])
        u95_pct = op("Exp", log_u95(self.features))
        u95_pct = where(in_range, u95_pct, op("Max", u95_pct, UNCOVERED_U95_PCT))
        outputs = (self.fractions, u95_pct.astype(np.float64) + readings.nan_mask, in_range)
        return to_onnx(dict(zip(OUTPUTS, outputs, strict=True)))
