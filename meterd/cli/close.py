"""`meterd close`."""

from typing import Annotated

from meterd.cli.options import ConfigFile, option
from meterd.errors import InputError


def close(config: ConfigFile, month: Annotated[str, option("Such as 2027-01.", "MONTH")]) -> None:
    """Close a month for good. Later corrections of it go on the open month's statement."""
    from meterd.daemon.config.site import load_site
    from meterd.daemon.control import ask
    from meterd.metering.commands import CloseMonth
    from meterd.metering.corrections.booking import month_of
    from meterd.tables.times import parse_month

    if not (found := parse_month(month)):
        raise InputError(f"write the month as year and number, such as 2027-01, not {month!r}")
    print(ask(load_site(config).state_dir, CloseMonth(month_of(found))))
