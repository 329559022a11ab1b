"""The range within which each cell's residual, X − Z, costs nothing."""

from typing import NamedTuple, Self

import numpy as np

from rankfill._base.types import Floats, Indices
from rankfill._table import SparseBlock


class Slack(NamedTuple):
    """Cells share the range of their column, unless some have bounds of their own."""

    places: Indices
    """(cells,) each cell's place in the other two."""
    low: Floats
    high: Floats

    @classmethod
    def of(cls, cells: SparseBlock, delta: Floats) -> Self:
        """Allow ±δ (d,). A cell's side opens its box that way, and its softness widens it."""
        if cells.bounds is None:
            return cls(cells.columns, -delta, delta)
        sides, width = cells.bounds[0], cells.by_column(delta) + cells.bounds[1]
        low, high = np.where(sides > 0, -np.inf, -width), np.where(sides < 0, np.inf, width)
        return cls(np.arange(sides.size, dtype=np.int32), low, high)

    def ends(self) -> tuple[Floats, Floats]:
        """Return the ranges as cell arrays."""
        return self.low[self.places], self.high[self.places]


def excess_over(residual: Floats, low: Floats, high: Floats) -> Floats:
    """Return how far each residual is outside its range, with its sign."""
    return residual - np.minimum(np.maximum(residual, low), high)
