"""Numbers within a range that the user gives, such as percentages."""

from dataclasses import dataclass

from rankfill._base.types import Bools
from rankfill._table.kinds.kind import Bounds, Cells, Kind


@dataclass(frozen=True, kw_only=True)
class Bounded(Kind):
    """Both ends are possible values, and either may be infinite."""

    low: float
    high: float

    def refuses(self, cells: Cells) -> Bools:
        return (cells.low < self.low) | (cells.high > self.high)

    def bounds(self, cells: Cells) -> Bounds:
        return Bounds(self.low, self.high)


def bounded(low: float, high: float) -> Bounded:
    """Return the kind of this range."""
    return Bounded("range", f"from {low:g} to {high:g}", may_rescale=True, low=low, high=high)
