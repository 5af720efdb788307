"""Loads CoolProp, if allowed without the saturation curves that take nine tenths of the time.

meterd always imposes the phase, so its results are the same without them.
"""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

NO_SATURATION_CURVES = "COOLPROP_DISABLE_SUPERANCILLARIES_ENTIRELY"


def forgo_saturation_curves() -> None:
    """Holds for the whole process and its children, so a program may call it but no library."""
    os.environ[NO_SATURATION_CURVES] = "1"


@cache
def load_coolprop() -> Any:
    # CoolProp announces their absence on standard output, where a command's results go.
    with _no_output() if NO_SATURATION_CURVES in os.environ else nullcontext():
        return import_module("CoolProp.CoolProp")


@contextmanager
def _no_output() -> Iterator[None]:
    with Path(os.devnull).open("wb") as nowhere:  # first, to stand in for an output that is closed
        output = os.dup(1)
        os.dup2(nowhere.fileno(), 1)
        try:
            yield
        finally:
            ctypes.CDLL(None).fflush(None)  # or the notice waits in C's buffer until the exit
            os.dup2(output, 1)
            os.close(output)
