"""Prints the figures of docs/validation/accuracy.md.

Truth is GERG-2008 and ISO 6976:2016; all is simulated.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from meterd import Analyser, Instruments
from meterd.errors import InputError
from meterd.gas.arrays import Floats
from meterd.gas.composition import INDEX
from meterd.gas.iso6976 import properties
from meterd.gas.units import ATMOSPHERE_PA, ZERO_CELSIUS_K, unit
from meterd.inference.analyser import READINGS, UNCERTAINTIES
from meterd.inference.estimate import TIME, GasEstimate
from meterd.inference.sensors import NOISE_SHARE
from meterd.inference.setup_mistakes import find_mistakes
from meterd.metering.settings.run import RunSettings
from meterd.tables.analyses import read_analyses
from meterd.training.gases.samples import simulate, with_hydrogen
from meterd.training.prior import covered, draw_gases, shipped_prior

CASES = 2000
FIELD = np.array([getattr(Instruments(), name) for name in UNCERTAINTIES])
CLASSES = {"exact": 0.0, "precise": 0.4, "field": 1.0, "modest": 4.0}  # times FIELD
LINE = ((278, 303), (0.4, 7))
STATES = {
    "278 to 303 K, 0.4 to 7 MPa": LINE,
    "288 K, 0.4 MPa": ((288, 288), (0.4, 0.4)),
    "288 K, 4 MPa": ((288, 288), (4, 4)),
    "288 K, 7 MPa": ((288, 288), (7, 7)),
    "310 to 335 K, 8 to 10 MPa": ((310, 335), (8, 10)),
    "260 to 290 K, 8 to 10 MPa": ((260, 290), (8, 10)),
}
FIGURES = ("Z", "H", "Energy", "Median U95", "Within U95", "Energy within its U95", "In range")
Span = tuple[float, float]


class Cases(NamedTuple):
    gases: Floats
    exact: Floats  # a row a case: T, P, density and sound speed
    z: Floats

    def read(self, errors: Floats) -> Floats:
        """Returns the readings with these errors, which are in K and then in percent."""
        readings = self.exact * (1 + errors / 100)
        readings[:, 0] = self.exact[:, 0] + errors[:, 0]
        return readings

    def errors_pct(self, readings: Floats, found: GasEstimate) -> Floats:
        """Sizes of the errors of Z, calorific value and energy."""
        z = found.z / self.z
        heat = found.gross_heat_j_mol / properties(self.gases, found.reference).gross_heat_j_mol
        kelvin, pascal = (readings[:, :2] / self.exact[:, :2]).T
        errors: Floats = 100 * np.abs(np.array([z, heat, heat / z * pascal / kelvin]) - 1)
        return errors

    def figures(self, readings: Floats, found: GasEstimate) -> list[str]:
        errors, u95 = self.errors_pct(readings, found), found.calorific_value_u95_pct
        means = [f"{value:.2f}" for value in (*errors.mean(axis=1), np.median(u95))]
        within = errors[1] <= u95, errors[2] <= found.energy_u95_pct
        return [*means, *map(percent, (*within, found.in_range))]


class Trials:
    def __init__(self, models: str, seed: int) -> None:
        self.models, self.rng = models, np.random.default_rng(seed)

    def analyser(self, grade: float = 1.0) -> Analyser:
        stated = dict(zip(UNCERTAINTIES, (grade * FIELD).tolist(), strict=True))
        return Analyser(self.models, instruments=Instruments(**stated))

    def offsets(self, count: int = CASES) -> Floats:
        return self.rng.normal(0, FIELD[:4], (count, 4))

    def cases(self, gases: Floats, kelvin: Span, mpa: Span, count: int = CASES) -> Cases:
        drawn = gases[self.rng.integers(len(gases), size=count)]
        return at(drawn, self.rng.uniform(*kelvin, count), 1e6 * self.rng.uniform(*mpa, count))

    def uncalibrated(self, cases: Cases, grade: float) -> list[str]:
        readings = cases.read(grade * self.offsets(len(cases.z)))
        return cases.figures(readings, self.analyser(grade).estimate_named(named(readings)))

    def by_state(self, gases: Floats) -> Iterable[list[str]]:
        for name, state in STATES.items():
            cases = self.cases(gases, *state)
            for grade in CLASSES if state is LINE else ("exact", "field"):
                yield [name, grade, *self.uncalibrated(cases, CLASSES[grade])]

    def calibrated(self, gases: Floats) -> Iterable[list[str]]:
        """Rows for an exact analysis and steady offsets, with some noise at sampling and later."""
        analyser, sample = self.analyser(), self.cases(gases, *LINE)
        steady = self.offsets() * np.sqrt(1 - NOISE_SHARE**2)
        # The readings at sampling are an average, here of 25 independent ones.
        rows = sample.read(steady + NOISE_SHARE * self.offsets() / 5)
        analyses = [
            analyser.analysis(*pair, 0) for pair in zip(sample.gases, map(named, rows), strict=True)
        ]
        sites = [analyser.learn([analysis]) for analysis in analyses]
        other = self.cases(gases, *LINE)
        here = sample.exact[:, :2]
        near = here * [1, 1.1] - [5, 0]
        for name, share, state, days in (
            ("The same gas and state", 0, here, 0),
            ("The same gas, any line state", 0, other.exact[:, :2], 0),
            ("20 % of another gas, 5 K colder, 10 % more pressure", 0.2, near, 0),
            ("Another gas, 5 K colder, 10 % more pressure", 1, near, 0),
            ("The same gas and state, after 30 days", 0, here, 30),
            ("The same gas and state, after a year", 0, here, 365),
        ):
            later = at(sample.gases + share * (other.gases - sample.gases), *state.T)
            drift = self.offsets() * np.sqrt(-np.expm1(-days / 365))
            readings = later.read(steady + drift + NOISE_SHARE * self.offsets())
            times = {TIME: np.full(CASES, days * 86_400.0)}
            found = analyser.estimate_named(named(readings) | times, sites)
            yield [name, *later.figures(readings, found)]

    def unnoticed(self, cases: Cases, readings: Floats) -> list[str]:
        """How many readings are in range, get a mistake and pass as good; how wrong those are."""
        analyser = self.analyser()
        found = analyser.estimate_named(named(readings))
        mistakes = find_mistakes(analyser, named(readings), found, gauge=False)
        mistaken = np.array([one is not None for one in mistakes])
        errors, u95 = cases.errors_pct(readings, found)[1], found.calorific_value_u95_pct
        passed = found.in_range & (u95 <= RunSettings().max_u95_pct) & ~mistaken
        shares = [percent(found.in_range), percent(mistaken), percent(passed)]
        if not passed.any():
            return [*shares, "", ""]
        return [*shares, f"{errors[passed].mean():.1f}", percent((errors <= u95)[passed])]

    def set_up(self, gases: Floats) -> Iterable[list[str]]:
        """Rows for gas with over 88 % methane, read rightly and wrongly, and for the others."""
        lean = gases[:, INDEX["methane"]] > 0.88
        inert = gases[:, INDEX["nitrogen"]] > 0.09
        for name, chosen in (
            ("over 88 % methane", lean),
            ("over 9 % nitrogen", inert & ~lean),
            ("any other gas", ~inert & ~lean),
        ):
            if chosen.any():
                yield [f"Right readings, {name}", *self.strange(gases[chosen])]
        if lean.any():
            cases = self.cases(gases[lean], LINE[0], (2.5, 7))
            readings = cases.read(self.offsets()) - [0, ATMOSPHERE_PA, 0, 0]
            yield ["Gauge, 2.5 to 7 MPa, over 88 % methane", *self.unnoticed(cases, readings)]
        cases = self.cases(gases, *LINE)
        readings = cases.read(self.offsets())
        readings[:, 0] = unit("temperature", "°F").from_si(readings[:, 0]) + ZERO_CELSIUS_K
        yield ["°F taken for °C", *self.unnoticed(cases, readings)]

    def hydrogen(self, gases: Floats) -> Iterable[list[str]]:
        for share in (0.01, 0.02, 0.05, 0.1, 0.2):
            cases = self.cases(with_hydrogen(gases, np.full(len(gases), share)), *LINE)
            readings = cases.read(self.offsets())
            declared = np.column_stack([readings, cases.gases[:, INDEX["hydrogen"]]])
            errors = cases.errors_pct(readings, self.analyser().estimate_named(named(declared)))
            yield [f"{100 * share:g}", *self.unnoticed(cases, readings), f"{errors[1].mean():.2f}"]

    def gauge(self, gases: Floats) -> Iterable[list[str]]:
        analyser = self.analyser()
        for mpa in (1.6, 2.5, 4, 7, 10):
            cases = self.cases(gases, LINE[0], (mpa, mpa), 400)
            readings = cases.read(self.offsets(400)) - [0, ATMOSPHERE_PA, 0, 0]
            blamed = [
                "gauge" in refusal(analyser, gas, row)
                for gas, row in zip(cases.gases, readings, strict=True)
            ]
            yield [f"{mpa:g}", *self.unnoticed(cases, readings), percent(np.array(blamed))]

    def sour(self, gases: Floats) -> Iterable[list[str]]:
        for share in (0.01, 0.05):
            sour = gases * (1 - share)
            sour[:, INDEX["hydrogen_sulfide"]] += share
            yield [f"{100 * share:g} mol % H2S added", *self.strange(sour)]

    def strange(self, gases: Floats) -> list[str]:
        cases = self.cases(gases, *LINE)
        return self.unnoticed(cases, cases.read(self.offsets(len(cases.z))))


def at(gases: Floats, temperature_k: Floats, pressure_pa: Floats) -> Cases:
    samples = simulate(gases, temperature_k, pressure_pa)
    return Cases(samples.fractions.T, samples.readings[:4].T, samples.z)


def named(readings: Floats) -> dict[str, Any]:
    return dict(zip(READINGS, readings.T, strict=False))


def refusal(analyser: Analyser, gas: Floats, row: Floats) -> str:
    try:
        analyser.calibration(gas, named(row))
    except InputError as error:
        return str(error)
    return ""


def percent(outcomes: np.ndarray) -> str:
    return f"{100 * outcomes.mean():.1f}"


def table(headings: tuple[str, ...], rows: Iterable[list[str]]) -> None:
    print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gases", type=Path, help="CSV of analyses; default: draws from the prior")
    parser.add_argument("--models", default="default")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    trials = Trials(args.models, args.seed)
    if args.gases:
        gases = read_analyses(args.gases)
    else:
        gases = draw_gases(shipped_prior(), CASES, trials.rng)
    lean = (gases[:, INDEX["ethane"]] <= 0.12) & (gases[:, INDEX["propane"]] <= 0.045)
    inside = covered(gases)
    usual, rich, outside = gases[inside & lean], gases[inside & ~lean], gases[~inside]
    print(f"{len(usual)} pipeline gases, {len(rich)} rich and {len(outside)} not covered")
    if not len(usual):
        raise InputError("none of the gases is a pipeline gas that the models cover")

    rows = list(trials.by_state(usual))
    for grade in ("exact", "field") if len(rich) else ():
        figures = trials.uncalibrated(trials.cases(rich, *LINE), CLASSES[grade])
        rows.append(["Rich gas, line states", grade, *figures])
    table(("States", "Instruments", *FIGURES), rows)
    table(("After one analysis", *FIGURES), trials.calibrated(usual))
    passing = ("In range", "Mistake named", "Passed", "H of those", "Within U95")
    table(("Hydrogen, mol %", *passing, "H if declared"), trials.hydrogen(usual))
    table(("MPa", *passing, "Named by calibration"), trials.gauge(usual))
    rows = list(trials.sour(usual))
    if len(outside):
        rows.append(["The file's gases that are not covered", *trials.strange(outside)])
    table(("Gas", *passing), rows)
    table(("Set-up", *passing), trials.set_up(gases[inside]))


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        raise SystemExit(str(error)) from None
