"""`meterd run`."""

from typing import TYPE_CHECKING

from meterd.cli.options import ConfigFile
from meterd.errors import InputError, MeterdError

if TYPE_CHECKING:
    from meterd.clock import Clock
    from meterd.field.modbus.bus import Bus
    from meterd.field.modbus.settings import BusSettings


def run(config: ConfigFile) -> None:
    """Meter a site until stopped. SIGHUP reloads the configuration."""
    import os
    import signal
    from contextlib import closing

    # Before a library starts a thread, which could take the signal without learning its sender.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})

    from meterd.clock import SystemClock
    from meterd.daemon.config.file import load_config
    from meterd.daemon.daemon import Daemon
    from meterd.daemon.log import start_logging
    from meterd.daemon.service import Service, Signals
    from meterd.outputs.mqtt.client import MqttLink
    from meterd.store.database import explained

    signals, clock = Signals(), SystemClock()
    settings = load_config(config)
    start_logging(to_journal="JOURNAL_STREAM" in os.environ)
    daemon = Daemon(
        settings,
        lambda site: _open_buses(site.buses, clock),
        lambda site: MqttLink(site.mqtt, site.site.name),
        clock,
    )
    try:
        with closing(daemon), explained(settings.site.state_dir):
            Service(config, daemon, clock, signals).run()
    except InputError as error:  # damage met on the way, which a new start may well mend
        raise MeterdError(str(error)) from None


def _open_buses(buses: "dict[str, BusSettings]", clock: "Clock") -> "dict[str, Bus]":
    from meterd.field.capacity import reserve_files

    reserve_files(buses.values())
    return {name: open_any_bus(bus, clock) for name, bus in buses.items()}


def open_any_bus(settings: "BusSettings", clock: "Clock") -> "Bus":
    from meterd.field.modbus.bus import open_bus

    if settings.scheme != "fake":
        return open_bus(settings)
    from meterd.simulator.fake import open_fake_bus

    return open_fake_bus(settings, clock)
