"""Turns the configuration into the plan that the cycle follows."""

from collections.abc import Iterator, Sequence
from functools import cache
from hashlib import sha256
from importlib import import_module
from math import nan

from meterd.daemon.config.file import Config
from meterd.daemon.config.run import CELL_QUANTITIES, RunConfig
from meterd.inference.analyser import Analyser
from meterd.inference.estimate import GasSource
from meterd.inference.hydrate import HydrateModel
from meterd.inference.instruments import Instruments
from meterd.inference.solubility import SolubilityModel
from meterd.metering.inputs.readings import ReadingKey
from meterd.metering.plan import (
    HASH_DIGITS,
    ChromatographInput,
    CounterInput,
    Input,
    MeterRun,
    Site,
)
from meterd.metering.settings.run import Plausible

_MAX_AGE_CYCLES = 3
# Assumed, unless the run says otherwise: how far the real gas may be from an analysis.
_FIXED_U95_PCT, _CHROMATOGRAPH_U95_PCT = 1.0, 0.3
_FALLBACK_U95_PCT = 5.0  # about the spread of calorific value within one gas network

_LINE = ("temperature_k", "pressure_pa")
_HOT: ReadingKey = "hot_thermal_conductivity_w_m_k"
_USUAL = Plausible()
# For readings whose plausible range is not in the configuration.
_RANGES: dict[ReadingKey, tuple[float, float]] = {
    "pressure_pa": (10e3, 150e6),
    "temperature_k": (200.0, 550.0),
    "meter_pressure_pa": _USUAL.pressure,
    "meter_temperature_k": _USUAL.temperature,
    "sound_speed_m_s": _USUAL.sound_speed,
    "period_s": (1e-5, 1e-2),
    "thermal_conductivity_w_m_k": (0.01, 0.25),
    _HOT: (0.01, 0.25),
    "carbon_dioxide": (-0.002, 0.5),
    "water": (1e-7, 0.1),
    "dew_point_k": (170.0, 350.0),
}


def plan_site(config: Config, configuration_hash: str) -> Site:
    planner = Planner(config)
    runs = {name: planner.run(name) for name in config.runs}
    max_age_s = _MAX_AGE_CYCLES * max(config.site.cycle_s, 1.0)
    return Site(runs, config.site.reference, configuration_hash, config.site.calendar, max_age_s)


class Planner:
    """Runs that are alike share their models, and so are worked out in one batch."""

    def __init__(self, config: Config) -> None:
        self._config, self._reference = config, config.site.reference
        self._inferred = cache(self._inferred_source)
        self._analysed = cache(self._analysed_source)
        self._hydrate_model = cache(HydrateModel)
        self._solubility_model = cache(SolubilityModel)

    def run(self, name: str) -> MeterRun:
        run = self._config.runs[name]
        if any(point.throttles for point in run.hydrate.points.values()):
            import_module("meterd.gas.throttling")  # CoolProp would make the first cycle late
        gas_inputs = list(self._gas_inputs(run))
        inputs = (*_line_inputs(run), *gas_inputs, *_other_inputs(run))
        columns, unread = _columns(run, gas_inputs)
        u95_pct = run.analysis_u95_pct
        if u95_pct is None:
            u95_pct = _FIXED_U95_PCT if run.analysis else _CHROMATOGRAPH_U95_PCT
        return MeterRun(
            name,
            run,
            inputs=inputs,
            instruments_id=self._instruments_id(run, inputs),
            source=(
                self._inferred(run.models, run.instruments, bool(run.cell))
                if run.models
                else self._analysed(u95_pct)
            ),
            gas_columns=columns,
            hydrate_model=self._hydrate_model(run.hydrate.models),
            unread=unread,
            analysis=run.analysis,
            chromatograph=(
                ChromatographInput(run.chromatograph, self._analysed(u95_pct))
                if run.chromatograph
                else None
            ),
            checks_sound_speed=bool(run.sound_speed and not run.density),
            fallback_source=self._analysed(_FALLBACK_U95_PCT) if run.fallback.gas.value else None,
            forward_counter=self._counter(run, "forward_volume_m3"),
            reverse_counter=self._counter(run, "reverse_volume_m3"),
            solubility_model=self._solubility_model(run.storage.models) if run.storage else None,
        )

    def _inferred_source(self, models: str, instruments: Instruments, cell: bool) -> GasSource:
        if not cell:
            return Analyser(models, self._reference, instruments)
        from meterd.inference.conductivity import ConductivityAnalyser  # loads CoolProp

        return ConductivityAnalyser(models, self._reference, instruments)

    def _analysed_source(self, u95_pct: float) -> GasSource:
        from meterd.inference.analysed import AnalysedGas  # loads CoolProp

        return AnalysedGas(self._reference, u95_pct)

    def _gas_inputs(self, run: RunConfig) -> Iterator[Input]:
        if run.density:
            yield from self._density_inputs(run, run.density)
        if run.cell:
            hot = [_HOT] if _HOT in self._config.devices[run.cell].quantities else []
            for quantity in (*CELL_QUANTITIES, *hot):
                key = "cell." + quantity.removeprefix("meter_")
                steady = quantity.startswith("meter_")  # it may well be regulated
                yield Input(
                    key, quantity, run.cell, *_RANGES[quantity], key=key, may_be_steady=steady
                )
        if device := run.carbon_dioxide:
            name: ReadingKey = "carbon_dioxide"
            yield Input(
                name, name, device, *_RANGES[name], needed=bool(run.cell), may_be_steady=True
            )

    def _density_inputs(self, run: RunConfig, device: str) -> Iterator[Input]:
        needs: list[ReadingKey] = (
            run.density_meter.needs if run.density_meter else ["density_kg_m3"]
        )
        gives = self._config.devices[device].quantities
        if "meter_temperature_k" in needs and "meter_pressure_pa" in gives:
            needs.append("meter_pressure_pa")
        for quantity in needs:
            name = "density" if quantity == needs[0] else quantity.rpartition("_")[0]
            yield Input(name, quantity, device, *_RANGES.get(quantity, run.plausible.density))

    def _counter(self, run: RunConfig, quantity: ReadingKey) -> CounterInput | None:
        meter = self._config.devices[run.flow]
        if quantity not in meter.quantities:
            return None
        identity = self._identity(run.flow, quantity)
        return CounterInput(quantity, run.flow, meter.counter_modulus_m3(quantity), identity)

    def _instruments_id(self, run: RunConfig, inputs: Sequence[Input]) -> str:
        """A calibration corrects these readings, taken in this way, and no others."""
        used = [i for i in inputs if i.needed and i.name != "flow"]
        parts = [self._identity(i.device, i.quantity) for i in used]
        parts.append(str(self._config.site.atmospheric_pressure))
        if run.density_meter:
            parts.append(run.density_meter.model_dump_json(exclude_defaults=True))
        return sha256(repr(parts).encode()).hexdigest()[:HASH_DIGITS]

    def _identity(self, name: str, quantity: ReadingKey) -> str:
        device = self._config.devices[name]
        at = device.channels[quantity].register
        parts = device.bus, device.unit, at.address, at.order, at.scale, at.offset, at.unit
        return " ".join(map(str, parts))


def _columns(run: RunConfig, gas_inputs: list[Input]) -> tuple[tuple[str, ...], dict[str, float]]:
    """The source's row, and what stands in the columns that need not be read."""
    if run.cell:
        keys = [input.key for input in gas_inputs if input.key]
        own = len(CELL_QUANTITIES)
        return (*_LINE, *keys[:own], "carbon_dioxide", *keys[own:]), {}
    if not run.density:
        return _LINE, {}
    unread = {"hydrogen": run.hydrogen, "carbon_dioxide": nan}
    if not (run.hydrogen or run.carbon_dioxide):
        unread = {}
    return (*_LINE, "density_kg_m3", "sound_speed_m_s", *unread), unread


def _line_inputs(run: RunConfig) -> Iterator[Input]:
    limits, fallback, max_m3_s = run.plausible, run.fallback, run.max_flow_m3_h / 3600
    yield Input("pressure", "pressure_pa", run.pressure, *limits.pressure, fallback.pressure)
    yield Input(
        "temperature", "temperature_k", run.temperature, *limits.temperature, fallback.temperature
    )
    yield Input("flow", "flow_m3_s", run.flow, -max_m3_s, max_m3_s, fallback.flow)
    if device := run.sound_speed:
        needed = bool(run.density)
        yield Input("sound_speed", "sound_speed_m_s", device, *limits.sound_speed, needed=needed)


def _other_inputs(run: RunConfig) -> Iterator[Input]:
    """What gas is counted without."""
    reservoir = run.storage.readings() if run.storage else []
    for key, quantity, device in run.hydrate.readings() + reservoir:
        steady = (key, quantity, device) in reservoir
        yield Input(
            key, quantity, device, *_RANGES[quantity], needed=False, key=key, may_be_steady=steady
        )
