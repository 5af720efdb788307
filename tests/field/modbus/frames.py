"""Requests, and the frames that a scripted device answers them with."""

import time
from contextlib import suppress

import pytest
from pymodbus.framer import FramerRTU

from meterd.field.modbus.request import ReadError, Request

FIRST, SECOND = Request(1, 3, 100, 2), Request(1, 3, 200, 2)


def rtu(message):
    return FramerRTU(False, None).intern_encode(message, 0)


def tcp(frame, message):
    return frame[:4] + len(message).to_bytes(2) + message


def reply(message):
    """Two registers that hold their own address."""
    return message[:2] + b"\x04\0\0" + message[2:4]


def honest(scheme, frame):
    return tcp(frame, reply(frame[6:])) if scheme == "tcp" else rtu(reply(frame))


def eventually(bus, request, pause_s=0.02):
    for _ in range(200):
        with suppress(ReadError):
            return bus.read(request)
        time.sleep(pause_s)
    pytest.fail("the bus did not recover")
