"""The commands that need no stored state, on one state and on long tables."""

from collections import Counter
from datetime import datetime, timedelta

import numpy as np
import pytest
from openpyxl import Workbook

from benchmarks.stopwatch import call_s, time_command
from meterd.gas.composition import to_fractions
from meterd.gas.gerg2008 import line_state
from meterd.tables.analyses import read_analyses
from meterd.tables.samples import read_samples
from tests.support import RICH, alike_runs, meterd, write_config

pytestmark = pytest.mark.timeout(0)

START = datetime(2026, 1, 13)
GAS = "--gas", "CH4=90,C2=7,C3=3"
HEADER = "time,temperature (K),pressure (bar),density (kg/m3),sound speed (m/s),flow (m3/h)\n"
SPELLINGS = {
    "plain": lambda at, cells, _: f"{at.isoformat()}Z,{','.join(cells)}",
    # No such number proves which mark is the decimal one.
    "three decimals": lambda at, cells, _: f"{at},{','.join(cell[:-1] for cell in cells)}",
    "decimal commas": lambda at, cells, _: (
        f"{at:%d.%m.%Y %H:%M:%S};{';'.join(cells).replace('.', ',')}"
    ),
    "US times, quoted, 1 % bad": lambda at, cells, n: (
        f'"{at:%m/%d/%Y %I:%M:%S %p}","'
        + '","'.join(cells if n % 100 != 99 else ["Bad"] * len(cells))
        + '"'
    ),
}


def readings(path, rows, spelling):
    """A row a second, in a line whose state swings slowly, so that analyses can be matched."""
    states = 9973
    swing = np.sin(np.linspace(0, 2 * np.pi, states, endpoint=False))
    kelvin, pascal = 290 + 1.5 * swing, 4e6 + 1e6 * np.roll(swing, states // 4)
    line = line_state(to_fractions(RICH), kelvin, pascal)
    flow = np.random.default_rng(0).uniform(100, 900, states)
    table = np.column_stack([kelvin, pascal / 1e5, line.density_kg_m3, line.sound_speed_m_s, flow])
    cells = [[f"{value:.4f}" for value in row] for row in table]
    spell = SPELLINGS[spelling]
    with path.open("w") as file:
        file.write(HEADER.replace(",", ";") if spelling == "decimal commas" else HEADER)
        for n in range(rows):
            print(spell(START + timedelta(seconds=n), cells[n % states], n), file=file)
    return path


def analyses(path, count, span_s, spread=0.0):
    rng, lines = np.random.default_rng(0), [f"Sampled,{','.join(RICH)}"]
    for n in range(count):
        at = START + timedelta(seconds=(n + 0.5) * span_s // count)
        shares = (f"{100 * share * rng.normal(1, spread):.4f}" for share in RICH.values())
        lines.append(f"{at.isoformat()}Z,{','.join(shares)}")
    path.write_text("\n".join(lines))
    return path


def time_table(label, rows, *arguments, folder):
    out = folder / "out.csv"
    repeats = 3 if rows < 1000 else 1
    cost = time_command(f"{label}, {rows:,} rows", *arguments, repeats=repeats, out=out)
    with out.open() as file:
        place = next(file).split(",").index("quality")
        qualities = Counter(line.split(",")[place] for line in file)
    out.unlink()
    assert qualities.total() == rows
    assert qualities["bad"] <= rows / 100
    return cost


def test_one_answer(tmp_path):
    state = "--pressure", "60bar", "--temperature", "20C"
    advice = "--outlet-pressure", "16barg", "--inhibitor", "meg=10%", "--water-kg-h", 5
    brine = *state, "--hydrogen", "20%", "--nacl", "1.5mol/kg"
    print()
    time_command("--help", "--help", repeats=9)
    time_command("--version", "--version")
    time_command("init", "init", tmp_path / "meterd.toml", repeats=1)
    time_command("schema", "schema")
    time_command("systemd", "systemd")
    time_command("hydrate", "hydrate", *GAS, *state)
    time_command("hydrate, with a regulator and advice", "hydrate", *GAS, *state, *advice)
    time_command("hydrate --plot", "hydrate", *GAS, *state, "--plot", tmp_path / "a.png")
    time_command("solubility", "solubility", *brine)
    time_command("solubility --plot", "solubility", *brine, "--plot", tmp_path / "b.png")


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_calc(tmp_path, spelling):
    print()
    peaks_mb = []
    for rows in (10, 100_000, 1_000_000)[spelling != "plain" :]:
        path = readings(tmp_path / "readings.csv", rows, spelling)
        peaks_mb.append(time_table(spelling, rows, "calc", path, folder=tmp_path).peak_mb)
    assert peaks_mb[-1] < 1.1 * peaks_mb[-2]


@pytest.mark.parametrize(("rows", "count"), [(100_000, 12), (1_000_000, 120)])
def test_calc_with_analyses(tmp_path, rows, count):
    print()
    path = readings(tmp_path / "readings.csv", rows, "plain")
    options = "--analyses", analyses(tmp_path / "analyses.csv", count, rows)
    if rows <= 100_000:  # or the trial would take twice as long
        assert f"{count} of {count} used" in meterd("calc", path, *options).stderr
    time_table(f"{count} analyses", rows, "calc", path, *options, folder=tmp_path)
    known = "--analysis", analyses(tmp_path / "analysis.csv", 1, rows)
    time_table("a known gas", rows, "calc", path, *known, folder=tmp_path)


@pytest.mark.parametrize("rows", [3000, 30_000])
def test_calc_on_other_forms(tmp_path, rows):
    print()
    header, *lines = readings(tmp_path / "wide.csv", rows, "three decimals").read_text().split("\n")
    tags, table = header.split(",")[1:], [line.split(",") for line in lines if line]
    book = Workbook()
    for row in [header.split(","), *([at, *map(float, cells)] for at, *cells in table)]:
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    time_table("a workbook", rows, "calc", tmp_path / "book.xlsx", folder=tmp_path)
    long = (
        f"{at},{tag},{cell}" for at, *cells in table for tag, cell in zip(tags, cells, strict=True)
    )
    (path := tmp_path / "long.csv").write_text("\n".join(["time,tag,value", *long]))
    time_table("a tag to a row", rows, "calc", path, folder=tmp_path)


@pytest.mark.parametrize("count", [1, 200, 2000])
def test_reading_analyses(tmp_path, count):
    path = analyses(tmp_path / "analyses.csv", count, 86400 * count, spread=0.001)
    history_s = call_s(lambda: read_analyses(path))
    samples_s = call_s(lambda: read_samples(path, None, None))
    print(f"\n{count:,} analyses: {1e3 * history_s:.1f} ms, or {1e3 * samples_s:.1f} ms with times")


@pytest.mark.parametrize("runs", [1, 10, 100])
def test_commissioning(tmp_path, runs):
    print()
    config = write_config(tmp_path, alike_runs(runs) | {"buses.field.url": "fake://"})
    for command in ["check"], ["registers"], ["probe", "--watch", 0]:
        time_command(f"{command[0]}, {runs} runs", *command, "--config", config)


@pytest.mark.parametrize("rows", [1000, 10_000])
def test_other_tables(tmp_path, rows):
    state = {"temperature (°C)": (5, 30), "pressure (bar)": (30, 90)}
    gas = {"methane": (89.9, 90.1), "ethane": (6.9, 7.1), "propane": (2.9, 3.1)}
    tables = {
        "hydrate, a gas a row": (["hydrate"], state | gas),
        "hydrate, with a regulator": (["hydrate", *GAS, "--outlet-pressure", "16bar"], state),
        "solubility": (
            ["solubility"],
            state | {"hydrogen (mol %)": (0, 100), "NaCl (mol/kg)": (0, 3)},
        ),
    }
    print()
    for label, (command, columns) in tables.items():
        path = tmp_path / "states.csv"
        values = np.random.default_rng(0).uniform(
            *np.array([*columns.values()]).T, (rows, len(columns))
        )
        np.savetxt(path, values, "%.3f", ",", header=",".join(columns), comments="")
        time_table(label, rows, *command, path, folder=tmp_path)
