"""The values that each column can hold, and the ways of bringing a number to one of them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._table.kinds.cellwise import positive_part, replaced
from rankfill._table.kinds.levels import Levels

# A bound that is more standard deviations away than this cuts off nothing.
_OUT_OF_REACH = 4.0
# The lower end of an interval that would reach zero, as a share of the floor.
_NEARLY_ZERO = 1e-3


@dataclass(frozen=True, eq=False)
class Support:
    """The arrays are (d,). The methods take values with the `columns` that they are in."""

    low: Annotated[Floats, "columns"]
    high: Annotated[Floats, "columns"]
    floor: Annotated[Floats, "columns"]
    """Takes the place of a value at or below `low`. It is higher where that is not possible."""
    rounded: Annotated[Bools, "columns"]
    """Where even a fill is a level or, in a column without levels, a whole number."""
    levels: Levels = field(default_factory=Levels)

    @classmethod
    def unbounded(cls, d: int) -> Self:
        """Return the support of columns that can hold any number."""
        return cls(np.full(d, -np.inf), np.full(d, np.inf), np.full(d, -np.inf), np.zeros(d, bool))

    @cached_property
    def has_levels(self) -> Bools:
        """The columns that hold only certain values."""
        return np.isin(np.arange(self.low.size), self.levels.columns)

    @cached_property
    def bounded(self) -> Bools:
        """The columns with a bound on either side."""
        bounded: Bools = np.isfinite(self.low) | np.isfinite(self.high)
        return bounded

    def fills(self, means: Floats, columns: Ints) -> Floats:
        """Return the possible fills that are nearest to these means."""
        held = self.held(means, columns)
        return replaced(self.rounded[columns], self._rounded, held, columns, np.array(0.5))

    def ends(self, lower: Floats, middle: Floats, upper: Floats, columns: Ints) -> list[Floats]:
        """Return an interval's ends. Rounding them inwards loses no value that it holds."""
        if not self.bounded.any():
            return [lower, upper]
        least = np.where(self.floor > self.low, _NEARLY_ZERO * self.floor, self.low)[columns]
        lower = np.where(lower > self.low[columns], np.minimum(lower, self.high[columns]), least)
        lower, upper = (
            replaced(self.rounded[columns], self._rounded, end, columns, np.array(threshold))
            for end, threshold in ((lower, 0.0), (self.held(upper, columns), 1.0))
        )
        middle = self.fills(middle, columns)
        return [np.minimum(lower, middle), np.maximum(upper, middle)]

    def draws(self, values: Floats, columns: Ints, uniform: Floats) -> Floats:
        """Return possible values. Between two levels, chance decides in step with the distance."""
        held, discrete = self.held(values, columns), self.rounded | self.has_levels
        return replaced(discrete[columns], self._rounded, held, columns, uniform)

    def shifts(self, means: Floats, spreads: Floats, chosen: Bools) -> Floats:
        """Return what to add to the chosen (n, d) normal draws, so that bounds keep their mean."""
        near = np.minimum(means - self.low, self.high - means) < _OUT_OF_REACH * spreads

        def shift(_: Floats, j: Ints, mean: Floats, spread: Floats) -> Floats:
            low, high = (self.low[j] - mean) / spread, (self.high[j] - mean) / spread
            return spread * shift_that_keeps_mean(low, high)

        zeros, columns = np.zeros(means.shape), np.arange(self.low.size)
        return replaced(chosen & near & (spreads > 0), shift, zeros, columns, means, spreads)

    def held(self, values: Floats, columns: Ints) -> Floats:
        """Return the values, each kept within its column's range."""
        if not self.bounded.any():
            return values
        inside = np.minimum(values, self.high[columns])
        return np.where(values > self.low[columns], inside, self.floor[columns])

    def _rounded(self, values: Floats, j: Ints, threshold: Floats) -> Floats:
        """Go up to the next possible value where more than this share of the way is done."""
        below, above, listed = np.floor(values), np.ceil(values), self.has_levels[j]
        below[listed], above[listed] = self.levels.around(values[listed], j[listed])
        with np.errstate(invalid="ignore"):
            return np.where(values - below > threshold * (above - below), above, below)


def shift_that_keeps_mean(low: Floats, high: Floats) -> Floats:
    """Return t such that t + Z, clipped to `low` and `high`, has mean 0, for a standard normal Z.

    Bisection finds it within ±3, so that a draw is never certain.
    """
    below, above = np.full(low.shape, -3.0), np.full(low.shape, 3.0)
    for _ in range(18):
        shift: Floats = (below + above) / 2
        is_high = shift + positive_part(low - shift) - positive_part(shift - high) > 0
        below, above = np.where(is_high, below, shift), np.where(is_high, shift, above)
    return shift
