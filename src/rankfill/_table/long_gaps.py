"""The option `max_gap`: the runs of holes that are too long to impute."""

from dataclasses import replace
from typing import Any

import numpy as np

from rankfill._base.types import Floats
from rankfill._table.blocks import Block
from rankfill._table.table import Observed
from rankfill._table.timeline import Window


def long_gaps(table: Observed, max_gap: int) -> Any:
    """Return (n, d) NaN in the gaps of more rows, absent ones included, and else 0."""
    from rankfill._table.absent import absent_rows

    timeline, shape = table.timeline, (table.n_columns,)
    assert timeline is not None
    places = np.arange(table.n_rows)
    if (absent := absent_rows(timeline)) is not None:
        places += np.searchsorted(absent.after, places)
    windows = table.windows(replace(timeline, times=places.astype(np.float64)), max_gap + 1, 1.0)
    return table.windowwise(_in_window, shape, table.rowwise(_observed, shape), windows, max_gap)


def _observed(block: Block) -> Floats:
    return block.to_dense().mask


def _in_window(observed: Floats, window: Window, max_gap: int) -> Floats:
    holes, places, begins = observed == 0, window.times[:, None], np.isinf(window.steps)[:, None]
    # A gap also ends where its series does.
    before = np.where(holes, np.where(begins, places - 1, -np.inf), places)
    after = np.where(holes, np.where(np.roll(begins, -1), places + 1, np.inf), places)
    lengths = np.minimum.accumulate(after[::-1])[::-1] - np.maximum.accumulate(before) - 1
    return np.where(lengths > max_gap, np.nan, 0.0)
