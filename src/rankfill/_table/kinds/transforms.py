"""The working scales of skewed columns.

A working value is z = ln(side·(x − origin)). Beyond two knots it goes on as a straight line, so any
number has one, and a fill that leaves the data grows no faster than a linear model's would.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Self, TypeVar

import numpy as np
from scipy import special

from rankfill._base.types import Bools, Floats, Ints
from rankfill._table import Block
from rankfill._table.kinds.cellwise import positive_part, replaced

AnyBlock = TypeVar("AnyBlock", bound=Block)

# The knots of a plain logarithm lie where a float ends.
_FURTHEST = 700.0


@dataclass(frozen=True, eq=False)
class Transforms:
    """Each field is (d,). The methods take values with the `columns` that they are in."""

    side: Annotated[Floats, "columns"]
    """1 where the long tail is on the right, −1 on the left, and 0 for a column as it is."""
    origin: Annotated[Floats, "columns"]
    first_knot: Annotated[Floats, "columns"]
    last_knot: Annotated[Floats, "columns"]
    smearing: Annotated[Floats, "columns"]
    """The factor of the variance in a mean. It is 1 if the working values are normal."""

    @classmethod
    def logarithms(cls, chosen: Bools) -> Self:
        """Return plain logarithms for the chosen columns, and leave the others as they are."""
        ones = np.ones(chosen.size)
        return cls(ones * chosen, 0 * ones, -_FURTHEST * ones, _FURTHEST * ones, ones)

    @property
    def used(self) -> Bools:
        """The columns that have a scale."""
        return np.not_equal(self.side, 0)

    @property
    def are_logarithms(self) -> Bools:
        """Those that are plain logarithms."""
        return self.used & np.greater_equal(self.last_knot, _FURTHEST)

    def where(self, chosen: Bools, other: Self) -> Self:
        """Return these scales for the chosen columns, and the other ones for the rest."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*(np.where(chosen, ours, theirs) for ours, theirs in pairs))

    def take(self, chosen: Bools) -> Self:
        """Return the scales of some columns."""
        return type(self)(*(field[chosen] for field in vars(self).values()))

    def smeared(self, mean: Floats, working_mean: Floats, working_spread: Floats) -> Self:
        """Set the smearing so that a row without cells gets each column's `mean`."""
        known = self.used & (working_spread > 1e-4)
        logs = np.log(np.where(known, self.side * (mean - self.origin), 1))
        smearing = 2 * (logs - working_mean * known) / np.where(known, working_spread, 1) ** 2
        return replace(self, smearing=np.where(known, smearing, 1.0))

    def applied(self, block: AnyBlock) -> AnyBlock:
        """Return a block of working values. A scale that reverses the order turns the bounds."""
        columns = block.by_column(np.arange(self.side.size))
        block = block.with_values(self.forward(block.values, columns) * block.mask)
        if block.bounds is None:
            return block
        sides = np.where(self.side[columns] < 0, -block.bounds[0], block.bounds[0])
        return replace(block, bounds=np.array([sides, block.bounds[1]]))

    def forward(self, values: Floats, columns: Ints) -> Floats:
        """Return the working values."""
        return replaced(self.side[columns] != 0, self._forward, values, columns)

    def back(self, working: Floats, columns: Ints) -> Floats:
        """Undo `forward`."""
        return replaced(self.side[columns] != 0, self._back, working, columns)

    def means(self, working: Floats, columns: Ints, spreads: Floats) -> Floats:
        """Return the mean of `back`, for normal working values with these standard deviations."""
        return replaced(self.side[columns] != 0, self._means, working, columns, spreads)

    def slopes(self, working: Floats) -> Floats:
        """Return (d,) the size of the derivative of `back`."""
        inside = np.clip(working, self.first_knot, self.last_knot)
        return np.exp(np.where(self.used, inside, 0))

    def working_noise(self, noise: Floats, typical: Floats) -> Floats:
        """Turn (d,) standard deviations at `typical` working values into those of the latter."""
        ratios = np.where(self.used, noise / self.slopes(typical), 0)
        return np.where(self.used, np.sqrt(np.log1p(ratios**2)), noise)

    def table_noise(self, noise: Floats, typical: Floats) -> Floats:
        """Undo `working_noise`."""
        ratios = np.sqrt(np.expm1(np.minimum(noise * self.used, 20) ** 2))
        return np.where(self.used, ratios * self.slopes(typical), noise)

    def _forward(self, values: Floats, j: Ints) -> Floats:
        distances = self.side[j] * (values - self.origin[j])
        inside = np.clip(distances, np.exp(self.first_knot)[j], np.exp(self.last_knot)[j])
        working: Floats = np.log(inside) + (distances / inside - 1)
        return working

    def _back(self, working: Floats, j: Ints) -> Floats:
        inside = np.clip(working, self.first_knot[j], self.last_knot[j])
        return self.origin[j] + self.side[j] * np.exp(inside) * (1 + (working - inside))

    def _means(self, working: Floats, j: Ints, spreads: Floats) -> Floats:
        spreads = np.maximum(spreads * np.sqrt(self.smearing[j]), 1e-12)
        first, last = self.first_knot[j], self.last_knot[j]
        below, above = (first - working) / spreads, (working - last) / spreads
        between = special.ndtr(-above - spreads) - special.ndtr(below - spreads)
        mean = np.exp(np.minimum(working + spreads**2 / 2, _FURTHEST)) * between
        mean += np.exp(first) * (special.ndtr(below) - spreads * positive_part(below))
        mean += np.exp(last) * _upper_tail(above, spreads)
        means: Floats = self.origin[j] + self.side[j] * mean
        return means


def _upper_tail(above: Floats, spreads: Floats) -> Floats:
    # A plain logarithm's knot is so large that even the rounding of a zero would show.
    return np.where(above > -30, special.ndtr(above) + spreads * positive_part(above), 0.0)
