"""The arithmetic of a density and sound speed set, from readings to the estimate, stage by stage.

Training runs each stage to get the inputs of the next, so nothing here is written twice.
"""

import numpy as np

from meterd.gas.arrays import Floats
from meterd.gas.composition import INDEX
from meterd.gas.units import GAS_CONSTANT_J_MOL_K
from meterd.inference.analyser import OUTPUTS, READINGS, UNCERTAINTIES
from meterd.inference.card import Switch, ValidRange
from meterd.training.estimators.polynomial import cubic_monomials, polynomial
from meterd.training.gases.equivalent_gas import (
    CALORIFIC_VALUE_KJ,
    MOLAR_MASS_G,
    at_reference,
    equivalent_gas,
)
from meterd.training.graph import Value, constant, linear, op, placeholder, stack, to_onnx, where
from meterd.training.networks import Network

# 250 to 335 K, 0.1 to 10 MPa and 20 % of hydrogen, with room for instrument error at the ends.
VALID = (
    ValidRange("temperature_k", 249.0, 336.0),
    ValidRange("pressure_pa", 0.095e6, 10.1e6),
    ValidRange("density_kg_m3", 0.4, 280.0),
    ValidRange("sound_speed_m_s", 250.0, 620.0),
    ValidRange("hydrogen", 0.0, 0.205),
    ValidRange("carbon_dioxide", -0.002, 0.205),
)
UNCOVERED_U95_PCT = 20.0  # the least that is claimed out of range: what inert gas alone could do
_GAS_G_MOL = (15.0, 26.0)  # with room for instrument error
_KJ_G = (28.0, 55.6)  # from the leanest gas covered to methane
_KAPPA_SPREAD = 0.004  # of ln κ, among natural gases of one density
_DEVIATION = (-100, 100)  # in such spreads; a backstop, since a network cannot judge far outside
_HYDROGEN_G = float(MOLAR_MASS_G[INDEX["hydrogen"]])
HYDROGEN_KJ = float(CALORIFIC_VALUE_KJ[INDEX["hydrogen"]])

# Model switching by feature range (MSM-FR). The thresholds are those of table 7 in "A Natural Gas
# Energy Metering Method Based on Density-Sound Velocity Correlation".
DENSITY = Switch("z", "density_kg_m3", 52.26, second_expert_above=True, band=4.0)
SOUND_SPEED = Switch("z", "sound_speed_m_s", 400.54, second_expert_above=False, band=8.0)
COMPRESSION = Switch("calorific_value", "z", 0.8542, second_expert_above=False, band=0.02)
SWITCHES = (DENSITY, SOUND_SPEED, COMPRESSION)


class DensityInputs:
    """The graph's input, and what follows from it with nothing fitted."""

    def __init__(self) -> None:
        table = placeholder("readings", (len(READINGS) + len(UNCERTAINTIES), None))
        single = table.astype(np.float32)
        self.temperature, self.pressure, self.density, self.sound_speed = map(single.row, range(4))
        self.uncertainties = single.rows(range(len(READINGS), len(READINGS) + len(UNCERTAINTIES)))
        optional = table.rows([4, 5])
        absent = op("IsNaN", optional, dtype=np.bool_)
        optional = where(absent, 0.0, optional)
        self.checked = stack(table.rows(range(4)), optional)
        self.declared_hydrogen = optional.row(0).clip(0, VALID[4].highest)
        self.hydrogen = self.declared_hydrogen.astype(np.float32)

        # Ratios come before logarithms. A difference of logarithms would lose the digits of κ.
        density_per_pa = self.density / self.pressure
        self.log_kappa = op("Log", density_per_pa * self.sound_speed * self.sound_speed)
        self.mass_over_z = density_per_pa * self.temperature * (1e3 * GAS_CONSTANT_J_MOL_K)
        state = stack(1 / self.temperature, self.density, 1 / self.mass_over_z, self.hydrogen)
        middle, half = np.array([[3.5e-3, 120, 0.05, 0.1], [0.55e-3, 120, 0.03, 0.1]])
        self.state = linear(np.diag(1 / half), state, -middle / half).clip(-1.4, 1.4)
        self.monomials = cubic_monomials(self.state, 4)

        # A CO2 reading counts for less as its uncertainty nears the spread among gases.
        uncertainty = self.uncertainties.row(4)
        trust = where(absent.row(1), 0.0, 1e-4 / (1e-4 + uncertainty * uncertainty))
        self.carbon_dioxide = stack(trust, trust * optional.row(1).astype(np.float32).clip(0, 0.25))

    def without_hydrogen(self, molar_mass_g: Value) -> Value:
        return (molar_mass_g - _HYDROGEN_G * self.hydrogen) / (1 - self.hydrogen)


class ZStage:
    """The stage that gives Z: polynomials for a typical gas's κ and Z, and experts to correct it.

    How far κ is from typical is what tells inert gas from heavy hydrocarbons. It is a few parts
    in a thousand, which a network would not find unaided.
    """

    def __init__(self, readings: DensityInputs, typical_kappa: Floats, typical_z: Floats) -> None:
        self.readings = readings
        self.typical = polynomial(readings.monomials, typical_z)  # ln Z over density
        residual = readings.log_kappa - polynomial(readings.monomials, typical_kappa)
        # Variances of ln κ = ln(c²ρ/P): in all, then from each instrument, above a floor.
        effects = np.array([5e-4, 1e-2, 1e-2, 2e-2, 0]) ** 2
        squares = readings.uncertainties * readings.uncertainties
        variances = linear(
            np.vstack([effects, np.diag(effects)[:4]]),
            squares,
            np.square([_KAPPA_SPREAD, 1e-4, 5e-4, 5e-4, 5e-4]),
        )
        self.deviation = residual / op("Sqrt", variances.row(0))
        typical_mass = readings.mass_over_z * self._z(self.typical)
        self.features = stack(
            readings.state,
            op("Min", readings.pressure, 12e6),
            readings.without_hydrogen(typical_mass).clip(*_GAS_G_MOL),
            op("Softsign", self.deviation * 0.2),
            op("Log", variances),
            op("Log", linear([effects], squares, 1e-7)),
            readings.carbon_dioxide,
        )
        dense = _second_share(DENSITY, readings.density)
        self.share = dense * _second_share(SOUND_SPEED, readings.sound_speed)

    def z(self, first: Network, second: Network) -> Value:
        return self._z(self.typical + _blend(first, second, self))

    def _z(self, log_z_over_density: Value) -> Value:
        return op("Exp", (log_z_over_density * self.readings.density).clip(-1.2, 0.1))


class CalorificValueStage:
    """The stage that gives molar mass, and calorific value per gram, which inert gas moves most."""

    def __init__(self, before: ZStage, z: Value) -> None:
        self.readings, self.z, self.deviation = before.readings, z, before.deviation
        self.molar_mass_g = self.readings.mass_over_z * z
        self.gas_mass_g = self.readings.without_hydrogen(self.molar_mass_g)
        self.features = stack(before.features, z, self.gas_mass_g.clip(*_GAS_G_MOL))
        self.share = _second_share(COMPRESSION, z)

    def kj_per_g(self, first: Network, second: Network) -> Value:
        """The calorific value of the gas without its hydrogen."""
        return op("Exp", _blend(first, second, self)).clip(*_KJ_G)

    def calorific_value_kj(self, kj_per_g: Value) -> Value:
        hydrogen = self.readings.hydrogen
        return (1 - hydrogen) * self.gas_mass_g * kj_per_g + hydrogen * HYDROGEN_KJ


def finish(
    stage: CalorificValueStage,
    kj_per_g: Value,
    composition: Network,
    uncertainty: tuple[Value, Value],
    valid: tuple[ValidRange, ...] = VALID,
) -> bytes:
    """Writes the whole model. `uncertainty` is U95 in %, and the readings' plausibility."""
    readings, (u95_pct, plausibility) = stage.readings, uncertainty
    limits = [(i.lowest, i.highest) for i in valid] + [_GAS_G_MOL, _DEVIATION]
    checked = stack(readings.checked, stack(stage.gas_mass_g, stage.deviation).astype(np.float64))
    # The plausibility is negative where no covered gas gives such readings.
    in_range = checked.within(limits) & (plausibility >= 0.0)

    # NaN if a reading is not a positive number, and otherwise zero. Clipping would hide it.
    line = stack(readings.temperature, readings.pressure, readings.density, readings.sound_speed)
    nan_mask = linear(np.ones(4), op("Log", line) * 0.0).astype(np.float64)

    gas_mass_g = stage.gas_mass_g.clip(*_GAS_G_MOL)
    wanted = stack(gas_mass_g, gas_mass_g * kj_per_g)
    fractions = equivalent_gas(
        composition, wanted, readings.carbon_dioxide, readings.declared_hydrogen + nan_mask
    )
    u95_pct = where(in_range, u95_pct, op("Max", u95_pct, UNCOVERED_U95_PCT))
    figures = stack(
        (stage.molar_mass_g * 1e-3).astype(np.float64),
        at_reference(fractions, stage.calorific_value_kj(kj_per_g).astype(np.float64)),
        stack(stage.z, u95_pct).astype(np.float64),
    )
    outputs = (figures + nan_mask, op("Squeeze", in_range, constant([0], np.int64)), fractions)
    return to_onnx(dict(zip(OUTPUTS, outputs, strict=True)))


def _second_share(switch: Switch, feature: Value) -> Value:
    """The second expert's share by one switch. It ramps from 0 to 1, so no output has a step."""
    slope = (1 if switch.second_expert_above else -1) / switch.band
    # ONNX's name for clip(alpha x + beta, 0, 1).
    return op("HardSigmoid", feature, alpha=slope, beta=0.5 - slope * switch.threshold)


def _blend(first: Network, second: Network, stage: ZStage | CalorificValueStage) -> Value:
    usual = first(stage.features)
    return usual + stage.share * (second(stage.features) - usual)
