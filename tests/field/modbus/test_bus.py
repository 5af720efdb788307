import asyncio
import os
import socket
import struct
import threading
import time
import tty
from contextlib import suppress

import pytest
from pymodbus import DataType, FramerType, SimData, SimDevice
from pymodbus.server import ModbusTcpServer

from meterd.field.modbus.request import ReadError, RefusedError, Request
from tests.field.modbus.frames import FIRST, SECOND, eventually, honest, reply, rtu, tcp


@pytest.mark.parametrize(
    ("scheme", "framer"), [("tcp", FramerType.SOCKET), ("rtu+tcp", FramerType.RTU)]
)
def test_against_the_pymodbus_server(connect, scheme, framer):
    def check(port):
        bus = connect(f"{scheme}://127.0.0.1:{port}")
        assert bus.read(Request(7, 3, 10, 2)) == struct.pack(">f", 1.5)
        assert bus.read(Request(7, 4, 10, 2)) == struct.pack(">f", 2.5)
        with pytest.raises(RefusedError, match="illegal data address"):
            bus.read(Request(7, 3, 500, 2))

    async def serve():
        bits = [[SimData(0, values=False, datatype=DataType.BITS)] for _ in range(2)]
        words = [[SimData(10, values=v, datatype=DataType.FLOAT32)] for v in (1.5, 2.5)]
        device = SimDevice(7, simdata=(*bits, *words))
        server = ModbusTcpServer(device, framer=framer, address=("127.0.0.1", 0))
        await server.serve_forever(background=True)
        try:
            await asyncio.to_thread(check, server.transport.sockets[0].getsockname()[1])
        finally:
            await server.shutdown()

    asyncio.run(serve())


def test_frames_printed_in_the_keller_manual(connect, scripted):
    frames = {bytes.fromhex("01 03 00 02 00 02 65 CB"): bytes.fromhex("01 03 04 3F 75 F0 7B E3 DE")}
    bus = connect("rtu+tcp://" + scripted(lambda line, frame: line.sendall(frames[frame])))
    assert struct.unpack(">f", bus.read(Request(1, 3, 2, 2)))[0] == pytest.approx(0.960701)


@pytest.mark.parametrize("scheme", ["tcp", "rtu+tcp"])
@pytest.mark.parametrize("missed", [1, 2])
def test_late_replies_are_not_taken_for_the_next(connect, scripted, scheme, missed):
    replies = []

    def script(line, frame):
        replies.append(honest(scheme, frame))
        if len(replies) == missed + 1:
            for late in replies[:-1]:
                line.sendall(late)
                time.sleep(0.005)
        if len(replies) > missed:
            line.sendall(replies[-1])

    bus = connect(f"{scheme}://{scripted(script)}", timeout_s=0.2, late_reply_s=0)
    for _ in range(missed):
        with pytest.raises(ReadError, match="no reply"):
            bus.read(FIRST)
    for request in SECOND, FIRST, SECOND:
        assert int.from_bytes(bus.read(request)) == request.address


@pytest.mark.parametrize(
    ("scheme", "spoil"),
    [
        ("tcp", lambda frame: tcp(frame, b"\x01\x03\x02ab")),
        ("tcp", lambda frame: tcp(frame, b"\x01\x03\x04ab")),
        ("tcp", lambda frame: tcp(frame, b"\x02\x03\x04abcd")),
        ("tcp", lambda frame: tcp(frame, b"\x01\x04\x04abcd")),
        ("tcp", lambda frame: tcp(b"\0\0\0\0", b"\x01\x03\x04abcd")),
        ("tcp", lambda frame: tcp(frame, b"\x01\x83\x0b")),
        ("tcp", lambda frame: honest("tcp", frame)[:-2]),
        ("tcp", lambda frame: honest("tcp", frame)[:-2] + honest("tcp", bytes(2) + frame[2:])),
        ("tcp", lambda frame: b"HTTP/1.1 400 Bad Request\r\n"),
        ("rtu+tcp", lambda frame: rtu(b"\x01\x03\x02ab")),
        ("rtu+tcp", lambda frame: rtu(b"\x01\x03\x06abcdef")),
        ("rtu+tcp", lambda frame: rtu(b"\x02\x03\x04abcd")),
        ("rtu+tcp", lambda frame: rtu(b"\x01\x03\x04abcd").replace(b"a", b"A")),
        ("rtu+tcp", lambda frame: rtu(reply(frame))[:-1]),
    ],
)
def test_wrong_reply_fails_and_the_next_read_is_right(connect, scripted, scheme, spoil):
    spoilers = [spoil]

    def script(line, frame):
        line.sendall(spoilers.pop()(frame) if spoilers else honest(scheme, frame))

    bus = connect(f"{scheme}://{scripted(script)}", timeout_s=0.05, late_reply_s=0)
    with pytest.raises(ReadError) as caught:
        bus.read(FIRST)
    assert not isinstance(caught.value, RefusedError)
    assert int.from_bytes(eventually(bus, SECOND)) == 200


def test_two_late_rtu_replies_in_a_row(connect, scripted):
    """Asked again at once, the first would answer the spare request and the second a real one."""
    delays_s = [0.15, 0.15]

    def script(line, frames):
        for start in range(0, len(frames), 8):
            time.sleep(delays_s.pop() if delays_s else 0.005)
            line.sendall(honest("rtu", frames[start : start + 8]))

    bus = connect("rtu+tcp://" + scripted(script), timeout_s=0.1, late_reply_s=0.4)
    for request in FIRST, SECOND, FIRST:
        assert int.from_bytes(eventually(bus, request)) == request.address


def test_reply_is_found_behind_echo_noise_and_a_foreign_frame(connect, scripted):
    def script(line, frame):
        for byte in frame + b"\0\x01\x03\x04" + rtu(b"\x09\x03\x04abcd") + rtu(reply(frame)):
            line.sendall(bytes([byte]))
            time.sleep(0.001)

    # At this address, the echo and a zero byte together are a reply with a valid CRC.
    request = Request(1, 3, 0x0400, 2)
    assert (
        int.from_bytes(connect("rtu+tcp://" + scripted(script), timeout_s=2).read(request)) == 0x400
    )


@pytest.mark.parametrize("scheme", ["tcp", "rtu+tcp"])
def test_dropped_connection_costs_no_reading(connect, scripted, scheme):
    answered = []

    def script(line, frame):
        line.sendall(honest(scheme, frame))
        answered.append(frame)
        if len(answered) == 1:
            line.shutdown(socket.SHUT_RDWR)

    bus = connect(f"{scheme}://{scripted(script)}", timeout_s=0.2)
    assert [int.from_bytes(bus.read(request)) for request in (FIRST, SECOND)] == [100, 200]


def test_silent_connection_is_replaced(connect, scripted):
    lines = []

    def script(line, frame):
        lines.append(line)
        if line is not lines[0]:
            line.sendall(honest("tcp", frame))

    assert (
        int.from_bytes(eventually(connect("tcp://" + scripted(script), timeout_s=0.05), FIRST))
        == 100
    )


def test_refused_connection_is_a_problem_with_a_reason(connect):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        bus = connect(f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
        for _ in range(2):
            with pytest.raises(ReadError, match=r"cannot open tcp://.*Connection refused"):
                bus.read(FIRST)


def test_serial_port_is_reopened_by_path_and_keeps_the_frame_gap(connect, tmp_path):
    path = tmp_path / "adapter"
    bus = connect(f"rtu://{path}", baud=1200, timeout_s=0.1, late_reply_s=0)
    gaps_s = []

    def device(ours, done):
        replied_s = 0
        with suppress(OSError):
            while (frame := os.read(ours, 256)) and not done.is_set():
                gaps_s.append(time.monotonic() - replied_s)
                replied_s = time.monotonic()
                os.write(ours, honest("rtu", frame))
        os.close(ours)

    for _ in range(2):
        with pytest.raises(ReadError, match="No such file"):
            bus.read(FIRST)
        ours, theirs = os.openpty()
        tty.setraw(theirs)
        path.symlink_to(os.ttyname(theirs))
        thread = threading.Thread(
            target=device, args=(ours, done := threading.Event()), daemon=True
        )
        thread.start()
        assert int.from_bytes(eventually(bus, FIRST)) == 100
        assert int.from_bytes(eventually(bus, SECOND)) == 200
        with pytest.raises(ReadError, match="in use"):
            connect(f"rtu://{path}").read(FIRST)
        path.unlink()
        done.set()
        os.write(theirs, b"\0")
        thread.join()
        os.close(theirs)
    assert min(gaps_s) >= 3.5 * 10 / 1200


def test_a_write_cannot_be_sent(connect, scripted):
    seen = []
    bus = connect("tcp://" + scripted(lambda line, frame: seen.append(frame)))
    with pytest.raises(KeyError):
        bus.read(Request(1, 6, 0, 1))
    assert not seen
