"""The consecutive rows from which the time order is learned."""

from typing import NamedTuple, Self

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._table import Block, Observed
from rankfill._table.inputs import gathered_rows
from rankfill._table.timeline import Timeline, Window
from rankfill._validation.fit import Fit

# The correlation of the columns' errors is a dense matrix.
MOST_COLUMNS = 2000
# A stretch is long enough to show slow changes.
_SHORTEST_STRETCH = 62
# The units of a panel that a sample has at least, if there are so many.
_FEWEST_UNITS = 8


class Sample(NamedTuple):
    """Stretches of time. In a panel, they are the same for all the units that are taken."""

    window: Window

    @classmethod
    def of(cls, fit: Fit, n_rows: int, n_stretches: int) -> Self:
        """Take about so many rows, in at most so many stretches."""
        timeline = fit.raw.timeline
        assert timeline is not None
        return cls(timeline.window(_places(timeline, n_rows, n_stretches), timeline.usual_step))

    @classmethod
    def of_units(cls, timeline: Timeline, n_rows: int, step: float) -> Self:
        """Take whole units with about so many rows, or more if that leaves too few units."""
        return cls(timeline.window(_of_units(timeline, n_rows)[0], step))

    @property
    def places(self) -> Ints:
        """Where the window's rows are in a `gathered` table."""
        return np.argsort(np.argsort(self.window.rows))

    def gathered(self, table: Observed) -> Observed:
        """Return the rows as a table in this process."""
        return gathered_rows(table, np.sort(self.window.rows))

    def values(self, table: Observed) -> Floats:
        """Return the rows' cells in time order, with NaN for a hole."""
        cells = self.gathered(table).rowwise(Block.nan_filled, (table.n_columns,))
        return np.asarray(cells[self.places])


def _of_units(timeline: Timeline, n_rows: int) -> tuple[Ints, int]:
    series = np.cumsum(timeline.begins) - 1
    count = int(series[-1]) + 1
    n_units = min(max(n_rows * count // series.size, _FEWEST_UNITS), count)
    return np.flatnonzero(np.isin(series, np.arange(n_units) * count // n_units)), n_units


def _places(timeline: Timeline, n_rows: int, n_stretches: int) -> Ints:
    n, n_rows = timeline.order.size, max(n_rows, n_stretches * _SHORTEST_STRETCH)
    if n <= n_rows:
        return np.arange(n)
    places, n_units = _of_units(timeline, n_rows)
    if places.size <= n_rows:
        return places
    n_stretches = max(n_stretches // n_units, 1)
    times, length = np.sort(timeline.times[places]), n_rows // n_stretches
    spare = times.size - length
    starts = np.linspace(0, spare, n_stretches).astype(np.intp) if n_stretches > 1 else [spare // 2]
    taken = times[np.add.outer(starts, np.arange(length))]
    return places[np.isin(timeline.times[places], taken)]
