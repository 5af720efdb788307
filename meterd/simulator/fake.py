"""A bus to a simulated station in the same process."""

from meterd.clock import Clock
from meterd.field.modbus.request import Request
from meterd.field.modbus.settings import BusSettings
from meterd.simulator.scenario import load_scenario
from meterd.simulator.station import Station


class FakeBus:
    """A bus to a `Station`. It never waits, so a silent device fails at once."""

    waits = False

    def __init__(self, station: Station) -> None:
        self.station = station

    def read(self, request: Request) -> bytes:
        return self.station.read(request)

    def close(self) -> None:
        """Does nothing, since the station outlives its buses."""


def open_fake_bus(settings: BusSettings, clock: Clock) -> FakeBus:
    """The bus that a `fake://` URL names."""
    return FakeBus(Station(load_scenario(settings.scenario_file), clock))
