"""How a command hands the daemon a request: one datagram each way, on a socket in the state folder.

Whoever may write to that folder may ask.
"""

import errno
import os
import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from meterd.daemon.operators import operator, vouched
from meterd.errors import InputError, MeterdError
from meterd.metering.commands import Command

_SOCKET = "control.sock"
_MAX_BYTES = 65_536
_MAX_ATTACHED_BYTES = 16_000_000  # some ten years of adjustments, which take a second to book
_PATIENCE_S = 15.0
_CREDENTIALS = struct.Struct("iII")  # pid, uid and gid, as in unix(7)
_DESCRIPTOR = struct.Struct("i")


class Reload(msgspec.Struct, frozen=True, tag=True):
    by: str = ""


class _Answer(msgspec.Struct):
    text: str
    exit_status: int = 0


class Control:
    """The daemon's end. Open it only while holding the folder's lock."""

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / _SOCKET
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._inode: int | None = None
        self.keep()

    def keep(self) -> None:
        """Binds the socket, unless its file is still there. A full disk only puts this off."""
        with suppress(FileNotFoundError):
            if self._path.stat().st_ino == self._inode:
                return
            self._path.unlink()
        try:
            with (
                socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as fresh,
                _address(self._path.parent) as address,
            ):
                fresh.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
                fresh.bind(address)
                os.dup2(fresh.fileno(), self.fileno(), inheritable=False)  # callers hold the number
            self._inode = self._path.stat().st_ino
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.ENOENT):
                raise

    def fileno(self) -> int:
        return self._socket.fileno()

    def answer(self, grant: Callable[[Command | Reload], str]) -> None:
        """Answers one request, if one is waiting."""
        try:
            room = socket.CMSG_SPACE(_CREDENTIALS.size) + socket.CMSG_LEN(_DESCRIPTOR.size)
            message, ((*_, credentials), *files), _, sender = self._socket.recvmsg(_MAX_BYTES, room)
        except BlockingIOError:
            return
        _, uid, _ = _CREDENTIALS.unpack(credentials)
        try:
            for *_, descriptor in files:  # one at most, as there is room for no more
                message = _attached(*_DESCRIPTOR.unpack(descriptor))
            request = msgspec.json.decode(message, type=Command | Reload)
            answer = _Answer(grant(msgspec.structs.replace(request, by=vouched(request.by, uid))))
        except (InputError, msgspec.DecodeError) as error:
            answer = _Answer(str(error), 2)
        except MeterdError as error:
            answer = _Answer(str(error), 1)
        with suppress(OSError):  # the sender has gone
            self._socket.sendto(msgspec.json.encode(answer), sender or "")

    def close(self) -> None:
        self._socket.close()


def ask(state_dir: Path, request: Command | Reload) -> str:
    """Sends a request, and returns the answer, which comes once the change is on disk."""
    signed = msgspec.structs.replace(request, by=operator())
    try:
        with _connected(state_dir) as link:
            _send(link, msgspec.json.encode(signed))
            answer = msgspec.json.decode(link.recv(_MAX_BYTES), type=_Answer)
    except (FileNotFoundError, ConnectionRefusedError):
        raise MeterdError(f"no daemon is running on {state_dir}, so nothing changed") from None
    except TimeoutError:
        raise MeterdError("the daemon has not answered; it may still act on the request") from None
    except OSError as error:
        raise MeterdError(f"cannot reach the daemon on {state_dir}: {error.strerror}") from None
    if answer.exit_status:
        raise (InputError if answer.exit_status == 2 else MeterdError)(answer.text)
    return answer.text


def _send(link: socket.socket, message: bytes) -> None:
    """Sends a request that is too long for a datagram as a file in memory."""
    if len(message) <= _MAX_BYTES:
        link.send(message)
        return
    with os.fdopen(os.memfd_create("request"), "wb") as file:
        file.write(message)
        file.flush()
        socket.send_fds(link, [b"{}"], [file.fileno()])


def _attached(descriptor: int) -> bytes:
    try:
        if (size := os.fstat(descriptor).st_size) > _MAX_ATTACHED_BYTES:
            raise InputError("the request is too large; give a shorter range")
        return os.pread(descriptor, size, 0)  # which, unlike a read, cannot wait on a pipe
    except OSError as error:
        raise InputError(f"cannot read the request: {error.strerror}") from None
    finally:
        os.close(descriptor)


def is_running(state_dir: Path) -> bool:
    try:
        with _connected(state_dir):
            return True
    except PermissionError:
        raise MeterdError("cannot ask the daemon; run this as its user, or with sudo") from None
    except OSError:
        return False


@contextmanager
def _connected(state_dir: Path) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link, _address(state_dir) as address:
        link.settimeout(_PATIENCE_S)
        link.bind("")  # Linux picks an address for the answer
        link.connect(address)
        yield link


@contextmanager
def _address(state_dir: Path) -> Iterator[str]:
    """Names the socket by way of its open folder, since its path may have only 107 bytes."""
    folder = os.open(state_dir, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{_SOCKET}"
    finally:
        os.close(folder)
