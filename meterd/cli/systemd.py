"""`meterd systemd`."""

import re
import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from meterd.cli.options import ConfigFile
from meterd.errors import InputError
from meterd.resources import shipped

# As in systemd/meterd.service.
STATE_DIR = Path("/var/lib/meterd")
_CONFIG = Path("/etc/meterd/meterd.toml")
_PROGRAM = "/opt/meterd/bin/meterd"
_HIDDEN = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")  # by ProtectHome and PrivateTmp


class Part(StrEnum):
    UNIT = "unit"
    SYSUSERS = "sysusers"


def systemd(
    part: Annotated[Part, typer.Argument(case_sensitive=False, help="What to print.")] = Part.UNIT,
    config: ConfigFile = _CONFIG,
) -> None:
    """Print the systemd unit for this installation, or the sysusers entry for its user."""
    if part is Part.SYSUSERS:
        print(_read("meterd.sysusers"), end="")
        return
    script, config = Path(sys.argv[0]).resolve(), config.absolute()
    # The interpreter is not resolved, since its link is what selects the virtual environment.
    program, module = (
        (script, "") if script.name == "meterd" else (Path(sys.executable), " -m meterd")
    )
    if re.search(r"""["'\\]""", str(program)):
        raise InputError(
            f"systemd runs no program with a quote or backslash in its path: {program}"
        )
    words = {
        _PROGRAM: _quoted(program) + module,
        str(_CONFIG): _quoted(config).replace("$", "$$"),  # only arguments have variables
    }
    pattern = "|".join(map(re.escape, words))
    print(re.sub(pattern, lambda found: words[found[0]], _read("meterd.service")), end="")
    for obstacle in _obstacles(program, config):
        print(f"meterd: warning: {obstacle}", file=sys.stderr)


def _read(name: str) -> str:
    return (shipped("systemd") / name).read_text(encoding="utf-8")


def _quoted(path: Path) -> str:
    """One word of a command line, by systemd.syntax(7) and the specifiers of systemd.unit(5)."""
    text = str(path)
    if not text.isprintable():
        raise InputError(f"{text!r} has a character that cannot go in a unit")
    if re.fullmatch(r"[\w/.-]+", text):
        return text
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("%", "%%") + '"'


def _obstacles(program: Path, config: Path) -> Iterator[str]:
    """What would keep the service from starting."""
    from meterd.daemon.config.site import load_site

    for path in dict.fromkeys([program, Path(sys.executable).resolve(), config, config.resolve()]):
        if folder := next(filter(path.is_relative_to, _HIDDEN), None):
            yield f"the service cannot see {folder}, so move {path} out of it"
    try:
        state_dir = load_site(config).state_dir
    except InputError as error:
        yield str(error)
    else:
        if not state_dir.is_relative_to(STATE_DIR):
            yield f'the service cannot write to {state_dir}; set state_dir = "{STATE_DIR}"'
