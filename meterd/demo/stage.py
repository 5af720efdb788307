"""Starts the parts of the demo, shows it, and stops them again."""

import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.live import Live

from meterd.clock import SystemClock
from meterd.demo import story, view
from meterd.demo.broker import embedded_broker
from meterd.demo.watcher import Watcher
from meterd.errors import MeterdError
from meterd.listening import LOOPBACK, free_port
from meterd.simulator.server import serve_tcp
from meterd.simulator.station import Station


def run_demo(duration_s: float | None) -> None:
    console, clock = Console(highlight=False, markup=False, soft_wrap=True), SystemClock()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        config = Path(stack.enter_context(TemporaryDirectory(prefix="meterd-demo-")), "meterd.toml")
        port = stack.enter_context(embedded_broker())
        station = Station(story.scenario(duration_s), clock)
        bus_url = stack.enter_context(serve_tcp(station)).url
        names = {"site": story.SITE, "run": story.RUN, "reference": story.REFERENCE}
        page_port, modbus_port = free_port(), free_port()
        metering = story.CONFIG.format(**names, broker_port=port, bus_url=bus_url)
        servers = story.SERVERS_CONFIG.format(page_port=page_port, modbus_port=modbus_port)
        config.write_text(metering + servers)
        watcher = stack.enter_context(closing(Watcher(port, station, clock)))
        daemon = stack.enter_context(_daemon(config))

        console.print(story.OUTLINE)
        console.print(f"Status page:   http://{LOOPBACK}:{page_port}/")
        console.print(f"Subscribe:     mosquitto_sub -h {LOOPBACK} -p {port} -t 'meterd/#' -v")
        console.print(f"Poll Modbus:   mbpoll -p {modbus_port} {story.MBPOLL_OPTIONS} {LOOPBACK}")
        console.print(f"Its registers: meterd registers --config {config}")
        console.print(f"Configuration: {config}")
        console.print("Stop with Ctrl+C.")
        live = Live(console=console, auto_refresh=False)
        if console.is_terminal:
            stack.enter_context(live)
        shown = None
        while duration_s is None or station.elapsed_s() < duration_s:
            if daemon.poll() is not None:
                raise MeterdError(f"the daemon stopped:\n{config.with_suffix('.log').read_text()}")
            watcher.listen(0.2)
            # Totals follow the live message of their cycle.
            if "live" in watcher.heard and shown != (totals := watcher.heard.get("totals")):
                shown = totals
                if console.is_terminal:
                    live.update(view.table(watcher), refresh=True)
                else:
                    console.print(view.line(watcher))


@contextmanager
def _daemon(config: Path) -> Iterator[subprocess.Popen[bytes]]:
    command = [sys.executable, "-m", "meterd", "run", "--config", str(config)]
    with config.with_suffix(".log").open("wb") as log, subprocess.Popen(command, stderr=log) as run:
        try:
            yield run
        finally:
            run.terminate()
