"""The intervals and the draws of angles, from those of their cosines and sines.

An angle's error is taken for wrapped normal, with the variance σ². The unit vector then has a mean
of length exp(−σ²/2), so the variances of its two parts add up to 1 − exp(−σ²).
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np

from rankfill._base.types import Floats
from rankfill._distribution.model import Part
from rankfill._distribution.standardized import Distribution
from rankfill._table.kinds.angles import TURN, wrapped

# Here σ is 150°, and every direction is about as likely as any other.
_MOST_VARIANCE = 0.999


@dataclass(frozen=True, eq=False)
class AngleErrors(Part):
    """What held-out angles have shown."""

    factors: Annotated[Floats, "angles"]
    """Of each one's σ."""
    rmse: float
    baseline_rmse: float
    """In degrees. The baseline is the column's mean direction."""


class Angles(NamedTuple):
    """The distribution of some rows' angles. Each field is (n, angles), in degrees."""

    middles: Floats
    deviations: Floats
    per_chord: Floats
    """The angle's error for an error of 1 in its vector."""

    @classmethod
    def of(cls, rows: Distribution) -> Self:
        """Take it from that of the working columns."""
        coding, units, held_out = rows.model.coding, rows.model.units, rows.model.part(AngleErrors)
        parts = coding.vectors(units.restore_spreads(rows.spreads() * rows.errors.rms))
        variances = (parts**2).sum(axis=-1).clip(1e-12, _MOST_VARIANCE)
        deviations = np.degrees(np.sqrt(-np.log1p(-variances)))
        deviations *= held_out.factors if held_out else 1
        middles = coding.directions(units.restore(rows.means()))
        return cls(middles, deviations, deviations / np.sqrt(variances))

    def arcs(self, reaches: Floats, level: float) -> Floats:
        """Return (2, n, angles) intervals' ends, from the parts' (n, angles, 2) half widths."""
        half = np.minimum(np.linalg.norm(reaches, axis=-1) * self.per_chord, level * TURN / 2)
        return wrapped(self.middles + np.array([-half, half]))

    def drawn(self, errors: Floats) -> Floats:
        """Turn the directions by the (n, angles, 2) errors of a draw of the parts."""
        turned = errors @ [1, 1j] * np.exp(-1j * np.radians(self.middles))
        # A normal model puts some of the error across the circle, where the truth has none.
        return wrapped(self.middles + (turned.imag + turned.real) * self.per_chord)


def angle_figures(rows: Distribution) -> Floats:
    """Return (n, 3, angles) the fields of `Angles`."""
    return np.stack(Angles.of(rows), axis=1)
