"""One scale for all columns, as a curve for the holes of a table of intensities needs."""

import numpy as np

from rankfill._table import Block, ColumnSummary, Observed
from rankfill._table.columns import summarize_block
from rankfill._table.kinds import Transforms
from rankfill._table.kinds.describe import Described

# In log likelihood. A table that already holds logarithms gains next to nothing by more.
_LEAST_GAIN_PER_CELL = 0.1
# The logarithm holds so many factors of e beyond the values seen.
_REACH = 5.0


def common_logarithms(table: Observed, described: Described) -> Transforms | None:
    """Return logarithms if all is positive, and they even out the columns' shapes and spreads."""
    own, chosen = described.summary, described.may_rescale & described.summary.varies(True)
    if not chosen.any() or (own.low[chosen] <= 0).any():
        return None
    low, high = np.log(np.where(chosen, [own.low, own.high], 1))
    scales = Transforms(
        chosen.astype(np.float64), 0 * low, low - _REACH, high + _REACH, np.ones(low.size)
    )
    logs, counts = table.sum(_summary_on, scales), own.count[chosen]
    spreads = own.spread[chosen], logs.spread[chosen]
    before, after = (
        np.log(each.max()) + np.log(np.average((each / each.max()) ** 2, weights=counts)) / 2
        for each in spreads
    )
    gain = before - after - np.average(logs.mean[chosen], weights=counts)
    return scales.where(chosen, described.coding.scales) if gain > _LEAST_GAIN_PER_CELL else None


def _summary_on(block: Block, scales: Transforms) -> ColumnSummary:
    return summarize_block(scales.applied(block))
