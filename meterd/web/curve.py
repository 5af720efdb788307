"""A run's hydrate curve, worked out as the limits of its alarms are."""

import math

import numpy as np
from msgspec import Struct

from meterd.errors import MeterdError
from meterd.gas.arrays import Floats
from meterd.gas.hydrate.equilibrium import MAX_PRESSURE_PA
from meterd.inference.hydrate_risk import limits
from meterd.metering.catalogue import PRESSURE, TEMPERATURE
from meterd.metering.monitors.hydrate.limits import PointConditions, as_arrays, cases
from meterd.metering.monitors.hydrate.monitor import hydrates_of
from meterd.outputs.snapshot import Snapshot

_POINTS = 40
_STEP_PA = 5e5  # the axis moves by whole steps, so that noise does not shake it


class HydrateChart(Struct, frozen=True):
    """The curve in display units. NaN, which is sent as null, is outside the model's range."""

    pressure_title: str
    temperature_title: str
    pressures: list[float]
    limit: list[float]
    best: list[float]
    note: str


def hydrate_curve(snapshot: Snapshot, name: str) -> HydrateChart:
    if name in snapshot.site.stations:
        raise MeterdError("Hydrates are judged for each run of a station.")
    run, state, units = snapshot.site.runs[name], snapshot.state.runs[name], snapshot.units
    hydrates, pressure, temperature = hydrates_of(state), units.of(PRESSURE), units.of(TEMPERATURE)
    if not (margins := hydrates.margins.values()):
        raise MeterdError("Hydrates cannot be judged without a measured pressure and temperature.")
    highest_pa = (
        math.ceil(1.5 * max(margin.pressure_pa for margin in margins) / _STEP_PA) * _STEP_PA
    )
    # Closer together at low pressure, where the curve bends.
    pressures_pa = min(highest_pa, MAX_PRESSURE_PA) * np.linspace(0.2, 1, _POINTS) ** 2
    # A limit does not depend on the temperature. With no inlet, no place calls on CoolProp,
    # which only the cycle's thread may use.
    places = {str(n): PointConditions(math.nan, pascal) for n, pascal in enumerate(pressures_pa)}
    listed = list(cases(run, state.sample, places, snapshot.state.history(name).newest))
    found = limits(run.hydrate_model, as_arrays(listed, [300.0] * len(listed)))
    bounded = found.bounded.reshape(-1, _POINTS).all(axis=0)

    def of_worst_gas(kelvin: Floats) -> list[float]:
        worst_k = np.where(bounded, np.nan, kelvin.reshape(-1, _POINTS).max(axis=0))
        return [temperature.number(value) for value in worst_k.tolist()]

    note = "Hydrate may form in the shaded area."
    if bounded.all():
        note = "The curve lies below the range of the model."
    if hydrates.gas_assumed and not run.settings.hydrate.analysis:
        note += " The gas is not known, so a rich one is assumed."
    return HydrateChart(
        f"Absolute pressure, {pressure.symbol}",
        f"Temperature, {temperature.symbol}",
        pressure.number(pressures_pa).tolist(),
        of_worst_gas(found.limit_k),
        of_worst_gas(found.best_k),
        note,
    )
