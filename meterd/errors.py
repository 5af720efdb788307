"""Errors that are shown to the user as a message, without a traceback."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches


class MeterdError(Exception):
    """The job cannot be done now. Exit status 1."""


class InputError(MeterdError, ValueError):
    """Something the user supplied is wrong, so trying again will not help. Exit status 2."""


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Words a message for a name that is not known, with what would be right."""
    names = sorted(known)
    if close := get_close_matches(name.lower(), names, n=1):
        return f"unknown {kind} {name!r}; did you mean {close[0]!r}?"
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return f"unknown {kind} {name!r}; " + (f"choose from {listed}" if names else "none is defined")


def require_known(kind: str, name: str, known: Collection[str]) -> None:
    """Raises an `InputError` that says what would be right, unless the name is known."""
    if name not in known:
        raise InputError(unknown(kind, name[:100], known))


def chosen(kind: str, name: str | None, known: Collection[str]) -> list[str]:
    """Gives the one that is named, or else all."""
    if name is None:
        return list(known)
    require_known(kind, name, known)
    return [name]
