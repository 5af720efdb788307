"""A small file beside the database that says what has been published.

It is written after each commit and before anything of that commit is published, so a database that
is found behind it has lost something. Its two slots are written by turns and in place: a power cut
spoils at most one, and a full disk neither.
"""

import os
import struct
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
from msgspec import Struct

from meterd.errors import MeterdError
from meterd.metering.state import SiteState
from meterd.store.files import AS_OWNER, sync
from meterd.store.format import (
    StoredFlowmeter,
    StoredSample,
    StoredStation,
    StoredTick,
    StoredTotals,
    mirror,
)
from meterd.store.progress import Progress

FILE_NAME = "witness"

_HEADER = struct.Struct(">II")  # the body's length and checksum
_PAGE_BYTES = 4096
_READINGS = 3


class _Tally(Struct, frozen=True, array_like=True):
    totals: StoredTotals
    duration_s: float
    flow_s: float
    uncounted_s: float


class _Period(Struct, frozen=True, array_like=True):
    span: str
    number: int
    start_ms: int
    end_ms: int
    opening: StoredTotals
    accumulation: _Tally


class _Totaliser(Struct, frozen=True, array_like=True):
    day: _Period
    hour: _Period
    minute: _Period


class WitnessedRun(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """As much of a run's ledger as it takes to count on. Like the ledger's, its names are fixed."""

    reference: str
    maintenance: dict[str, float]
    totaliser: _Totaliser
    flowmeter: StoredFlowmeter
    sampled_s: float | None
    sample: StoredSample
    checks: str | None = None
    station: StoredStation | None = None


class Testimony(Struct, frozen=True, forbid_unknown_fields=True):
    progress: Progress
    tick: StoredTick | None
    runs: dict[str, WitnessedRun]

    @classmethod
    def of(cls, progress: Progress, state: SiteState) -> Self:
        tick = mirror(state.tick, StoredTick) if state.tick else None
        return cls(progress, tick, mirror(state.runs, dict[str, WitnessedRun]))


class Hearing(NamedTuple):
    """The newest slot that is sound. If the other is damaged, that one may have been newer."""

    testimony: Testimony | None
    problem: str | None = None


MISSING = Hearing(None, "missing")


def hear(state_dir: Path) -> Hearing:
    path = state_dir / FILE_NAME
    for _ in range(_READINGS):  # the daemon may be writing a slot just now
        try:
            content = path.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return MISSING
        except PermissionError as error:
            raise MeterdError(f"cannot read {path}: {error.strerror}; {AS_OWNER}") from None
        except OSError:
            content = b""
        half = len(content) // 2
        sound = list(filter(None, map(_decoded, (content[:half], content[half:]))))
        if len(sound) == 2:
            break
    newest = max(sound, key=lambda one: (one.progress.seq, one.progress.commit), default=None)
    return Hearing(newest, None if len(sound) == 2 else "damaged")


class Witness:
    """The daemon's end. Use it only while holding the folder's lock."""

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / FILE_NAME
        self._last: Testimony | None = None

    def write(self, testimony: Testimony, durably: bool = True) -> None:
        """Raises `OSError` if it cannot, and then leaves no file: an old one would mislead."""
        body = msgspec.json.encode(testimony)
        slot = _HEADER.pack(len(body), zlib.crc32(body)) + body
        turn = testimony.progress.commit % 2
        try:
            size = self._path.stat().st_size if self._path.exists() else 0
            if size % (2 * _PAGE_BYTES) or size < 2 * len(slot):
                self._create(slot)
            else:
                # At first both, since what another life left in the other slot may be damaged.
                for index in (turn,) if self._last else (turn, 1 - turn):
                    self._overwrite(slot, index * size // 2, durably)
        except OSError:
            with suppress(OSError):
                self._path.unlink()
            raise
        self._last = testimony

    def renew(self) -> None:
        """Says again what it said last, in a folder that may have been emptied or replaced."""
        if last := self._last:
            self._last = None
            self.write(last)

    def _overwrite(self, slot: bytes, offset: int, durably: bool) -> None:
        with self._path.open("r+b") as file:
            file.seek(offset)
            file.write(slot)
            file.flush()
            if durably:
                os.fdatasync(file)

    def _create(self, slot: bytes) -> None:
        pages = 2 * len(slot) // _PAGE_BYTES + 1  # with room to grow
        draft = self._path.with_suffix(".new")
        try:
            with draft.open("wb", buffering=_PAGE_BYTES) as file:
                for _ in range(2):
                    file.write(slot.ljust(pages * _PAGE_BYTES, b"\0"))
            sync(draft)
            draft.replace(self._path)
        finally:
            draft.unlink(missing_ok=True)
        sync(self._path.parent)


def _decoded(slot: bytes) -> Testimony | None:
    with suppress(struct.error, msgspec.DecodeError):
        length, stored = _HEADER.unpack_from(slot)
        body = slot[_HEADER.size :][:length]
        if zlib.crc32(body) == stored:
            return msgspec.json.decode(body, type=Testimony)
    return None
