"""Many buses either work, or are refused with the limit that they exceed."""

import resource
import threading

import pytest

from meterd.errors import MeterdError
from meterd.field.capacity import MAX_BUSES
from meterd.field.modbus.bus import open_bus
from meterd.field.modbus.settings import BusSettings
from tests.support import write_config


def buses(count):
    return {f"buses.b{n}.url": "tcp://127.0.0.1:1" for n in range(count)}


def test_check_refuses_more_buses_than_files(bench, tmp_path, monkeypatch):
    site = bench()
    write_config(tmp_path, buses(1100))
    assert site.command("check").returncode == 0
    monkeypatch.setattr(resource, "getrlimit", lambda _: (1024, 1024))
    monkeypatch.setattr(resource, "setrlimit", lambda *_: None)
    refused = site.command("check")
    assert (refused.returncode, "may have only 1024" in refused.stderr) == (2, True)
    write_config(tmp_path, buses(MAX_BUSES))
    assert str(MAX_BUSES) in site.command("check").stderr


def test_a_reload_that_runs_out_of_threads_changes_nothing(bench, tmp_path, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    site = bench()
    write_config(tmp_path, {"buses.field.timeout_s": 0.2})
    real = {"field": open_bus(BusSettings(url="tcp://127.0.0.1:1"))}
    monkeypatch.setattr(site.daemon, "_open_buses", lambda _: real)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    with pytest.raises(MeterdError, match="TasksMax"):
        site.reload()
    site.run(2)
    assert site.live()["quality"] == "good"
