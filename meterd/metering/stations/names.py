"""A station is stored and published as the run `stations/NAME`. No run's name has a slash."""

from collections.abc import Collection

from meterd.errors import InputError, chosen, require_known

PREFIX = "stations/"


def is_station(name: str) -> bool:
    return name.startswith(PREFIX)


def title(name: str) -> str:
    return f"Station {name.removeprefix(PREFIX)}" if is_station(name) else f"Run {name}"


def chosen_runs(name: str | None, known: Collection[str]) -> list[str]:
    """Gives the run or station that is named, or else all, with the stations last."""
    if name is not None and is_station(name):
        stations = [one.removeprefix(PREFIX) for one in known if is_station(one)]
        require_known("station", name.removeprefix(PREFIX), stations)
    elif name is not None and name not in known and PREFIX + name in known:
        name = PREFIX + name
    return sorted(chosen("run", name, known), key=lambda one: (is_station(one), one))


def run_or_station(run: str | None, station: str | None) -> str | None:
    """Gives the stored name that a command's two options ask for."""
    if run is not None and station is not None:
        raise InputError("give --run or --station, not both")
    return run if station is None else PREFIX + station
