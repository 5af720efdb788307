"""Runs a recipe, and writes its model set and card, whole or not at all."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from pkgutil import iter_modules
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
from joblib import cpu_count
from rich.progress import Progress
from threadpoolctl import threadpool_limits

from meterd.errors import InputError, require_known
from meterd.inference.card import CARD_FILE, Card, Provenance
from meterd.inference.model_set import read_card
from meterd.training import recipes
from meterd.training.job import Job, Trained, to_json

_LIBRARIES = ("meterd", "numpy", "scikit-learn", "onnx", "onnxruntime", "CoolProp")
_MAX_WORKERS = 4  # a stage has no more networks than this, and each worker holds its own data


def recipe_names() -> list[str]:
    return [module.name.replace("_", "-") for module in iter_modules(recipes.__path__)]


def run_recipe(
    recipe: str,
    out: Path,
    *,
    seed: int = 0,
    quick: bool = False,
    gases: Path | None = None,
    data: Path | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Card:
    require_known("recipe", recipe, recipe_names())
    module = import_module(f"{recipes.__name__}.{recipe.replace('-', '_')}")
    for option, path in (("--gases", gases), ("--data", data)):
        if path and option not in module.OPTIONS:
            takes = " and ".join(module.OPTIONS) or "no file"
            raise InputError(f"the {recipe} recipe does not take {option}; it takes {takes}")
    workers = workers or (1 if quick else min(cpu_count(), _MAX_WORKERS))
    progress = Progress(disable=True) if progress is None else progress
    job = Job(seed, quick, gases, data, progress, workers, np.random.default_rng(seed))
    versions = {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
    # Threads would only slow matrices this small, and change the order of their sums.
    with replacing(out) as folder, threadpool_limits(1):
        trained = module.train(job)
        return write_set(folder, trained, Provenance(recipe, seed, quick, trained.method, versions))


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """An empty folder, which takes the place of `folder` if the block succeeds."""
    folder = folder.resolve()
    try:
        _check_replaceable(folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        scratch = TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent)
    except OSError as error:
        raise InputError(f"{folder}: cannot write there: {error.strerror}") from None
    with scratch:
        new, old = Path(scratch.name, "new"), Path(scratch.name, "old")
        new.mkdir()
        yield new
        _check_replaceable(folder)  # again, since training takes minutes
        try:
            if folder.exists():
                folder.rename(old)
            new.rename(folder)
        finally:
            if old.exists() and not folder.exists():
                old.rename(folder)


def write_set(folder: Path, trained: Trained, made: Provenance) -> Card:
    for name, content in trained.files.items():
        (folder / name).write_bytes(content)
    hashes = {name: sha256(content).hexdigest() for name, content in trained.files.items()}
    card = Card(trained.kind, trained.inputs, trained.switches, made, scores={}, sha256=hashes)
    (folder / CARD_FILE).write_bytes(to_json(card))  # scoring loads the set as a user would
    card = msgspec.structs.replace(card, scores=trained.score(folder))
    if trained.report:
        trained.report.add_card(card)
        card = msgspec.structs.replace(card, report=trained.report.write(folder))
    (folder / CARD_FILE).write_bytes(to_json(card))
    return card


def _check_replaceable(folder: Path) -> None:
    names = {path.name for path in folder.iterdir()} if folder.exists() else set()
    if CARD_FILE in names:
        card = read_card(folder)
        names -= {CARD_FILE, *card.sha256, *card.report}
    if names:
        raise InputError(
            f"{folder}: holds {min(names)}, which is no part of a model set and would be lost; "
            "choose a new or empty folder"
        )
