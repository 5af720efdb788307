"""Polls every bus in parallel, a round at a time."""

from collections.abc import Mapping
from itertools import chain
from operator import attrgetter, itemgetter
from queue import SimpleQueue
from threading import Event, Thread
from time import monotonic

from meterd.clock import Clock
from meterd.errors import MeterdError
from meterd.field.device import Device
from meterd.field.device import DeviceHealth as DeviceHealth
from meterd.field.device_settings import DeviceSettings
from meterd.field.modbus.bus import Bus, ModbusBus
from meterd.field.modbus.request import BusClosedError
from meterd.field.read_ahead import ReadAhead
from meterd.metering.inputs.readings import Poll

_CLOSE_S = 0.5
# Threads that wake in their hundreds spend their time fighting for the interpreter's lock.
_WAVE, _WAVE_S, _WAVES_SHARE = 32, 0.02, 0.5  # buses; the longest wait for them; of a round, in all
_MIN_RETRY_WAIT_S = 0.15  # most devices answer sooner, and so collide with no later request
_requests = attrgetter("requests")


class _Worker:
    """Polls the devices of one bus, on a thread of its own if the bus waits for I/O."""

    def __init__(
        self, name: str, bus: Bus, settings: Mapping[str, DeviceSettings], clock: Clock
    ) -> None:
        self._ahead = ReadAhead(bus, clock) if isinstance(bus, ModbusBus) else None
        devices = [
            Device(*one, self._ahead or bus, self._ahead or clock) for one in settings.items()
        ]
        self.error: Exception | None = None
        self.idle = Event()
        self.idle.set()
        self.thread: Thread | None = None
        self.devices = devices
        self._with_paths = [(device.paths, device) for device in devices if device.paths]
        self._clock = clock
        self._started_s = clock.boot_s()
        self._deadlines: SimpleQueue[float | None] = SimpleQueue()
        if bus.waits and devices:
            self.thread = Thread(target=self._work, name=f"bus {name}", daemon=True)
            self.thread.start()

    def start_round(self, deadline_s: float) -> None:
        if self.thread is None:
            self._round(deadline_s)
            self._read_paths(deadline_s)
        elif self.idle.is_set():
            self.idle.clear()
            self._deadlines.put(deadline_s)

    def stop(self) -> None:
        self._deadlines.put(None)

    def _work(self) -> None:
        while (deadline_s := self._deadlines.get()) is not None:
            try:
                self._round(deadline_s)
                self.idle.set()  # so the cycle does not wait for paths
                self._read_paths(deadline_s)
            except BusClosedError:
                self.idle.set()
                return
            except Exception as error:
                self.error = error
                self.idle.set()

    def _read_paths(self, deadline_s: float) -> None:
        """Gives what is left of a round to ultrasonic meters' paths, the longest overdue first."""
        now_s = self._clock.boot_s()
        due = [(paths.due_s, d) for paths, d in self._with_paths if paths.due_s <= now_s]
        for _, device in sorted(due, key=itemgetter(0)):
            if self._deadlines.empty():
                device.read_paths(deadline_s)

    def _round(self, deadline_s: float) -> None:
        """Polls the healthy devices, then retries the failed ones that are due."""
        start_s = self._clock.boot_s()
        period_s, self._started_s = start_s - self._started_s, start_s
        healthy = [device for device in self.devices if not device.failures]
        failed = [device for device in self.devices if device.failures]
        for device in failed:
            device.skip()
        now_s, until_s, ahead = start_s, deadline_s if self.thread else start_s, self._ahead
        for done, device in enumerate(healthy):
            if ahead and not (done and ahead.answers):
                ahead.fetch(chain.from_iterable(map(_requests, healthy[done:])))
            # A busy device gets its share of the time that is left, and no other's.
            now_s = device.poll(now_s, busy_s=(until_s - now_s) / (len(healthy) - done))
        due = [device for device in failed if device.is_due(now_s, period_s)]
        if due:
            self._retry(due, deadline_s, min(_MIN_RETRY_WAIT_S, max(deadline_s - start_s, 0)))

    def _retry(self, due: list[Device], deadline_s: float, min_wait_s: float) -> None:
        """Polls the longest overdue, and then as many as the time that is left allows."""
        if len(self.devices) == 1:  # it can hold up nobody
            due[0].poll(self._clock.boot_s())
            return
        for done, device in enumerate(sorted(due, key=lambda failed: failed.retry_s)):
            start_s = self._clock.boot_s()
            end_s = device.poll(
                start_s, max((deadline_s - start_s) / (len(due) - done), min_wait_s)
            )
            if end_s + min(end_s - start_s, min_wait_s) > deadline_s:
                break


class Poller:
    """Polls all devices, and owns their buses. Only `health` may be called from another thread."""

    def __init__(
        self, buses: Mapping[str, Bus], devices: Mapping[str, DeviceSettings], clock: Clock
    ) -> None:
        self._buses = buses
        self._clock = clock
        on_bus: dict[str, dict[str, DeviceSettings]] = {name: {} for name in buses}
        for name, settings in devices.items():
            on_bus[settings.bus][name] = settings
        self._workers: list[_Worker] = []
        try:
            for name, bus in buses.items():
                self._workers.append(_Worker(name, bus, on_bus[name], clock))
        except RuntimeError:
            self.close()
            raise MeterdError(
                f"each of {len(buses)} buses needs a thread, and only {len(self._workers)} would "
                "start: raise the limit (ulimit -u, or TasksMax= in the systemd unit)"
            ) from None
        by_name = {device.name: device for worker in self._workers for device in worker.devices}
        self._devices = [by_name[name] for name in devices]

    def poll(self, wait_s: float) -> Mapping[str, Poll]:
        """The newest poll of each device that has one.

        A bus that has not finished within `wait_s` carries on, and the devices that it has not
        reached keep their earlier polls: `Poll.boot_s` tells their age.
        """
        give_up_s = monotonic() + wait_s
        deadline_s = self._clock.boot_s() + wait_s
        for number, worker in enumerate(self._workers, 1):
            worker.start_round(deadline_s)
            if number % _WAVE == 0:
                worker.idle.wait(min(_WAVE_S, _WAVES_SHARE * wait_s * _WAVE / len(self._workers)))
        for worker in self._workers:
            if worker.thread:
                worker.idle.wait(give_up_s - monotonic())
            if worker.error:
                raise worker.error
        return {device.name: device.latest for device in self._devices if device.latest}

    def health(self) -> Mapping[str, DeviceHealth]:
        return {device.name: device.health for device in self._devices}

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()
        for bus in self._buses.values():
            bus.close()
        give_up_s = monotonic() + _CLOSE_S
        for worker in self._workers:
            if worker.thread:
                worker.thread.join(give_up_s - monotonic())
