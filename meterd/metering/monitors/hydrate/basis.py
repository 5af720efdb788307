"""What a run's hydrate limits and advice rest on, and whether that has moved."""

from msgspec import Struct

from meterd.metering.gas_quality.gas import Gas
from meterd.metering.gas_quality.history import AnalysisRecord
from meterd.metering.monitors.hydrate.limits import (
    PointConditions,
    gas_is_known,
    places,
    water_fraction,
)
from meterd.metering.monitors.protocol import Observation

_MOVED = 0.002  # of pressure, molar mass, water or inlet temperature: under 0.15 K of margin
# What dates the advice too: 0.003 of the heat is about 0.1 K of the limit.
_DRIFTED, _DRIFTED_HEAT, _DRIFTED_K, _OLD_S = _MOVED / 2, 0.003, 0.1, 60.0


class Basis(Struct, frozen=True):
    places: dict[str, PointConditions] = {}
    gas: Gas | None = None  # if it is known
    water: float | None = None  # mole fraction, unless there is free water
    analyses: tuple[list[float] | None, AnalysisRecord | None] = (None, None)
    elapsed_s: float = 0.0

    @staticmethod
    def of(seen: Observation, elapsed_s: float) -> "Basis":
        run, sample = seen.run, seen.sample
        return Basis(
            places(run, sample),
            sample.gas if not sample.problems or gas_is_known(sample) else None,
            water_fraction(run, sample) or None,
            (sample.inputs.analysis, seen.calibration),
            elapsed_s,
        )

    def knows_the_same(self, old: "Basis") -> bool:
        return (
            self.places.keys() == old.places.keys()
            and (self.gas is None) == (old.gas is None)
            and (self.water is None) == (old.water is None)
        )

    def has_moved(self, old: "Basis", by: float = _MOVED) -> bool:
        """Says whether the limits of one that knew the same no longer hold."""
        for name, place in self.places.items():
            then = old.places[name]
            if abs(place.pressure_pa / then.pressure_pa - 1) > by:
                return True
            if place.inlet_pa and then.inlet_pa:
                inlet = place.inlet_pa / then.inlet_pa, place.temperature_k / then.temperature_k
                if max(inlet) > 1 + by or min(inlet) < 1 - by:
                    return True
        if self.water and old.water and abs(self.water / old.water - 1) > by:
            return True
        gas, was = self.gas, old.gas
        return bool(gas and was and abs(gas.molar_mass_kg_mol / was.molar_mass_kg_mol - 1) > by)

    def has_drifted(self, old: "Basis") -> bool:
        """Is the finer test, for limits and advice alike. It keeps runs' renewals in one batch."""
        if not (self.gas and old.gas) or self.elapsed_s - old.elapsed_s >= _OLD_S:
            return True
        warmed_k = (
            abs(p.temperature_k - old.places[n].temperature_k) for n, p in self.places.items()
        )
        return (
            self.analyses != old.analyses
            or abs(self.gas.gross_heat_j_mol / old.gas.gross_heat_j_mol - 1) > _DRIFTED_HEAT
            or max(warmed_k, default=0) > _DRIFTED_K
            or self.has_moved(old, _DRIFTED)
        )
