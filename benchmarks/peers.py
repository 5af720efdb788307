"""Gateways that forward the plain runs' registers and do nothing else.

Each function gives the commands that start one. All publish under their own name.
"""

import json
import sys
from pathlib import Path

FLOATS = (1, 1, 2, 1)  # that each of a run's devices gives


def bare(_, folder, port, broker, runs):
    script = Path(__file__).with_name("bare_loop.py")
    return [[sys.executable, script, port, broker.port, runs, folder / "bare.db"]]


def collectd(root, folder, port, broker, runs):
    """`root` is / for Debian's collectd-core, or the folder that it was unpacked into.

    It has one thread to read and one to write, which costs it less than its default five of each.
    """
    data = (
        f'<Data "v{n}">\nRegisterBase {2 * n}\nRegisterType Float\nRegisterCmd ReadHolding\n'
        f'Type gauge\nInstance "v{n}"\n</Data>\n'
        for n in range(max(FLOATS))
    )
    slaves = (
        f'<Slave {unit}>\nInstance "u{unit}"\n'
        + "".join(f'Collect "v{n}"\n' for n in range(floats))
        + "</Slave>\n"
        for unit, floats in enumerate(FLOATS * runs, 1)
    )
    (file := folder / "collectd.conf").write_text(
        f'Hostname "box"\nBaseDir "{folder}"\nPluginDir "{root}/usr/lib/collectd"\n'
        f'TypesDB "{root}/usr/share/collectd/types.db"\nInterval 1\nReadThreads 1\nWriteThreads 1\n'
        f"LoadPlugin modbus\nLoadPlugin mqtt\n<Plugin modbus>\n{''.join(data)}"
        f'<Host "bus">\nAddress "127.0.0.1"\nPort "{port}"\n{"".join(slaves)}</Host>\n</Plugin>\n'
        f'<Plugin mqtt>\n<Publish "broker">\nHost "127.0.0.1"\nPort "{broker.port}"\nQoS 0\n'
        'Prefix "collectd"\n</Publish>\n</Plugin>\n'
    )
    return [[Path(root, "usr/sbin/collectd"), "-f", "-C", file]]


def modpoll(program, folder, port, broker, runs):
    lines = []
    for unit, floats in enumerate(FLOATS * runs, 1):
        lines += [f"device,d{unit},{unit}", f"poll,holding_register,0,{2 * floats},BE_BE"]
        lines += [f"ref,v{n},{2 * n},float32,r" for n in range(floats)]
    (folder / "modpoll.csv").write_text("\n".join(lines))
    options = f"--daemon --rate 1 --interval 0 --loglevel ERROR --tcp 127.0.0.1 --tcp-port {port}"
    mqtt = f"--mqtt-version 5.0 --mqtt-host 127.0.0.1 --mqtt-port {broker.port}"
    return [[program, "--config", folder / "modpoll.csv", *options.split(), *mqtt.split()]]


def modbus4mqtt(program, folder, port, broker, runs):
    """It takes one unit id a process, and has no floats."""
    commands = []
    for unit, floats in enumerate(FLOATS * runs, 1):
        registers = [
            {"pub_topic": f"{unit}", "json_key": f"v{n}", "address": 2 * n, "type": "uint32"}
            | {"pub_only_on_change": False}
            for n in range(floats)
        ]
        settings = {"ip": "127.0.0.1", "port": port, "device_address": unit}
        settings |= {"update_rate": 1, "scan_batching": 2 * floats, "registers": registers}
        (file := folder / f"{unit}.yaml").write_text(json.dumps(settings))
        commands.append(
            [program, "--hostname", "127.0.0.1", "--port", broker.port, "--config", file]
        )
    return commands


# With the number of messages that each sends for one sample.
PEERS = {collectd: sum(FLOATS), modpoll: len(FLOATS), modbus4mqtt: len(FLOATS), bare: 1}
