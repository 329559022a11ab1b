"""The kinds of column: the values that each allows, and how it may be modelled."""

from dataclasses import dataclass

import numpy as np

from rankfill._base.types import Bools, Floats
from rankfill._table import ColumnSummary

# With fewer cells, none may be negative by chance.
_FEWEST_TO_SHOW_A_SIGN = 20


@dataclass(frozen=True)
class Kind:
    """The defaults are those of any real number. The methods answer for all d columns."""

    name: str
    rule: str = ""
    """What its cells must be, for a message."""
    low: float = -np.inf
    high: float = np.inf
    may_transform: bool = False
    is_logarithm: bool = False
    has_levels: bool = False
    """Whether it holds only the values that the fit saw."""
    is_rounded: bool = False
    """Whether even a fill is one of its levels, or else a whole number."""

    def refuses(self, cells: ColumnSummary, are_whole: Bools) -> Bools:
        """Tell which columns break the `rule`."""
        too_low = cells.low <= self.low if self.is_logarithm else cells.low < self.low
        has_fractions = ~are_whole & (self.is_rounded and not self.has_levels)
        return too_low | (cells.high > self.high) | has_fractions

    def bounds(self, cells: ColumnSummary) -> tuple[Floats | float, ...]:
        """Return the low end, the high end and the floor of the columns' `Support`."""
        if self.has_levels:
            return cells.low, cells.high, cells.low
        if self is POSITIVE:
            # Half the least value seen, as laboratories write one that is too low to measure.
            return self.low, self.high, np.where(cells.count > 0, cells.low / 2, 0.0)
        return self.low, self.high, float(np.finfo(float).tiny) if self.is_logarithm else self.low


AUTO = Kind("auto")
REAL = Kind("real")
# Amounts, which are zero only in a column that has a zero.
POSITIVE = Kind("positive", "at least 0", low=0.0, may_transform=True)
LOG = Kind("log", "above 0", low=0.0, is_logarithm=True)
COUNT = Kind("count", "whole numbers from 0", low=0.0, may_transform=True, is_rounded=True)
# Steps on a scale, such as ratings, which are modelled as the numbers that they are.
ORDINAL = Kind("ordinal", has_levels=True, is_rounded=True)
CATEGORY = Kind("category", has_levels=True)
# A category of very many labels, which its `Identifier` lists.
IDENTIFIER = Kind("category")
ANGLE = Kind("angle", "degrees from 0 to 360", low=0.0, high=360.0)
DATE = Kind("date")
NAMED = {k.name: k for k in (AUTO, REAL, POSITIVE, LOG, COUNT, ORDINAL, CATEGORY, ANGLE, DATE)}


def bounded(low: float, high: float) -> Kind:
    """Return the kind of a range. Both ends are possible values, and either may be infinite."""
    return Kind("range", f"from {low:g} to {high:g}", low, high, may_transform=True)


def show_a_sign(counts: Floats, lows: Floats) -> Bools:
    """Tell which columns, with so many cells and these least values, are never negative."""
    return (counts >= _FEWEST_TO_SHOW_A_SIGN) & np.greater_equal(lows, 0)


def guessed_kinds(cells: ColumnSummary, have_few_values: Bools) -> dict[Kind, Bools]:
    """Return what numeric columns are taken for when nothing is said. Their fills stay means."""
    positive = show_a_sign(cells.count, cells.low)
    return {
        Kind("range", has_levels=True): have_few_values,
        POSITIVE: positive & ~have_few_values,
        Kind("real", may_transform=True): ~(positive | have_few_values),
    }
