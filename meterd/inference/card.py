"""The card of a model set: what the models are, where they hold and how they were made."""

import hashlib

import msgspec
from msgspec import Struct

CARD_FILE = "card.json"

Scores = dict[str, dict[str, float]]  # by trial, then by figure


class ValidRange(Struct, frozen=True):
    """A reading, and the range over which the models are valid."""

    name: str
    lowest: float
    highest: float


class Switch(Struct, frozen=True):
    """The second expert for `output` answers where all the switches of that output are passed."""

    output: str
    feature: str
    threshold: float
    second_expert_above: bool
    band: float  # the experts are blended over this width, centred on the threshold; or 0


class Provenance(Struct, frozen=True):
    recipe: str
    seed: int
    quick: bool  # a small run that only proves the recipe works
    method: str
    versions: dict[str, str]


class Card(Struct, frozen=True):
    kind: str  # sets of one kind have the same graph inputs and outputs
    inputs: tuple[ValidRange, ...]
    switches: tuple[Switch, ...]
    made: Provenance
    scores: Scores
    sha256: dict[str, str]  # by file name
    report: tuple[str, ...] = ()  # files for people to read, which metering does not need

    @property
    def digest(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self.sha256, order="sorted")).hexdigest()
