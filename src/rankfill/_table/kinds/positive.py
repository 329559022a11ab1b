"""Amounts. They are never negative, and are zero only in a column that has a zero."""

import numpy as np

from rankfill._base.types import Bools
from rankfill._table.kinds.kind import Bounds, Cells, Kind


class Positive(Kind):
    """A value that would be too low becomes half the least one seen, as laboratories write it."""

    def refuses(self, cells: Cells) -> Bools:
        return cells.low < 0

    def bounds(self, cells: Cells) -> Bounds:
        return Bounds(0.0, np.inf, np.where(cells.count > 0, cells.low / 2, 0.0))


POSITIVE = Positive("positive", "at least 0", may_rescale=True)
