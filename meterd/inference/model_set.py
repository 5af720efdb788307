"""Loads a folder of ONNX models, after checking each file against the folder's card."""

from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec

from meterd.errors import InputError, unknown
from meterd.inference.card import CARD_FILE, Card
from meterd.resources import shipped

MAX_FILE_BYTES = 200_000_000
_REMEDY = "restore the model set, or build a new one with `meterd train`"


class ModelSet:
    """The files of one set, verified and in memory, with a session for each ONNX file."""

    def __init__(self, folder: Path) -> None:
        self.card = read_card(folder)
        self.folder = folder
        self._files = {
            name: _verified(folder / name, expected) for name, expected in self.card.sha256.items()
        }
        self._sessions: dict[str, Any] = {}
        self.digest = self.card.digest

    def session(self, name: str) -> Any:
        if name not in self._files:
            raise InputError(f"{self.folder / CARD_FILE}: does not list {name}; {_REMEDY}")
        if name not in self._sessions:
            try:
                self._sessions[name] = open_session(self._files[name])
            except Exception as error:  # ONNX Runtime's errors have no narrower common base
                raise InputError(f"{self.folder / name}: not a usable model: {error}") from None
        return self._sessions[name]


def load_model_set(models: str | Path, kind: str) -> ModelSet:
    """Loads a set by shipped name or by folder. Callers share a copy until its files change."""
    folder = find_model_set(models)
    try:
        stats = {path.name: path.stat() for path in folder.iterdir() if path.is_file()}
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None
    stamp = frozenset((name, s.st_ino, s.st_size, s.st_ctime_ns) for name, s in stats.items())
    model_set = _load(folder, stamp)
    if model_set.card.kind != kind:
        raise InputError(f"{folder}: holds {model_set.card.kind} models, not {kind} models")
    return model_set


def read_model_file(models: str | Path, name: str) -> bytes:
    """One verified file, whatever the state of the others."""
    folder = find_model_set(models)
    return _verified(folder / name, read_card(folder).sha256.get(name, ""))


def find_model_set(models: str | Path) -> Path:
    names = [card.parent.name for card in shipped("models").glob(f"*/{CARD_FILE}")]
    if isinstance(models, str) and models in names:
        return shipped("models") / models
    if models and Path(models).is_dir():
        return Path(models).absolute()
    if isinstance(models, str) and "/" not in models:
        raise InputError(f"{unknown('model set', models, names)} (or give a folder)")
    raise InputError(f"{models}: not a folder of models")


def read_card(folder: Path) -> Card:
    try:
        return msgspec.json.decode(_read(folder / CARD_FILE), type=Card)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{folder / CARD_FILE}: not a model card: {error}; {_REMEDY}") from None


def open_session(model: bytes) -> Any:
    """An ONNX session that runs on the calling thread, since a pool would spin between cycles."""
    import onnxruntime  # commands that only read the stored state do without it

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_cpu_mem_arena = False  # each session would keep what its largest batch took
    options.enable_mem_reuse = False  # a tenth faster: one planned block then holds every tensor
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


@lru_cache(maxsize=64)
def _load(folder: Path, _stamp: object) -> ModelSet:
    return ModelSet(folder)


def _verified(path: Path, expected_sha256: str) -> bytes:
    content = _read(path)
    if sha256(content).hexdigest() != expected_sha256:
        raise InputError(f"{path}: altered, its SHA-256 is not the one on the card; {_REMEDY}")
    return content


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES // 10**6} MB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; {_REMEDY}") from None
