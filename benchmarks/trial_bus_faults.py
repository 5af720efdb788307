"""100,000 seeded polls through faulty lines, and a plain client on the same kind of line."""

import struct
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from pymodbus import FramerType
from pymodbus.client import ModbusTcpClient
from pymodbus.exceptions import ModbusException

from meterd.field.modbus.request import ReadError, RefusedError
from meterd.field.modbus.settings import parse_address
from meterd.simulator.faults import Fault
from tests.field.modbus.campaign import TIMEOUT_S, campaign

LINES = ["tcp"] * 8 + ["rtu+tcp"] * 16 + ["rtu"] * 16  # side by side, as they mostly wait
POLLS = 100_000


class PlainClient:
    """pymodbus with its defaults, but for the timeout."""

    def __init__(self, url):
        host, port = parse_address(url.partition("://")[2])
        self.client = ModbusTcpClient(host, port=port, framer=FramerType.RTU, timeout=TIMEOUT_S)
        self.close = self.client.close

    def read(self, request):
        try:
            reply = self.client.read_holding_registers(
                request.address, count=request.count, device_id=request.unit
            )
        except ModbusException as error:
            raise ReadError(str(error)) from None
        if reply.isError():
            raise RefusedError(reply.exception_code)
        return struct.pack(f">{len(reply.registers)}H", *reply.registers)


@pytest.mark.timeout(0)
def test_no_value_is_wrong():
    with ThreadPoolExecutor(len(LINES)) as pool:
        results = list(pool.map(campaign, LINES, [POLLS // len(LINES)] * len(LINES), range(POLLS)))
    for scheme in dict.fromkeys(LINES):
        own = [result for line, result in zip(LINES, results, strict=True) if line == scheme]
        outcomes, faults = (sum(counts, Counter()) for counts in zip(*own, strict=True))
        print(f"{scheme}: {dict(outcomes)}, {faults.total()} faults")
        assert set(faults) == set(Fault)
        assert outcomes["wrong"] == 0
        assert outcomes["right"] > 2 * outcomes["polls"]


def test_a_plain_client_is_caught():
    outcomes, faults = campaign("rtu+tcp", 1000, seed=0, client=PlainClient)
    print(f"pymodbus: {dict(outcomes)}, {faults.total()} faults")
    assert outcomes["wrong"] > 0
