import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from meterd.field.drivers.register import Codec, Register, UnusableError
from meterd.gas.units import unit

ORDERS = ["ABCD", "CDAB", "DCBA", "BADC"]


def codec(type, symbol="Pa", counter=False, **keys):
    register = Register(address=0, type=type, unit=symbol, **keys)
    return Codec(
        register, unit("temperature" if "deg" in symbol else "pressure", symbol), counter=counter
    )


@pytest.mark.parametrize(
    ("type", "order", "wire", "value"),
    [
        # The float32 cases are printed in the Rosemount 3095FB manual.
        ("float32", "ABCD", "42C88000", 100.25),
        ("float32", "CDAB", "800042C8", 100.25),
        ("float32", "DCBA", "0080C842", 100.25),
        ("float32", "BADC", "C8420080", 100.25),
        ("uint64", "CDAB", "0607040502030001", 0x0001020304050607),
        ("uint64", "BADC", "0100030205040706", 0x0001020304050607),
        ("int16", "CDAB", "FFFE", -2),
        ("uint16", "ABCD", "0000", 0),
    ],
)
def test_byte_orders(type, order, wire, value):
    assert codec(type, order=order).decode(bytes.fromhex("AAAA" + wire), 2) == value
    assert codec(type, order=order).encode(value) == bytes.fromhex(wire)


def test_scale_and_offset_come_before_the_unit():
    assert codec("uint16", "degF", scale=0.1, offset=-40).decode((720).to_bytes(2)) == (
        pytest.approx(273.15)
    )


@pytest.mark.parametrize(
    ("type", "wire", "problem"),
    [
        ("float32", "FFFFFFFF", "not a number"),
        ("float32", "FF800000", "infinite"),
        ("float32", "7F7FFFFF", "fault value"),
        ("float64", "7FE0000000000000", "infinite"),  # finite until it is scaled
        ("int16", "7FFF", "fault value"),
        ("int32", "80000000", "fault value"),
        ("uint64", "FFFFFFFFFFFFFFFF", "fault value"),
    ],
)
def test_what_is_no_measurement(type, wire, problem):
    with pytest.raises(UnusableError, match=problem):
        codec(type, "kPa").decode(bytes.fromhex(wire))


def test_declared_sentinel_matches_after_rounding_to_float32():
    with pytest.raises(UnusableError):
        codec("float32", sentinels=[-999.9]).decode(bytes.fromhex("C479F99A"))


def test_counter_wraps_where_a_measurement_saturates():
    assert codec("uint16", counter=True).encode(65_541.7) == bytes([0, 5])
    assert codec("uint16").encode(65_541.7) == codec("uint16").encode(math.nan) == b"\xff\xff"
    assert codec("float32").encode(-1e300) == bytes.fromhex("FF800000")


@given(
    st.sampled_from(["int16", "int32", "int64", "float32", "float64"]),
    st.sampled_from(ORDERS),
    st.floats(-300, 300),
)
def test_round_trip(type, order, value):
    scaled = codec(type, order=order, scale=0.01, offset=5)
    assert scaled.decode(scaled.encode(value)) == pytest.approx(value, abs=0.0051)
