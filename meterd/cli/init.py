"""`meterd init`."""

import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from meterd.cli.options import option
from meterd.cli.systemd import STATE_DIR
from meterd.errors import InputError
from meterd.resources import shipped


def init(
    file: Annotated[Path, typer.Argument(help="A new file.")] = Path("meterd.toml"),
    name: Annotated[str | None, option("The site's name in topics.", "TEXT")] = None,
    reference: Annotated[
        str | None, option("Combustion/volume °C, as in 15/15, or 60F/60F at 14.73 psia.", "TEXT")
    ] = None,
    systemd: Annotated[
        bool, typer.Option("--systemd", help=f"Keep the state in {STATE_DIR}, as the service must.")
    ] = False,
) -> None:
    """Write a commented starting configuration, which runs against `meterd simulate`."""
    import tomllib

    from meterd.daemon.config.site import SiteConfig
    from meterd.settings.base import validate

    text = (shipped("config") / "minimal.toml").read_text(encoding="utf-8")
    given = {"name": name, "reference": reference, "state_dir": str(STATE_DIR) if systemd else None}
    changes = {key: value for key, value in given.items() if value is not None}
    # Validation leaves no character that TOML would need escaped.
    site = validate(SiteConfig, tomllib.loads(text)["site"] | changes, file)
    for key in changes:
        line = f'{key} = "{getattr(site, key)}"'
        text = re.sub(rf'(?m)^{key} = ".*?" *', f"{line:32} ", text, count=1)
    try:
        if not file.parent.exists():
            file.parent.mkdir(parents=True)
        with file.open("x", encoding="utf-8") as out:
            out.write(text)
    except FileExistsError:
        raise InputError(f"{file} exists, and is left as it is; name a new file") from None
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    print(
        f"Wrote {file}: site {site.name}, reference {site.reference}, state in {site.state_dir}.\n"
        "It reads the devices of `meterd simulate`. Put in your own, then run:\n"
        f"  meterd check --config {shlex.quote(str(file))}"
    )
