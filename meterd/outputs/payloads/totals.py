"""What a run has counted."""

from typing import Annotated, Self

from msgspec import Struct
from msgspec.structs import astuple

from meterd.metering.catalogue import AMOUNTS, ENERGY
from meterd.metering.instant import iso_time
from meterd.metering.monitors.storage_loss import loss_of
from meterd.metering.state import RunState
from meterd.metering.totals.amounts import NOTHING, Counts, Segment, Totals
from meterd.metering.totals.calendar import Span
from meterd.metering.totals.periods import PeriodRecord
from meterd.outputs.payloads.keys import Reference, Seq, Time, about


class Amounts(Struct, frozen=True):
    energy_mj: Annotated[float, about("Gross")]
    base_volume_m3: Annotated[float, about("At base conditions")]
    line_volume_m3: Annotated[float, about("At line conditions")]
    mass_kg: float

    @classmethod
    def of(cls, counted: Counts) -> Self:
        return cls(**{amount.key: amount.of(counted) for amount in AMOUNTS})


_NO_AMOUNTS = Amounts.of(NOTHING)


def _amounts(totals: Totals) -> tuple[Amounts, Amounts, Amounts, Amounts]:
    forward, reverse, forward_disturbed, reverse_disturbed = [
        _NO_AMOUNTS if counts == NOTHING else Amounts.of(counts) for counts in astuple(totals)
    ]
    return forward, reverse, forward_disturbed, reverse_disturbed


class _Counted(Struct, frozen=True):
    forward: Annotated[Amounts, about("All forward flow, whatever its quality")]
    reverse: Annotated[Amounts, about("All reverse flow, as positive amounts")]
    forward_disturbed: Annotated[Amounts, about("The part of forward that was not good")]
    reverse_disturbed: Annotated[Amounts, about("The part of reverse that was not good")]
    reference: str


class RunTotals(_Counted, frozen=True):
    """All that a run has counted up to `time`. The disturbed parts are included in the whole."""

    time: Time

    @classmethod
    def of(cls, run: RunState, time: str) -> Self:
        return cls(*_amounts(run.totaliser.totals), run.reference, time)


class Storage(Struct, frozen=True):
    """Gas dissolved in brine at equilibrium: an upper estimate, which is in no total."""

    time: Time
    reference: Reference
    net_injected_energy_mj: Annotated[float, about("The forward total less the reverse")]
    reservoir_temperature_k: float | None = None
    reservoir_pressure_pa: Annotated[float | None, about("Absolute")] = None
    solubility_mol_kg: Annotated[float | None, about("All dissolved gas, per kg of water")] = None
    dissolved_base_volume_m3: float | None = None
    dissolved_energy_mj: float | None = None

    @classmethod
    def of(cls, run: RunState, time: str) -> Self:
        totals = run.totaliser.totals
        net_mj = ENERGY.of(totals.forward) - ENERGY.of(totals.reverse)
        if (loss := loss_of(run)) is None:
            return cls(time, run.reference, net_mj)
        state = loss.temperature_k, loss.pressure_pa, loss.solubility_mol_kg
        return cls(time, run.reference, net_mj, *state, loss.base_volume_m3, loss.energy_j / 1e6)


class RecordSegment(Struct, frozen=True):
    """The part of a period that was read in one way."""

    instruments: Annotated[dict[str, str], about("A fingerprint of how each input was read")]
    analysis: Annotated[str | None, about("The one in force")]
    duration_s: float
    forward: Amounts
    reverse: Amounts
    readings: Annotated[dict[str, float], about("Averages of the sound readings, uncorrected")]

    @classmethod
    def of(cls, part: Segment) -> Self:
        forward, reverse, *_ = _amounts(part.totals)
        duration_s = round(part.duration_s, 3)
        return cls(
            part.instruments, part.analysis or None, duration_s, forward, reverse, part.readings
        )


class Basis(Struct, frozen=True):
    """The instruments and the newest analysis that some of a period's gas rested on."""

    instruments: Annotated[dict[str, str], about("As in a segment")]
    analysis: Annotated[str | None, about("As in a segment")]

    @classmethod
    def each(cls, parts: tuple[Segment, ...]) -> list[Self]:
        found = [cls(part.instruments, part.analysis or None) for part in parts]
        return [basis for index, basis in enumerate(found) if basis not in found[:index]]


class RunRecord(_Counted, frozen=True):
    """A closed minute, hour or gas day."""

    seq: Seq
    run: Annotated[str, about("The run's name")]
    span: Annotated[Span, about("A day is the site's gas day")]
    start: Time
    end: Time
    duration_s: float
    flow_time_s: Annotated[float, about("Time with flow")]
    uncounted_s: Annotated[float, about("Time for which gas could not be counted")]
    averages: Annotated[
        dict[str, float], about("By quantity, with the unit in the key; weighted by volume")
    ]
    flags: Annotated[list[str], about("What was unusual in the period")]
    configuration_hash: Annotated[str, about("Of the configuration at the period's end")]
    models_hash: Annotated[str, about("Of the models at the period's end")]
    segments: Annotated[list[RecordSegment] | None, about("For restating; null in a minute")]
    rested_on: Annotated[list[Basis] | None, about("In a minute, in place of segments")]

    @classmethod
    def of(cls, record: PeriodRecord, seq: int) -> Self:
        period, passed = record.period, record.period.accumulation
        return cls(
            *_amounts(passed.totals),
            reference=record.reference,
            seq=seq,
            run=record.run,
            span=period.span,
            start=iso_time(period.start_ms),
            end=iso_time(period.end_ms),
            duration_s=round(passed.duration_s, 3),
            flow_time_s=round(passed.flow_s, 3),
            uncounted_s=round(passed.uncounted_s, 3),
            averages=passed.averages,
            flags=sorted(passed.flags),
            configuration_hash=record.configuration_hash,
            models_hash=record.models_hash,
            segments=None if period.span == "minute" else [*map(RecordSegment.of, passed.segments)],
            rested_on=Basis.each(passed.segments) if period.span == "minute" else None,
        )
