"""What the operating system must allow a process that polls many buses."""

import resource
from collections.abc import Iterable
from contextlib import suppress

from meterd.errors import InputError
from meterd.field.modbus.settings import BusSettings

MAX_BUSES = 2_000  # each has a thread, and several thousand of those starve one another

_FILES = {"tcp": 1, "rtu+tcp": 1, "rtu": 5, "fake": 0}  # pyserial opens two pipes beside the port
_OTHER_FILES = 200  # the database, the broker and the page's clients


def raise_file_limit() -> int:
    """Takes all the open files that the process may have. The usual 1,024 only guard `select`."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):  # a sandbox may forbid it
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def reserve_files(buses: Iterable[BusSettings]) -> None:
    """Refuses buses that would leave the database or the broker without a file."""
    needed = _OTHER_FILES + sum(_FILES[bus.scheme] for bus in buses)
    if needed > (limit := raise_file_limit()):
        raise InputError(
            f"buses: with these, meterd needs {needed} open files, and may have only {limit}: "
            "raise the hard limit (ulimit -Hn, or LimitNOFILE= in the systemd unit)"
        )
