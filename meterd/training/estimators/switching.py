"""Model switching by feature range (MSM-FR), blended so that no output has a step.

The thresholds are those of table 7 in "A Natural Gas Energy Metering Method Based on
Density-Sound Velocity Correlation".
"""

from collections.abc import Sequence
from functools import reduce
from operator import mul

from meterd.inference.card import Switch
from meterd.training.graph import Value, op

Z_SWITCHES = (
    Switch("z", "density_kg_m3", 52.26, second_expert_above=True, band=4.0),
    Switch("z", "sound_speed_m_s", 400.54, second_expert_above=False, band=8.0),
)
CALORIFIC_VALUE_SWITCHES = (
    Switch("calorific_value", "z", 0.8542, second_expert_above=False, band=0.02),
)


def second_share(switches: Sequence[Switch], **features: Value) -> Value:
    """How much of the answer is the second expert's, from 0 to 1."""

    def ramp(switch: Switch) -> Value:
        slope = (1 if switch.second_expert_above else -1) / switch.band
        # ONNX's name for clip(alpha x + beta, 0, 1).
        return op(
            "HardSigmoid",
            features[switch.feature],
            alpha=slope,
            beta=0.5 - slope * switch.threshold,
        )

    return reduce(mul, map(ramp, switches))


def blend(first: Value, second: Value, share: Value) -> Value:
    return first + share * (second - first)
