"""What a kind of column has to say about itself. The defaults are those of any real number."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rankfill._base.types import Bools, Floats


@dataclass(frozen=True, eq=False)
class Cells:
    """The observed cells of some columns. Each field is (columns,)."""

    count: Floats
    low: Floats
    high: Floats
    are_whole: Bools

    def take(self, chosen: Bools) -> "Cells":
        """Return some of the columns."""
        return Cells(*(field[chosen] for field in vars(self).values()))


class Bounds(NamedTuple):
    """The values that some columns can hold."""

    low: Floats | float = -np.inf
    high: Floats | float = np.inf
    floor: Floats | float = -np.inf
    """If `low` itself is not possible, this takes the place of a value at or below it."""


@dataclass(frozen=True)
class Kind:
    """The methods work on all the columns of this kind at once."""

    name: str
    rule: str = ""
    """What its cells must be, for a message."""
    may_rescale: bool = False
    is_logarithm: bool = False
    has_levels: bool = False
    """Whether it holds only the values that the fit saw."""
    is_rounded: bool = False
    """Whether even a fill is one of its levels, or else a whole number."""

    def refuses(self, cells: Cells) -> Bools:
        """Tell which columns break the `rule`."""
        return np.zeros(cells.count.size, bool)

    def bounds(self, cells: Cells) -> Bounds:
        """Return the range of the columns' fills, bounds and draws."""
        return Bounds(cells.low, cells.high) if self.has_levels else Bounds()
