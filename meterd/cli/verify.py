"""`meterd verify`."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from meterd.cli.options import option
from meterd.errors import InputError, MeterdError


def verify(
    file: Annotated[Path | None, typer.Argument(help="What `meterd export` wrote.")] = None,
    archive: Annotated[Path | None, option("The same, as an option.", "FILE")] = None,
    config: Annotated[Path | None, option("The site's configuration.", "FILE")] = None,
) -> None:
    """Check a site's stored state, or an auditor's package. Given both, compare them."""
    if file and archive:
        raise InputError("name one package")
    if package := file or archive:
        _verify_package(package, config)
    elif config:
        _verify_state(config)
    else:
        raise InputError("name a package, or give --config to check a site's state")


def _verify_state(config: Path) -> None:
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


def _verify_package(package: Path, config: Path | None) -> None:
    from meterd.auditing.package import at_site
    from meterd.auditing.package.summary import summary
    from meterd.auditing.package.verification import examine
    from meterd.daemon.config.site import load_site
    from meterd.outputs.text import printable
    from meterd.store.database import reading
    from meterd.store.verification import MAX_FINDINGS

    findings, digest, contents = examine(package)
    compared = []
    if config and contents and not findings:
        with reading(load_site(config).state_dir) as stored:
            findings += islice(at_site.differences(stored, contents), MAX_FINDINGS)
            compared = ["The site has the same log and records.", at_site.mention(stored, digest)]
    if findings or not contents:
        print("\n".join(printable(finding[:400]) for finding in findings))
        raise MeterdError(f"{package} failed the check")
    counts = f"{len(contents.records):,} records add up, and the audit log's stretch is unbroken"
    print(f"The package agrees with itself: {counts}.")
    print(summary(contents, digest), *compared, sep="\n")
