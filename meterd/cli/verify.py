"""`meterd verify`."""

from meterd.cli.options import ConfigFile
from meterd.errors import InputError, MeterdError


def verify(config: ConfigFile) -> None:
    """Check the database, its witness, the audit log's chain, and that the records add up."""
    from meterd.daemon.config.site import load_site
    from meterd.store import verification, witness
    from meterd.store.database import reading_as_stored

    site = load_site(config)
    try:
        heard = witness.hear(site.state_dir)  # first, as a running daemon writes it last
        with reading_as_stored(site.state_dir) as stored:
            verdict = verification.verify(stored, heard)
    except InputError as error:  # a file that does not even open has failed the check
        raise MeterdError(str(error)) from None
    print(verdict)
    if verdict.findings:
        raise MeterdError(f"the state in {site.state_dir} failed the check")
