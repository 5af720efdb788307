"""What a recipe is given, and what it hands back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from joblib import Parallel, delayed, parallel_config
from rich.progress import Progress

from meterd.inference.card import Scores, Switch, ValidRange
from meterd.training.report import Report

Result = TypeVar("Result")


@dataclass(frozen=True)
class Job:
    seed: int
    quick: bool
    gases: Path | None  # a site's laboratory history
    data: Path | None  # the user's own measurements
    progress: Progress
    workers: int
    rng: np.random.Generator

    def map(
        self, stage: str, function: Callable[[Any, int], Result], items: Sequence[Any]
    ) -> list[Result]:
        """Calls `function(item, seed)` for each item. The results do not depend on `workers`."""
        return self.starmap(stage, function, [(item,) for item in items])

    def starmap(
        self, stage: str, function: Callable[..., Result], items: Sequence[tuple[Any, ...]]
    ) -> list[Result]:
        """Like `map`, but calls `function(*item, seed)`."""
        seeds = self.rng.integers(2**31, size=len(items)).tolist()
        calls = (delayed(function)(*item, seed) for item, seed in zip(items, seeds, strict=True))
        task = self.progress.add_task(stage, total=len(items))
        results = []
        with parallel_config("loky", inner_max_num_threads=1):
            for result in Parallel(self.workers, return_as="generator", batch_size=1)(calls):
                results.append(result)
                self.progress.advance(task)
        return results


@dataclass(frozen=True)
class Trained:
    kind: str
    files: dict[str, bytes]
    inputs: tuple[ValidRange, ...]
    method: str
    # Is handed the written folder, so that the figures are those of the files that ship.
    score: Callable[[Path], Scores]
    switches: tuple[Switch, ...] = ()
    report: Report | None = None  # the method and the scores are added at its end


def to_json(record: msgspec.Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record)) + b"\n"
