"""Who asked for a change. The kernel's word goes before the environment's, which anyone can set."""

import os
import pwd
import signal
from contextlib import suppress
from pathlib import Path

UNKNOWN = "unknown"

_NO_LOGIN = 2**32 - 1


def operator() -> str:
    """Names the person behind this process, also through sudo."""
    uid, parent = os.geteuid(), os.getppid()
    if login := _login_uid(os.getpid()):
        return _name(login)
    if parent == 1 and "INVOCATION_ID" in os.environ:
        return "systemd"  # which does not pass on who ran systemctl
    trusted = uid == 0 or _of_process(parent, "comm") == "sudo"
    return (trusted and os.environ.get("SUDO_USER")) or _name(uid)


def vouched(claimed: str, uid: int) -> str:
    """Takes a sender's word for who it is only if it could write the log itself."""
    return claimed if claimed and uid in (0, os.geteuid()) else _name(uid)


def sender_of(received: signal.struct_siginfo) -> str:
    """Names who sent a signal. The person behind sudo is known only while `kill` still runs."""
    if received.si_code > 0:  # the kernel's own, as when a terminal closes
        return UNKNOWN
    return _name(_login_uid(received.si_pid) or received.si_uid)


def _login_uid(pid: int) -> int | None:
    """Gives the user who logged in, which neither sudo nor su changes."""
    uid = int(_of_process(pid, "loginuid") or _NO_LOGIN)
    return None if uid == _NO_LOGIN else uid


def _of_process(pid: int, fact: str) -> str:
    with suppress(OSError):
        return Path(f"/proc/{pid}/{fact}").read_text(errors="replace").strip()
    return ""


def _name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"
