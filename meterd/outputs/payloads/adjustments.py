"""Corrections of what a run has counted."""

from typing import Annotated, Self

from msgspec import Struct

from meterd.metering.corrections.adjustment import Adjustment
from meterd.metering.instant import iso_time
from meterd.outputs.payloads.keys import Reference, Seq, Time, about
from meterd.outputs.payloads.totals import Amounts


class RunAdjustment(Struct, frozen=True):
    """What to add to a run's gas from `start` to `end`, which lie in one gas day."""

    seq: Seq
    run: Annotated[str, about("The run's name")]
    number: Annotated[int, about("Of the correction; its other days have the same")]
    time: Time
    start: Time
    end: Time
    month: Annotated[str, about("Of the statement that shows it; later if its own was closed")]
    energy_mj: Annotated[float, about("To add to the net energy: forward less reverse")]
    base_volume_m3: Annotated[float, about("To add to the net volume at base conditions")]
    forward: Annotated[Amounts, about("To add to forward flow; it may be negative")]
    reverse: Annotated[Amounts, about("To add to reverse flow; it may be negative")]
    reference: Reference
    energy_u95_pct: Annotated[float | None, about("Of that time's energy, as restated")]
    reason: Annotated[str, about("In the operator's words")]
    by: Annotated[str, about("The operator")]
    method: Annotated[str, about("How it was worked out")]
    reverses: Annotated[int | None, about("The number of the correction that it undoes")]

    @classmethod
    def of(cls, one: Adjustment, seq: int) -> Self:
        net = Amounts.of(one.forward - one.reverse)
        return cls(
            seq=seq,
            run=one.run,
            number=one.number,
            time=iso_time(one.booked_ms),
            start=iso_time(one.start_ms),
            end=iso_time(one.end_ms),
            month=one.month,
            energy_mj=net.energy_mj,
            base_volume_m3=net.base_volume_m3,
            forward=Amounts.of(one.forward),
            reverse=Amounts.of(one.reverse),
            reference=one.reference,
            energy_u95_pct=one.energy_u95_pct,
            reason=one.reason,
            by=one.by,
            method=one.method,
            reverses=one.reverses,
        )
