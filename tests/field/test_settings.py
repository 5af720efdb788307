import pytest

from meterd.errors import InputError
from meterd.field.device_settings import DeviceSettings
from meterd.field.drivers.loader import find_driver
from meterd.resources import shipped
from meterd.settings.base import load
from tests.field.support import Configuration


@pytest.fixture
def configure(tmp_path):
    def configure(url="tcp://127.0.0.1", device='bus = "b", unit = 1, driver = "own"', own=None):
        (tmp_path / "own.toml").write_text(own or value("pressure", 0, "kPa(a)"))
        (path := tmp_path / "site.toml").write_text(
            f'site.driver_dir = "."\nbuses.b.url = "{url}"\ndevices.d = {{ {device} }}'
        )
        return load(Configuration, path)

    return configure


def value(name, address, unit, type="float32", more=""):
    return f'[values.{name}]\naddress = {address}\ntype = "{type}"\nunit = "{unit}"\n{more}\n'


def reads(device):
    return [(block.function, block.address, block.length) for block in device.map.blocks]


@pytest.mark.parametrize("path", sorted(shipped("drivers").glob("generic-*.toml")), ids=str)
def test_generic_drivers_take_one_read_and_are_parsed_once(path):
    device = DeviceSettings(bus="b", unit=1, driver=path.stem, atmospheric_pressure="1 bar")
    assert [read[:2] for read in reads(device)] == [(3, 0)]
    assert find_driver(path.stem) is find_driver(path.stem)


def test_every_problem_is_reported_at_once(configure):
    with pytest.raises(InputError) as caught:
        configure("udp://127.0.0.1", 'bus = "c", unit = 300, driver = "generic-presure"')
    for text in "4 problems", "buses.b.url", "unknown bus", "255", "mean 'generic-pressure'":
        assert text in str(caught.value)


@pytest.mark.parametrize(
    "url",
    [
        "127.0.0.1:502",
        "tcp://",
        "tcp://127.0.0.1:0",
        "tcp://127.0.0.1:70000",
        "tcp://127.0.0.1:502/1",
        "tcp://127..1",
        "tcp://me:secret@127.0.0.1",
        "rtu://",
        "rtu://dev/ttyUSB0",
    ],
)
def test_bad_url(configure, url):
    with pytest.raises(InputError, match=r"buses\.b\.url") as caught:
        configure(url)
    assert "me:secret" not in str(caught.value)


def test_scenario_is_relative_to_the_configuration(configure, tmp_path):
    assert configure("fake://day.toml").buses["b"].scenario_file == tmp_path / "day.toml"
    assert configure("fake://").buses["b"].scenario_file is None


def test_unit_zero_is_refused_on_rtu_only(configure):
    device = 'bus = "b", unit = 0, driver = "own"'
    assert configure(device=device).devices["d"].unit == 0
    with pytest.raises(InputError, match="broadcast"):
        configure("rtu+tcp://127.0.0.1", device)


def test_own_driver_with_an_integer_counter(configure):
    own = value("flow", 0, "m3/h", "int16") + value(
        "forward_volume", 1, "L", "uint32", "scale = 10"
    )
    device = configure(own=own).devices["d"]
    assert device.quantities == {"flow_m3_s", "forward_volume_m3"}
    assert device.channels["forward_volume_m3"].codec.modulus == pytest.approx(2**32 / 100)
    assert device.channels["flow_m3_s"].codec.modulus is None
    assert device.model_dump(exclude_defaults=True) == {"bus": "b", "unit": 1, "driver": "own"}


def test_reads_merge_but_cross_no_gap_function_or_limit(configure):
    own = (
        "max_registers = 5\n"
        + value("flow", 1, "m3/h")
        + value("sound_speed", 3, "m/s")
        + value("density", 5, "kg/m3")
        + value("pressure", 8, "bara")
        + value("temperature", 10, "K", more="function = 4")
    )
    assert reads(configure(own=own).devices["d"]) == [(3, 1, 4), (3, 5, 2), (3, 8, 2), (4, 10, 2)]


@pytest.mark.parametrize(
    ("own", "message"),
    [
        (value("pressure", 0, "barf"), "unknown pressure unit"),
        (value("presure", 0, "bara"), "did you mean 'pressure'"),
        (value("pressure", 0, "bara", more="function = 6"), "3 or 4"),
        (value("pressure", 0, "bara", more="scale = 0"), "zero"),
        (value("pressure", 65535, "bara"), "past the last address"),
        (value("pressure", 0, "bara", "uint16", "sentinels = [-1]"), "cannot hold"),
        (value("pressure", 0, "bara") + value("temperature", 1, "K"), "overlap"),
        ("max_registers = 1\n" + value("pressure", 0, "bara"), "at least 2"),
    ],
)
def test_bad_driver_is_named(configure, own, message):
    with pytest.raises(InputError, match=rf"(?s)devices\.d\.driver.*own\.toml.*{message}"):
        configure(own=own)
