"""Turns the configuration into the plan that the cycle follows."""

from collections.abc import Iterator, Sequence
from functools import cache
from hashlib import sha256
from importlib import import_module
from math import nan
from typing import Any

from msgspec.structs import replace

from meterd.daemon.config.file import Config
from meterd.daemon.config.run import CELL_QUANTITIES, RunConfig
from meterd.inference.analyser import Analyser
from meterd.inference.estimate import ANALYSIS, GasSource
from meterd.inference.hydrate import HydrateModel
from meterd.inference.instruments import Instruments
from meterd.inference.model_source import ModelSource
from meterd.inference.solubility import SolubilityModel
from meterd.metering.catalogue import plausible
from meterd.metering.gas_quality.assumptions import (
    CHROMATOGRAPH_U95_PCT,
    FALLBACK_U95_PCT,
    FIXED_U95_PCT,
    on_gauge_pressure,
)
from meterd.metering.inputs.readings import ReadingKey
from meterd.metering.plan import (
    HASH_DIGITS,
    ChromatographInput,
    CounterInput,
    Input,
    MeterRun,
    PathInput,
    Site,
)
from meterd.metering.settings.comparison import ComparisonSettings
from meterd.metering.stations.names import PREFIX

_MAX_AGE_CYCLES = 3
_FINGERPRINT_DIGITS = 8

_OF_DENSITY = ("density", "meter_temperature", "meter_pressure")  # the names of its inputs
_HOT: ReadingKey = "hot_thermal_conductivity_w_m_k"


def plan_site(config: Config, configuration_hash: str) -> Site:
    planner = Planner(config)
    runs = {name: planner.run(name) for name in config.runs}
    max_age_s = _MAX_AGE_CYCLES * max(config.site.cycle_s, 1.0)
    stations = {PREFIX + name: station.signs for name, station in config.stations.items()}
    comparisons = {
        name: (run.checks, run.comparison or ComparisonSettings())
        for name, run in config.runs.items()
        if run.checks
    }
    reference, calendar = config.site.reference, config.site.calendar
    return Site(runs, reference, configuration_hash, calendar, max_age_s, stations, comparisons)


class Planner:
    """Plans runs. Those that are alike share their models, and so are worked out in one batch."""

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
        read = (*_line_inputs(run), *self._gas_inputs(run), *_other_inputs(run))
        inputs = self._with_barometers(run, read)
        u95_pct = run.analysis_u95_pct
        if u95_pct is None:
            u95_pct = FIXED_U95_PCT if run.analysis else CHROMATOGRAPH_U95_PCT
        source, chromatograph, needed = None, None, [i for i in inputs if i.needed]
        uncertainties = self._uncertainties(run)
        if run.models:
            source = self._inferred(run.models, uncertainties, bool(run.cell))
        if run.chromatograph:
            chromatograph = ChromatographInput(
                run.chromatograph, self._analysed(u95_pct, uncertainties), not source
            )
        # Without its barometer a run is no worse off than with a fixed atmosphere, so it goes on
        # following the gas.
        gas_inputs = frozenset(
            i.name for i in needed if source and i.name != "flow" and not i.is_barometer
        )
        source = source or self._analysed(u95_pct, uncertainties)
        declared: dict[str, Any] = dict.fromkeys(
            set(source.optional_inputs) - {i.key for i in needed}, nan
        )
        declared |= {ANALYSIS: run.analysis} if run.analysis else {"hydrogen": run.hydrogen or nan}
        for_gas = {*source.optional_inputs, *(input.key for input in needed)}
        return MeterRun(
            name=name,
            settings=run,
            inputs=inputs,
            source=source,
            declared=declared,
            gas_inputs=gas_inputs,
            instruments_id=self._instruments_id(run, inputs),
            instruments={i.name: self._fingerprint(run, i) for i in inputs if i.key in for_gas},
            sensors=_sensors(source, inputs),
            uncertainties=uncertainties,
            analysis_name="" if run.models else _analysis_name(run),
            hydrate_model=self._hydrate_model(run.hydrate.models),
            chromatograph=chromatograph,
            checks_sound_speed=bool(run.sound_speed and not run.density),
            fallback_source=(
                self._analysed(FALLBACK_U95_PCT, uncertainties) if run.fallback.gas.value else None
            ),
            counters=(
                self._counter(run, "forward_volume_m3"),
                self._counter(run, "reverse_volume_m3"),
            ),
            storage=(well, self._solubility_model(well.models)) if (well := run.storage) else None,
            checks=run.checks,
            paths=self._paths(run, inputs, "sound_speed" in gas_inputs),
        )

    def _paths(self, run: RunConfig, inputs: Sequence[Input], infers: bool) -> PathInput | None:
        meter = self._config.devices[run.flow]
        if (paths := meter.map.paths) is None:
            return None
        flow = next(self._fingerprint(run, input) for input in inputs if input.name == "flow")
        places = [(at.address, at.scale) for at in paths.registers.values()]
        fingerprint = _hash([flow, places], _FINGERPRINT_DIGITS)
        serves_gas = infers and run.sound_speed == run.flow
        return PathInput(
            run.flow, paths.layout.groups, serves_gas, fingerprint, meter.serial_number
        )

    def _uncertainties(self, run: RunConfig) -> Instruments:
        air = self._atmosphere(run.pressure, "pressure_pa")
        if air is None:
            return run.instruments
        return on_gauge_pressure(run.instruments, barometer=isinstance(air, str))

    def _atmosphere(self, name: str, quantity: ReadingKey) -> float | str | None:
        """Gives the pressure or the barometer that makes a reading absolute, if it is gauge."""
        device = self._config.devices[name]
        return device.atmospheric_pressure if device.is_gauge(quantity) else None

    def _with_barometers(self, run: RunConfig, inputs: Sequence[Input]) -> tuple[Input, ...]:
        """Links each gauge input to its barometer, and puts the barometers first."""
        barometers: dict[str, Input] = {}
        linked = []
        for input in inputs:
            device = self._atmosphere(input.device, input.quantity)
            if not isinstance(device, str):
                linked.append(input)
                continue
            if device not in barometers:  # inputs that are needed come before the others
                barometers[device] = _barometer(run, device, input.needed, first=not barometers)
            linked.append(replace(input, barometer=barometers[device].name))
        return (*barometers.values(), *linked)

    def _inferred_source(self, models: str, instruments: Instruments, cell: bool) -> GasSource:
        if not cell:
            return Analyser(models, self._reference, instruments)
        from meterd.inference.conductivity import ConductivityAnalyser  # loads CoolProp

        return ConductivityAnalyser(models, self._reference, instruments)

    def _analysed_source(self, u95_pct: float, instruments: Instruments) -> GasSource:
        from meterd.inference.analysed import SteadyAnalysedGas  # loads CoolProp

        return SteadyAnalysedGas(self._reference, u95_pct, instruments)

    def _gas_inputs(self, run: RunConfig) -> Iterator[Input]:
        if run.density:
            yield from self._density_inputs(run, run.density)
        if run.cell:
            hot = [_HOT] if _HOT in self._config.devices[run.cell].quantities else []
            for quantity in (*CELL_QUANTITIES, *hot):
                key = "cell." + quantity.removeprefix("meter_")
                steady = quantity.startswith("meter_")  # it may well be regulated
                yield _input(run, key, quantity, run.cell, key, may_be_steady=steady)
        if device := run.carbon_dioxide:
            co2: ReadingKey = "carbon_dioxide"
            yield _input(run, co2, co2, device, needed=bool(run.cell), may_be_steady=True)

    def _density_inputs(self, run: RunConfig, device: str) -> Iterator[Input]:
        needs: list[ReadingKey] = (
            run.density_meter.needs if run.density_meter else ["density_kg_m3"]
        )
        gives = self._config.devices[device].quantities
        if "meter_temperature_k" in needs and "meter_pressure_pa" in gives:
            needs.append("meter_pressure_pa")
        for quantity in needs:
            name = "density" if quantity == needs[0] else quantity.rpartition("_")[0]
            yield _input(run, name, quantity, device, needed=bool(run.models))

    def _counter(self, run: RunConfig, quantity: ReadingKey) -> CounterInput | None:
        meter = self._config.devices[run.flow]
        if quantity not in meter.quantities:
            return None
        codec = meter.channels[quantity].codec
        return CounterInput(quantity, run.flow, codec.modulus, codec.resolution)

    def _instruments_id(self, run: RunConfig, inputs: Sequence[Input]) -> str:
        """Hashes how the readings are taken, as release 0.1.0 did for its calibrations."""
        used = [i for i in inputs if i.needed and i.name != "flow"]
        parts = [self._identity(i.device, i.quantity) for i in used]
        parts.append(str(self._config.site.atmospheric_pressure))
        if run.density_meter:
            parts.append(run.density_meter.model_dump_json(exclude_defaults=True))
        return _hash(parts, HASH_DIGITS)

    def _fingerprint(self, run: RunConfig, input: Input) -> str:
        """Hashes where one reading comes from, and all that shapes its value."""
        device = self._config.devices[input.device]
        at = device.channels[input.quantity].register
        parts: list[object] = [device.unit, at.address, at.order, at.scale, at.offset, at.unit]
        if isinstance(air := self._atmosphere(input.device, input.quantity), str):
            parts.append(self._fingerprint(run, _barometer(run, air)))
        elif air:
            parts.append(air)
        if input.name == "density" and run.density_meter:
            parts.append(run.density_meter.model_dump_json(exclude_defaults=True))
        return _hash([self._config.buses[device.bus].url, *parts], _FINGERPRINT_DIGITS)

    def _identity(self, name: str, quantity: ReadingKey) -> str:
        device = self._config.devices[name]
        at = device.channels[quantity].register
        parts = device.bus, device.unit, at.address, at.order, at.scale, at.offset, at.unit
        return " ".join(map(str, parts))


def _hash(parts: object, digits: int) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:digits]


def _sensors(source: GasSource, inputs: Sequence[Input]) -> dict[str, str]:
    """Says which of the source's readings each input goes into."""
    if not isinstance(source, ModelSource):
        return {}
    keys = {i.name: "density_kg_m3" if i.name in _OF_DENSITY else i.key for i in inputs}
    return {name: reading for name, key in keys.items() if (reading := source.sensor_of(key))}


def _analysis_name(run: RunConfig) -> str:
    return f"fixed {_hash(run.analysis, _FINGERPRINT_DIGITS)}" if run.analysis else "chromatograph"


def _input(
    run: RunConfig, name: str, quantity: ReadingKey, device: str, key: str = "", **options: Any
) -> Input:
    key = key or quantity
    return Input(name, key, quantity, device, *plausible(key, run), **options)


def _barometer(run: RunConfig, device: str, needed: bool = True, first: bool = True) -> Input:
    """Plans a barometer. Should a run have more, the others carry their devices' names."""
    prefix = "" if first else f"{device}."
    name, key = f"{prefix}barometer", f"{prefix}atmospheric_pressure_pa"
    return _input(
        run, name, "pressure_pa", device, key, needed=needed, may_be_steady=True, is_barometer=True
    )


def _line_inputs(run: RunConfig) -> Iterator[Input]:
    fallback = run.fallback
    yield _input(run, "pressure", "pressure_pa", run.pressure, fallback=fallback.pressure)
    yield _input(
        run, "temperature", "temperature_k", run.temperature, fallback=fallback.temperature
    )
    yield _input(run, "flow", "flow_m3_s", run.flow, fallback=fallback.flow)
    if device := run.sound_speed:
        yield _input(run, "sound_speed", "sound_speed_m_s", device, needed=bool(run.density))


def _other_inputs(run: RunConfig) -> Iterator[Input]:
    """Lists the inputs of the monitors, without which gas is still counted."""
    reservoir = run.storage.readings() if run.storage else []
    for key, quantity, device in run.hydrate.readings() + reservoir:
        steady = (key, quantity, device) in reservoir
        yield _input(run, key, quantity, device, key, needed=False, may_be_steady=steady)
