"""Runs the real daemon in process, on fake devices and a driven clock, for tests."""

import json
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from io import BytesIO, TextIOWrapper
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any, NamedTuple, Self
from unittest.mock import patch

from meterd import cli
from meterd.clock import DrivenClock
from meterd.daemon.config.file import Config, load_config
from meterd.daemon.control import Reload
from meterd.daemon.daemon import Daemon
from meterd.metering.commands import Command
from meterd.outputs.mqtt.client import Receipt
from meterd.outputs.mqtt.limits import Terms
from meterd.simulator.fake import FakeBus
from meterd.simulator.scenario import Scenario, load_scenario
from meterd.simulator.station import Station


def run_command(*arguments: object) -> CompletedProcess[str]:
    """Runs a meterd command in this process, which spares it the start of a new one."""
    argv = ["meterd", *map(str, arguments)]
    out, err = (TextIOWrapper(BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with patch.multiple(sys, argv=argv, stdout=out, stderr=err):
        status = cli.exit_status()
    texts = (stream.buffer.getvalue().decode(errors="surrogateescape") for stream in (out, err))
    return CompletedProcess(argv, status, *texts)


class Published(NamedTuple):
    topic: str  # after `meterd/SITE/`
    payload: Any


class MemoryBroker:
    """Stands in for the link to a broker."""

    def __init__(self) -> None:
        self.session = 1
        self.problem: str | None = None
        self.terms = Terms()
        self.too_large: str | None = None
        self.name_conflict: str | None = None
        self.received: list[Published] = []  # what came at QoS 1, in order
        self.refusing: set[str] = set()  # topics
        self._retained: dict[str, bytes] = {}
        self._receipts: list[Receipt] = []

    def retained(self, topic: str) -> Any:
        return json.loads(self._retained[topic])

    def payloads(self, topic: str) -> list[Any]:
        """Lists what came on a topic, without repeats of a `seq`, as a subscriber should."""
        heard = (message.payload for message in self.received if message.topic == topic)
        return list({p.get("seq", id(p)): p for p in heard}.values())

    def set_online(self, online: bool) -> None:
        self.problem = None if online else "connection lost"
        self.session += online
        self._receipts.clear()

    @property
    def clear(self) -> bool:
        return not self.problem

    @property
    def room(self) -> int:
        return 0 if self.problem else 100 - len(self._receipts)

    @property
    def settled(self) -> bool:
        return not self._receipts

    def send(self, topic: str, payload: bytes, retain: bool, seq: int | None = None) -> None:
        refusal = "Not authorized" if topic in self.refusing else None
        self._receipts.append(Receipt(seq, topic, refusal))
        if not refusal:
            if not topic.startswith("/"):  # one under a name that the site has left
                self.received.append(Published(topic, json.loads(payload)))
            if retain:
                self._retained[topic] = payload

    def offer(self, messages: Iterable[tuple[str, bytes]]) -> None:
        if not self.problem:
            self._retained.update(messages)

    def flush(self) -> None:
        """Does nothing, since all has arrived already."""

    def exchange(self, wait_s: float, wake: Sequence[int] = ()) -> list[Receipt]:
        receipts, self._receipts = self._receipts, []
        return receipts

    def close(self) -> None:
        self._receipts.clear()


class Bench:
    """A site whose buses are all simulated, whatever their URLs. It starts with one cycle.

    Each bus follows `scenario` if one is given, else the file that its `fake://` URL names.
    """

    def __init__(
        self, config: Path, scenario: Scenario | None = None, clock: DrivenClock | None = None
    ) -> None:
        self.config = config
        self.clock = clock or DrivenClock()
        self.broker = MemoryBroker()
        self.stations = {
            name: Station(scenario or load_scenario(bus.scenario_file), self.clock)
            for name, bus in load_config(config).buses.items()
        }
        self.station = next(iter(self.stations.values()))
        self.start()

    def start(self) -> None:
        """Starts a daemon, which reads the configuration afresh."""
        self.daemon = Daemon(
            load_config(self.config), self._buses, lambda _: self.broker, self.clock
        )
        self.daemon.database.execute("PRAGMA synchronous = OFF")  # no real power is cut here
        self.cycle()

    def run(self, seconds: float) -> None:
        cycle_s = self.daemon.config.site.cycle_s
        for _ in range(round(seconds / cycle_s)):
            self.clock.advance(cycle_s)
            self.cycle()

    def cycle(self) -> None:
        """Runs one cycle without moving the clock."""
        self.daemon.cycle()
        self._deliver()
        self.daemon.work_ahead()

    def command(self, name: str, *arguments: object) -> CompletedProcess[str]:
        """Runs a meterd command on this site and its clock, while the daemon answers requests.

        It runs in this process. The result has `returncode`, `stdout` and `stderr`.
        """
        config = ("--config", self.config) if cli.takes_config(name) else ()
        with patch("meterd.clock.SystemClock", lambda: self.clock), ThreadPoolExecutor() as pool:
            running = pool.submit(run_command, name, *config, *arguments)
            while not wait([running], timeout=0.005).done:
                with suppress(OSError):  # the daemon is stopped
                    self.daemon.control.answer(self._grant)
        return running.result()

    def reload(self) -> None:
        """Has the daemon read the configuration again. Raises if it is refused."""
        self._grant(Reload())

    def stop(self) -> None:
        self.daemon.stop()

    def crash(self) -> None:
        self.daemon.close()

    def live(self, run: str = "main") -> Any:
        return self.broker.retained(f"{run}/live")

    def totals(self, run: str = "main") -> Any:
        """Commits, and returns the totals that this publishes."""
        self.daemon.commit()
        self._deliver()
        return self.broker.retained(f"{run}/totals")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.daemon.close()

    def _buses(self, config: Config) -> dict[str, FakeBus]:
        return {name: FakeBus(self.stations.get(name, self.station)) for name in config.buses}

    def _grant(self, request: Command | Reload) -> str:
        if isinstance(request, Reload):
            answer = self.daemon.reload(self.config, request.by)
        else:
            answer = self.daemon.grant(request)
        self._deliver()
        return answer

    def _deliver(self) -> None:
        self.daemon.delivery.feed()
        while not self.broker.settled:
            self.daemon.delivery.work(0)
            self.daemon.delivery.feed()
