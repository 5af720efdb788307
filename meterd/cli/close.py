"""`meterd close`."""

import re
from typing import Annotated

from meterd.cli.options import ConfigFile, option
from meterd.errors import InputError


def close(config: ConfigFile, month: Annotated[str, option("Such as 2027-01.", "MONTH")]) -> None:
    """Close a month for good. Later corrections of it go on the open month's statement."""
    from meterd.daemon.config.site import load_site
    from meterd.daemon.control import ask
    from meterd.metering.commands import CloseMonth

    found = re.fullmatch(r"(2\d{3})[-/.](0?[1-9]|1[0-2])", month.strip(), re.ASCII)
    if not found:
        raise InputError(f"write the month as year and number, such as 2027-01, not {month!r}")
    print(ask(load_site(config).state_dir, CloseMonth(f"{found[1]}-{found[2]:0>2}")))
