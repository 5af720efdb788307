"""Estimates the gas of all runs, in one batch for those that are alike."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct

from meterd.inference.estimate import FAULT_LIKELIER, GasEstimate, GasSource
from meterd.inference.setup_mistakes import Mistake, find_mistakes
from meterd.inference.site_model import SiteModel
from meterd.metering.gas_quality.calibration import as_readings, estimate_samples
from meterd.metering.gas_quality.gas import Gas, GasAtLine
from meterd.metering.inputs.validation import Inputs
from meterd.metering.plan import MeterRun

_SURE = 0.95  # of a fault. Short of that, the estimate's uncertainty covers both cases.


class Asked(Struct, frozen=True):
    run: MeterRun
    inputs: Inputs
    site: SiteModel | None
    checks_setup: bool  # in this cycle. A run with a site has been vouched for, and never does.


def estimate_all(asked: Sequence[Asked], now_ms: int) -> list[GasAtLine | None]:
    """Estimates each run's gas. None if a reading lacks."""
    batches: dict[tuple[GasSource, bool], dict[int, dict[str, Any]]] = defaultdict(dict)
    for index, one in enumerate(asked):
        run, inputs = one.run, one.inputs
        if readings := run.source_readings(inputs.believed, inputs.analysis):
            batches[run.source, bool(one.site)][index] = readings
    estimates: dict[int, GasAtLine | None] = {}
    for (source, vouched), by_index in batches.items():
        samples, sites = [*by_index.values()], [asked[index].site for index in by_index]
        batch, mistakes = estimate_samples(source, samples, sites, now_ms), []
        if not vouched and any(asked[index].checks_setup for index in by_index):
            gauge = source.instruments.atmosphere_pa > 0
            mistakes = find_mistakes(source, as_readings(samples), batch, gauge=gauge)
        estimates.update(zip(by_index, one_by_one(batch, samples, mistakes), strict=True))
    return [estimates.get(index) for index in range(len(asked))]


def one_by_one(
    batch: GasEstimate,
    samples: Sequence[Mapping[str, Any]],
    mistakes: Sequence[Mistake | None] = (),
) -> Iterator[GasAtLine | None]:
    columns = (
        batch.z,
        # Where a fault is the likelier explanation, the estimate has allowed for it.
        batch.in_range | (batch.fault >= FAULT_LIKELIER),
        batch.fault > _SURE,
        batch.fractions,
        batch.molar_mass_kg_mol,
        batch.gross_heat_j_mol,
        batch.net_heat_j_mol,
        batch.summation_factor,
        batch.calorific_value_u95_pct,
        batch.energy_u95_pct,
    )
    rows = zip(*(column.tolist() for column in columns), strict=True)
    for sample, mistake, row in zip(samples, mistakes or [None] * len(samples), rows, strict=True):
        z, in_range, contradicted, fractions, mass, gross, net, summation, u95_pct, of_energy = row
        if min(z, mass, gross) > 0 and math.isfinite(z + mass + gross + net + summation + u95_pct):
            gas = Gas(batch.reference, mass, gross, net, summation, u95_pct, fractions, of_energy)
            state = sample["temperature_k"], sample["pressure_pa"]
            yield GasAtLine(gas, z, *state, in_range, contradicted, mistake)
        else:
            yield None
