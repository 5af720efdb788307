"""A package as a zip file. One from outside is read in memory, and within limits."""

import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from hashlib import sha256
from io import FileIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from meterd.errors import InputError

MANIFEST = "SHA256SUMS"

_MOST_BYTES, _MOST_BYTES_A_FILE = 1_000_000_000, 400_000_000
_MOST_PACKING, _SMALL_BYTES = 200, 30_000_000  # records pack some ten times, and a bomb a thousand
_PIECE_BYTES = 1_000_000
_LITTER = re.compile(r"(.*/)?(__MACOSX/.*|\._.*|\.DS_Store|Thumbs\.db|desktop\.ini)|.*/")
_UNREADABLE = (BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OSError)


class DamagedFileError(Exception):
    """One file of an archive cannot be unpacked."""


def write_archive(path: Path, files: Iterable[tuple[str, bytes]], time: datetime) -> None:
    """Writes files and their manifest. The same files give the same manifest."""
    stamp, sums = (min(max(time.year, 1980), 2107), *time.timetuple()[1:6]), []
    with ZipFile(path, "w") as archive:

        def add(name: str, content: bytes) -> None:
            info = ZipInfo(name, stamp)
            info.external_attr = 0o100644 << 16
            archive.writestr(info, content, ZIP_DEFLATED, compresslevel=3)

        for name, content in files:
            add(name, content)
            sums.append(f"{sha256(content).hexdigest()}  {name}\n")
        add(MANIFEST, "".join(sums).encode())


class Archive:
    """The files beside a manifest, also if they have been unzipped and zipped with their folder."""

    def __init__(self, zipped: ZipFile) -> None:
        self._zipped = zipped
        named = [(info.filename.replace("\\", "/"), info) for info in zipped.infolist()]
        named = [(name, info) for name, info in named if not _LITTER.fullmatch(name)]
        _require_harmless([info for _, info in named])
        manifests = [name for name, _ in named if name.rpartition("/")[2] == MANIFEST]
        if not manifests:
            raise InputError(f"it has no {MANIFEST}, so it is not a whole package of meterd's")
        folder = min(manifests, key=len).removesuffix(MANIFEST)
        self._files = {
            name.removeprefix(folder) if name.startswith(folder) else f"../{name}": info
            for name, info in named
        }
        if len(self._files) < len(named):
            raise InputError(
                "it has two files of one name, and zip programs differ on which counts"
            )

    @property
    def names(self) -> list[str]:
        return list(self._files)

    def read(self, name: str) -> bytes:
        try:
            with self._zipped.open(self._files[name]) as file:
                return b"".join(iter(lambda: file.read(_PIECE_BYTES), b""))
        except _UNREADABLE as error:
            raise DamagedFileError(f"{name}: cannot be unpacked ({error})") from None


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    if not path.is_file():
        advice = "; zip the folder, and give that" if path.is_dir() else ""
        raise InputError(
            f"{path} is not a file{advice}" if path.exists() else f"there is no {path}"
        )
    try:
        file = _Rationed(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    with file:
        try:
            archive = Archive(ZipFile(file))
        except InputError as error:
            raise InputError(f"{path} is refused: {error}") from None
        except _UNREADABLE as error:
            raise InputError(f"{path} is not a zip archive, or is cut short ({error})") from None
        yield archive


class _Rationed(FileIO):
    """`ZipFile` reads its list of files in one piece, and would spend minutes on a huge one."""

    def read(self, size: int | None = -1) -> bytes:
        if size and size > 2 * _PIECE_BYTES:
            raise InputError("it lists more files than any package has")
        return super().read(size)


def _require_harmless(files: list[ZipInfo]) -> None:
    for info in files:
        name, size = repr(info.filename[:100]), info.file_size
        if info.flag_bits & 1:
            raise InputError(f"{name} is encrypted; zip it without a password")
        if info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # others unpack without bounds
            raise InputError(f"{name} is not packed by deflate; zip it in the usual way")
        if size > _MOST_BYTES_A_FILE:
            raise InputError(f"{name} has {size / 1e6:,.0f} MB, more than a package may hold")
    size, packed = sum(i.file_size for i in files), sum(i.compress_size for i in files)
    if size > min(max(_MOST_PACKING * packed, _SMALL_BYTES), _MOST_BYTES):
        raise InputError(f"it would unpack to {size / 1e6:,.0f} MB, from {packed / 1e6:,.1f} MB")
