"""Positive numbers, modelled as their logarithms."""

import numpy as np

from rankfill._base.types import Bools
from rankfill._table.kinds.kind import Bounds, Cells, Kind


class Log(Kind):
    """Components and coefficients are those of the logarithms too."""

    def refuses(self, cells: Cells) -> Bools:
        return cells.low <= 0

    def bounds(self, cells: Cells) -> Bounds:
        return Bounds(0.0, np.inf, float(np.finfo(float).tiny))


LOG = Log("log", "above 0", is_logarithm=True)
