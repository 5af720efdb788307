"""Keeps the daemon's process small, and the garbage collector out of its cycles."""

import ctypes
import gc

_OBJECTS_A_RUN = 600


def settle(runs: int) -> None:
    """Exempts what the start has made from collection. A cycle's state is then all that is new."""
    gc.freeze()
    # From one commit to the next a second state is held, which is no reason to look for garbage.
    gc.set_threshold(gc.get_threshold()[0] + _OBJECTS_A_RUN * runs)
    give_back()


def give_back() -> None:
    """Returns freed memory, which glibc would keep: loading CoolProp alone leaves 30 MB."""
    ctypes.CDLL(None).malloc_trim(0)
