"""Says what a package covers, what it lacks, and what to compare with the site."""

from collections import defaultdict
from collections.abc import Iterator

from meterd.auditing.package.contents import Contents
from meterd.metering.catalogue import ENERGY
from meterd.metering.instant import iso_time, to_wall_ms
from meterd.metering.stations.names import is_station
from meterd.metering.totals.amounts import Totals
from meterd.outputs.text import printable
from meterd.store.verification import record_name


def summary(contents: Contents, digest: str) -> str:
    heading = contents.package
    lines = [
        f"Site {heading.site}, from {iso_time(heading.start_ms)} to {iso_time(heading.end_ms)}.",
        *_cautions(contents),
        *_runs(contents),
        "To rule out a forgery, compare with the site's audit log or its archived `events`:",
        f"  the package's digest, in an entry `export`: {digest}",
        f"  the hash of entry {heading.audit_head.number}: {heading.audit_head.hash}",
    ]
    return "\n".join(map(printable, lines))


def _cautions(contents: Contents) -> Iterator[str]:
    heading = contents.package
    if heading.open:
        stored = iso_time(to_wall_ms(heading.stored_at))
        yield f"The period was still open at {stored}, so its records are incomplete."
    for one in contents.strays:
        yield f"{record_name(one.run, one.period)}: outside the period, as the clock was set back."
    for run, numbers in heading.late_days.items():
        late_days = ", ".join(map(str, numbers))
        yield f"{run}: day records that no statement holds, as their month was closed: {late_days}."
    kept = {setup.configuration_hash for setup in contents.configurations}
    if lacking := sum(record.configuration_hash not in kept for record in contents.records):
        yield f"Records whose configuration the package lacks: {lacking:,}."
    firsts = {(one.run, one.name): one for one in reversed(contents.alarms)}
    if late := [f.name for f in firsts.values() if f.number > 1 and f.at_ms >= heading.start_ms]:
        yield f"Alarms whose earlier changes have expired: {', '.join(sorted(set(late)))}."


def _runs(contents: Contents) -> Iterator[str]:
    heading = contents.package
    days, adjusted = contents.days, defaultdict[str, float](float)
    for one in contents.booked:
        if heading.holds(one):
            adjusted[one.run] += ENERGY.of(one.forward - one.reverse)
    for run in heading.runs:
        totals = sum((day.accumulation.totals for day in days[run]), Totals())
        net_mj = ENERGY.of(totals.net)
        said = f"{run}: closed days {len(days[run]):,}, net energy as metered {net_mj:,.1f} MJ"
        if disturbed_mj := ENERGY.of(totals.disturbed):
            said += f" ({disturbed_mj:,.1f} disturbed)"
        if run in adjusted:
            said += f", adjustments {adjusted[run]:+,.1f} MJ"
        elif is_station(run) and adjusted:
            said += ", without its runs' adjustments"
        counted_s = sum(d.accumulation.duration_s - d.accumulation.uncounted_s for d in days[run])
        if (lacking_s := (heading.end_ms - heading.start_ms) / 1e3 - counted_s) > 60:
            said += f"; {lacking_s / 3600:,.2f} h of the period are uncounted or in no closed day"
        yield f"{said}."
