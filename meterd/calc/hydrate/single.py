"""The answer for one gas and state, as text or JSON."""

import math
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from meterd.calc.hydrate.answers import Answers, Point, Remedies, answer
from meterd.calc.hydrate.options import HydrateOptions
from meterd.calc.hydrate.states import states
from meterd.errors import InputError
from meterd.gas.hydrate.equilibrium import MAX_PRESSURE_PA
from meterd.gas.hydrate.inhibitors import INHIBITORS
from meterd.gas.units import ZERO_CELSIUS_K
from meterd.inference.hydrate import HydrateModel
from meterd.inference.hydrate_risk import Cases
from meterd.tables.reader import Chunk
from meterd.tables.reasons import Reasons

_MEANINGS = {
    "clear": "the margin is at least {margin_k:g} K",
    "close": "outside the limit, but by less than {margin_k:g} K",
    "possible": "within the allowance of the hydrate curve",
    "hydrate": "hydrate can form",
    "unknown": "too cold for the model to prove it safe",
}


def answer_one(model: HydrateModel, options: HydrateOptions) -> tuple[Cases, Answers]:
    """Answers for the state in the options. What would reject a table's row is raised."""
    if not options.gas:
        raise InputError("give --gas, as a file or like CH4=90,C2=7,C3=3, or a CSV of gases")
    reasons = Reasons(Chunk([], overlong=np.zeros(1, dtype=bool)))
    cases, outlet_pa = states(np.array([options.gas]), {}, options, reasons)
    if reasons.bad[0]:
        raise InputError(reasons.texts[0])
    answers = answer(model, cases, None if options.outlet_pressure is None else outlet_pa, options)
    for reason, rows in answers.problems().items():
        if rows[0]:
            raise InputError(reason)
    return cases, answers


def as_json(answers: Answers, options: HydrateOptions) -> str:
    """The answer in JSON, with null for what is not known and "inf" for beyond the range."""

    def plain(record: Point | Remedies) -> dict[str, Any]:
        values = {name: v[0].item() for name, v in msgspec.structs.asdict(record).items()}
        return {name: "inf" if value == math.inf else value for name, value in values.items()}

    def judged(point: Point) -> dict[str, Any]:
        return plain(point) | {"verdict": point.verdicts(options.margin_k)[0] or None}

    document = {
        "models": options.models,
        "line": judged(answers.line),
        "outlet": answers.outlet and judged(answers.outlet),
        "advice": {"margin_k": options.margin_k, "inhibitor": options.dosed()}
        | plain(answers.advice),
    }
    return msgspec.json.format(msgspec.json.encode(document)).decode()


def as_text(answers: Answers, options: HydrateOptions) -> str:
    phase = "".join(f", {100 * share:g} % {name}" for name, share in options.inhibitor.items())
    dry = options.dew_point is not None or options.water_content is not None
    lines = [f"Water: {'vapour as given' if dry else 'free water assumed'}{phase}"]
    blocks = {"Line": _point_lines(answers.line, options)}
    if answers.outlet:
        blocks["After the reduction"] = _point_lines(answers.outlet, options)
    if not np.isnan(answers.line.margin_k[0]) and answers.advice.preheat_k[0] != 0:
        title = f"For a margin of {options.margin_k:g} K, either"
        blocks[title] = _advice_lines(answers.advice, options)
    for title, block in blocks.items():
        lines += ["", title, *(f"  {label:21}{text}" for label, text in block)]
    return "\n".join(lines)


def _point_lines(point: Point, options: HydrateOptions) -> Iterator[tuple[str, str]]:
    has_pressure, has_temperature = np.isfinite([point.pressure_pa[0], point.temperature_k[0]])
    if has_pressure:
        yield "pressure", _bar(point.pressure_pa[0])
    if has_temperature:
        yield "temperature", _celsius(point.temperature_k[0])
    if not np.isnan(point.dew_point_k[0]):
        yield "water dew point", _celsius(point.dew_point_k[0])
    if has_pressure:
        below, above = ("below ", "at least ") if point.bounded[0] else ("", "")
        yield "hydrate temperature", below + _celsius(point.hydrate_temperature_k[0])
        allowance = f", with an allowance of {point.allowance_k[0]:.1f} K"
        yield "limit temperature", _celsius(point.limit_temperature_k[0]) + allowance
    if not has_pressure or not np.isnan(point.limit_pressure_pa[0]):
        yield "hydrate pressure", _bar(point.hydrate_pressure_pa[0])
        yield "limit pressure", _bar(point.limit_pressure_pa[0])
    if verdict := point.verdicts(options.margin_k)[0]:
        in_bar = f", {point.margin_pa[0] / 1e5:+.1f} bar" if np.isfinite(point.margin_pa[0]) else ""
        yield "margin", f"{above}{point.margin_k[0]:+.1f} K{in_bar}"
        yield "verdict", f"{verdict}: {_MEANINGS[verdict].format(margin_k=options.margin_k)}"


def _advice_lines(advice: Remedies, options: HydrateOptions) -> Iterator[tuple[str, str]]:
    needed, rate_kg_h = advice.needed_mass_fraction[0], advice.injection_kg_h[0]
    if np.isnan(needed):
        strongest = 100 * INHIBITORS[options.dosed()].max_mass_fraction
        yield options.dosed(), f"no valid strength (at most {strongest:g} %) can be shown to do"
    else:
        yield options.dosed(), f"{math.ceil(1000 * needed) / 10:.1f} % by mass of the water phase"
        if options.water_kg_h is not None:
            supply = f"{100 * options.supplied:g} % {options.dosed()}"
            rate = f"{rate_kg_h:.2f} kg/h of {supply}, plus losses to gas and condensate"
            yield "  by injecting", f"{supply} is too weak" if np.isnan(rate_kg_h) else rate
    if not np.isnan(advice.preheat_k[0]):
        heat_j_mol = advice.preheat_j_mol[0]
        heat = "" if np.isnan(heat_j_mol) else f", which takes {heat_j_mol:.0f} J/mol"
        yield "or heating by", f"{math.ceil(10 * advice.preheat_k[0]) / 10:.1f} K{heat}"


def _celsius(kelvin: float) -> str:
    return f"{kelvin - ZERO_CELSIUS_K:.1f} °C"


def _bar(pressure_pa: float) -> str:
    if pressure_pa == math.inf:
        return f"none up to {MAX_PRESSURE_PA / 1e5:g} bar"
    return (
        "cannot be judged" if math.isnan(pressure_pa) else f"{pressure_pa / 1e5:.2f} bar absolute"
    )
