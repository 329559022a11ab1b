"""Whole numbers from 0."""

from rankfill._base.types import Bools
from rankfill._table.kinds.kind import Bounds, Cells, Kind


class Count(Kind):
    """A fill is the whole number nearest to the mean."""

    def refuses(self, cells: Cells) -> Bools:
        return (cells.low < 0) | ~cells.are_whole

    def bounds(self, cells: Cells) -> Bounds:
        return Bounds(0.0)


COUNT = Count("count", "whole numbers from 0", may_rescale=True, is_rounded=True)
