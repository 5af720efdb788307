"""`meterd verify`."""

from meterd.cli.options import ConfigFile
from meterd.errors import InputError, MeterdError


def verify(config: ConfigFile) -> None:
    """Check the database, the audit log's chain, and that records and totals add up."""
    from meterd.daemon.config.site import load_site
    from meterd.store import verification
    from meterd.store.database import reading_as_stored

    site = load_site(config)
    try:
        with reading_as_stored(site.state_dir) as stored:
            verdict = verification.verify(stored)
    except InputError as error:  # a file that does not even open has failed the check
        raise MeterdError(str(error)) from None
    print(verdict)
    if verdict.findings:
        raise MeterdError(f"the state in {site.state_dir} failed the check")
