"""What a run measures now."""

from typing import Annotated, cast

from msgspec import Struct, defstruct

from meterd.metering.catalogue import PUBLISHED
from meterd.metering.sample import Quality
from meterd.metering.state import RunState
from meterd.outputs.payloads.keys import Reference, Time, about

_KEYS = [quantity.key for quantity in PUBLISHED]


class Live(Struct, frozen=True):
    """A run at one moment. Readings are those in use: `problems` names any that is substituted."""

    time: Time
    quality: Annotated[
        Quality,
        about(
            "disturbed: a fallback is in use, or the gas is out of range or too "
            "uncertain; bad: energy cannot be counted"
        ),
    ]
    problems: Annotated[dict[str, str], about("Why the quality is not good, by input")]
    reference: Reference

    @staticmethod
    def of(run: RunState, time: str) -> "Live":
        sample = run.sample
        values = map(sample.figures.get, _KEYS)
        return FullLive(time, sample.quality, sample.problems, run.reference, *values)


FullLive = cast(
    "type[Live]",
    defstruct(
        "Live",
        [(q.key, cast("type", Annotated[float | None, about(q.about)])) for q in PUBLISHED],
        bases=(Live,),
        namespace={"__doc__": Live.__doc__},
    ),
)
"""`Live`, with a key for each published quantity of the catalogue."""
