"""How far a hole lies from all that is known of its column, and what that does to its error.

Two series that wander or trend fit each other closely, whether or not they are related, and no
short gap shows it. The error of such a relation grows with the distance from the known times. That
distance is taken in lengths of the column's record, since a random walk looks alike at any scale.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from rankfill._base.types import Bools, Floats
from rankfill._stages.time.gaps import distances
from rankfill._table.timeline import Window

# A near-exact relation can fail by any factor. But no error grows faster than a straight line that
# gives a record its whole variance, which reaches this many times that in as long again.
_MOST_GROWTH = 12.0


@dataclass(frozen=True, eq=False)
class Horizon:
    """The times that a fit has seen."""

    records: Annotated[Floats, "sides modelled"]
    """The first and the last time of each column's cells."""
    step: float
    is_panel: bool
    counts_rows: bool
    """Whether times begin anew in each table, whose rows are then taken to follow the fit's."""

    @classmethod
    def of(cls, holes: Bools, window: Window, step: float, counts_rows: bool) -> Self:
        """A column without cells has the record of the table."""
        times = np.where(holes & ~holes.all(axis=0), np.nan, window.times[:, None])
        records = np.array([np.nanmin(times, axis=0), np.nanmax(times, axis=0)])
        return cls(records, step, bool(np.ptp(window.series)), counts_rows)

    def depths(self, holes: Bools, window: Window, causal: bool) -> Floats:
        """Return (n, modelled) those distances. In a panel, the other units know a time too."""
        own = distances(holes, window)
        own = own[0] if causal else own.min(axis=0)
        beyond = _beyond(window.times[:, None], *self.records)
        nearest = np.minimum(own, beyond) if self.is_panel else np.where(own < np.inf, own, beyond)
        return np.asarray(nearest / (self.records[1] - self.records[0] + self.step))

    def of_rows(self, times: Floats) -> Floats:
        """Return (n,) the distances of whole rows from the table's record."""
        first, last = self.records.min(), self.records.max()
        beyond = times + self.step if self.counts_rows else _beyond(times, first, last)
        return np.asarray(beyond / (last - first + self.step))


def grown(variances: Floats, growth: Floats, reach: Floats) -> Floats:
    """Return the factors of standardised variances that have this `growth` over a `reach`."""
    return np.asarray(1 + np.minimum(growth, _MOST_GROWTH / variances) * reach)


def _beyond(times: Floats, first: Floats, last: Floats) -> Floats:
    return np.maximum(np.maximum(first - times, times - last), 0)
