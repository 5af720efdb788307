"""What `meterd run` costs at a real 1 Hz, beside whatever else is measured at the same time.

    python -m benchmarks.daemon_cost --runs 50 --collectd /
    python -m benchmarks.daemon_cost --runs 50 --kinds all
    python -m benchmarks.daemon_cost --runs 1000 --kinds mixed --stations --masters 10

Each kind of run gets a daemon of its own. Each peer is optional. Everything is on loopback.
"""

import argparse
import ctypes
import socket
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from itertools import cycle, islice, pairwise
from multiprocessing import Pipe, Process
from pathlib import Path

import psutil
from paho.mqtt.client import CallbackAPIVersion, Client

from benchmarks import run_kinds
from benchmarks.peers import PEERS
from benchmarks.run_kinds import KINDS, RUNS_A_BUS
from meterd.clock import SystemClock
from meterd.listening import free_port
from meterd.simulator.server import serve_tcp
from meterd.simulator.station import Station
from tests.outputs.modbus.support import request
from tests.support import METERD, Mosquitto, eventually, is_listening, write_config

RUNS_A_STATION = 5
LATE_S = 1.5  # between two messages of one run


class Listener:
    """Notes when each run's `live` arrives, and counts the peers' messages."""

    def __init__(self, broker):
        self.clear()
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.on_message = self._on_message
        self.client.connect("127.0.0.1", broker.port)
        topics = ("meterd/+/+/live", *(f"{peer.__name__}/#" for peer in PEERS))
        self.client.subscribe([(topic, 0) for topic in topics])
        self.client.loop_start()

    def clear(self):
        self.counts, self.good, self.times_s = Counter(), Counter(), defaultdict(list)

    def longest_wait_s(self, site):
        own = (times for (sender, _), times in list(self.times_s.items()) if sender == site)
        return max(b - a for times in own for a, b in pairwise(times))

    def _on_message(self, _client, _userdata, message):
        sender, *levels = message.topic.split("/")
        if sender == "meterd":
            sender, run, _ = levels
            self.good[sender] += b'"quality":"good"' in message.payload
            self.times_s[sender, run].append(time.monotonic())
        self.counts[sender] += 1


def serve(stack, kinds, buses=1):
    """Serves the same devices on so many ports, from a process that does nothing else."""
    ours, theirs = Pipe()
    (serving := Process(target=_serve, args=(kinds, buses, theirs))).start()
    stack.callback(serving.kill)
    return ours.recv()


def _serve(kinds, buses, pipe):
    station = Station(run_kinds.scenario(kinds), SystemClock())
    with ExitStack() as stack:
        pipe.send([stack.enter_context(serve_tcp(station)).url for _ in range(buses)])
        pipe.recv()


def meterd(stack, folder, kind, broker, args):
    """Starts a site of this kind, named after it, with its devices and its Modbus masters."""
    names = KINDS if kind == "mixed" else [kind]
    kinds = list(islice(cycle(names), min(args.runs, RUNS_A_BUS)))
    buses, port = args.runs // len(kinds), free_port()
    keys = run_kinds.site_keys(kinds, serve(stack, kinds, buses))
    keys |= {"site.name": kind, "site.state_dir": "state", "mqtt.url": broker.url}
    if args.stations:
        runs = list(keys["runs"])
        starts = range(0, len(runs), RUNS_A_STATION)
        keys["stations"] = {f"sum{n}": {"add": runs[n : n + RUNS_A_STATION]} for n in starts}
    keys |= {"modbus_server.listen": port} if args.masters or args.flood else {}
    keys |= {"sparkplug.group": "gas"} if args.sparkplug else {}
    (folder := folder / kind).mkdir()
    run_kinds.store_analyses(folder / "state", kinds, buses, time.time())
    processes = start(stack, [[*METERD, "run", "--config", write_config(folder, keys)]])
    if "modbus_server.listen" in keys:
        eventually(lambda: is_listening(port), 120)
    masters = start(stack, [master(port, n % args.runs + 1) for n in range(args.masters)])
    stack.callback(require_running, masters)
    for _ in range(args.flood):
        (flooding := Process(target=flood, args=(port, min(args.runs, 247)))).start()
        stack.callback(flooding.kill)
    return processes


def master(port, unit):
    return ["mbpoll", *f"-p {port} -a {unit} -0 -r 0 -c 125 -l 100 127.0.0.1".split()]


def flood(port, units):
    """Asks for whole maps as fast as the server will take requests."""
    requests = b"".join(request(unit % units + 1, 0, 125) for unit in range(50))
    with socket.create_connection(("127.0.0.1", port)) as link, link.makefile("rb") as replies:
        while link.send(requests) and replies.read(50 * 259):
            pass


def start(stack, commands):
    processes = []
    for command in commands:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        processes.append(stack.enter_context(subprocess.Popen([*map(str, command)], **quiet)))
        stack.callback(processes[-1].kill)
    return processes


def require_running(processes):
    assert all(process.poll() is None for process in processes)


def cpu_s(processes):
    """Of all threads, by the kernel's clock for each process."""
    total, clock = 0.0, ctypes.c_int()
    for process in processes:
        ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(clock))
        total += time.clock_gettime(clock.value)
    return total


def most_memory_mb(programs, seconds):
    """Watches for so long, and gives the most that each program held."""
    most_mb, until_s = dict.fromkeys(programs, 0.0), time.monotonic() + seconds
    while (left_s := until_s - time.monotonic()) > 0:
        time.sleep(min(left_s, 1))
        for name, processes in programs.items():
            held = sum(psutil.Process(p.pid).memory_info().rss for p in processes)
            most_mb[name] = max(most_mb[name], held / 1e6)
    return most_mb


def measure(args, stack):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    broker = stack.enter_context(Mosquitto(folder))
    heard = Listener(broker)
    stack.callback(heard.client.disconnect)
    sites = list(KINDS) if args.kinds == ["all"] else args.kinds
    programs, messages = {}, dict.fromkeys(sites, 1)
    for kind in sites:
        programs[kind] = meterd(stack, folder, kind, broker, args)
        eventually(lambda kind=kind: heard.counts[kind], 120)
    for peer, count in PEERS.items():
        if program := getattr(args, name := peer.__name__):
            port = int(serve(stack, ["plain"] * args.runs)[0].rpartition(":")[2])
            programs[name] = start(stack, peer(program, folder, port, broker, args.runs))
            messages[name] = count
    time.sleep(args.warm_up)

    before_s = {name: cpu_s(processes) for name, processes in programs.items()}
    heard.clear()
    memories_mb = most_memory_mb(programs, args.seconds)
    used_s = {name: cpu_s(processes) - before_s[name] for name, processes in programs.items()}
    samples = {name: heard.counts[name] / messages[name] for name in programs}

    each_ms = {name: 1e3 * used_s[name] / max(samples[name], 1) for name in programs}
    basis = "collectd" if args.collectd else sites[0]
    print(f"{args.runs} runs for {args.seconds:g} s; ratios are to {basis}")
    print(f"{'':14}ms a sample  ratio  % of a core   MB  samples/s  % good  longest wait")
    for name, memory_mb in memories_mb.items():
        line = f"{name:14}{each_ms[name]:11.3f}{each_ms[name] / each_ms[basis]:7.2f}"
        line += f"{100 * used_s[name] / args.seconds:13.1f}{memory_mb:5.0f}"
        line += f"{samples[name] / args.seconds:11.1f}"
        if name in sites:
            wait_s = heard.longest_wait_s(name)
            line += f"{100 * heard.good[name] / heard.counts[name]:8.1f}{wait_s:12.2f} s"
            line += ", which is late" * (wait_s > LATE_S)
        print(line)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1, help="up to 50, or a multiple of 50")
    parser.add_argument("--kinds", nargs="+", choices=[*KINDS, "mixed", "all"], default=["plain"])
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--warm-up", type=float, default=25, help="seconds")
    parser.add_argument("--stations", action="store_true", help="one for every five runs")
    parser.add_argument("--masters", type=int, default=0, help="mbpolls, ten reads a second each")
    parser.add_argument("--flood", type=int, default=0, help="hosts that read without a pause")
    parser.add_argument("--sparkplug", action="store_true")
    parser.add_argument("--collectd", metavar="ROOT", help="/, or where it was unpacked")
    parser.add_argument("--modpoll", metavar="PROGRAM")
    parser.add_argument("--modbus4mqtt", metavar="PROGRAM")
    parser.add_argument("--bare", action="store_true", help="a loop of pymodbus, paho and SQLite")
    with ExitStack() as stack:
        measure(parser.parse_args(), stack)


if __name__ == "__main__":
    main()
