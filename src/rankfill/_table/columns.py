"""What one pass tells about each column, and the warnings that follow from it."""

from dataclasses import dataclass

import numpy as np

from rankfill._base.scaling import nonzero
from rankfill._base.types import Bools, Floats, Ints
from rankfill._base.warn import warn
from rankfill._kernels.cells import link_columns
from rankfill._table.blocks import Block
from rankfill._table.table import Observed

# With fewer cells, a column's standard deviation is uncertain by a quarter or more.
_THIN = 10


@dataclass(frozen=True)
class ColumnSummary:
    """Statistics of the observed cells, each (d,). No value is squared, so none overflows."""

    count: Floats
    weight: Floats
    """The sum of those cells' sampling weights, which the mean and the spread use."""
    mean: Floats
    spread: Floats
    """Standard deviation, with divisor `weight`."""
    low: Floats
    high: Floats
    bounded: Floats
    """How many of the cells are only bounded. The other fields take those for their limits."""
    group: Ints
    """The first column to which a chain of shared rows links this one."""

    def __add__(self, other: "ColumnSummary") -> "ColumnSummary":
        count, weight = self.count + other.count, self.weight + other.weight
        ours, theirs = self.weight / nonzero(weight), other.weight / nonzero(weight)
        within = np.hypot(self.spread * np.sqrt(ours), other.spread * np.sqrt(theirs))
        links = np.column_stack([self.group, other.group]).astype(np.int32).ravel()
        return ColumnSummary(
            count,
            weight,
            self.mean * ours + other.mean * theirs,
            np.hypot(within, (self.mean - other.mean) * np.sqrt(ours * theirs)),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.bounded + other.bounded,
            link_columns(np.arange(0, links.size + 1, 2), links, count.size)[self.group],
        )

    @property
    def thin(self) -> Bools:
        """The columns that have cells, but too few to say much about their mean and spread."""
        return (self.count > 0) & (self.count < _THIN)

    def varies(self, center: bool) -> Bools:
        """Tell which columns have anything to model: not empty, and not constant or all zero."""
        if center:
            # Values that differ only by rounding, like 0.1 + 0.2 and 0.3, are one constant.
            rounding = 4 * np.finfo(float).eps * np.abs(self.mean)
            return self.high > self.low + rounding
        return (self.high > 0) | (self.low < 0)

    def shift(self, center: bool) -> Floats:
        """Return what centring subtracts: exactly the constant, for a constant column."""
        if not center:
            return np.zeros_like(self.mean)
        return np.where(self.varies(True) | (self.count == 0), self.mean, self.low)

    def size(self, center: bool) -> Floats:
        """Return the root mean square about `shift`, or 1 where there is nothing to model."""
        size = self.spread if center else np.hypot(self.spread, self.mean)
        return np.where(self.varies(center), size, 1.0)

    def common_size(self, center: bool) -> float:
        """Return the root mean square about `shift` over all the cells that there are to model."""
        varies = self.varies(center)
        if not varies.any():
            return 1.0
        sizes = self.size(center)[varies]
        shares = np.average((sizes / sizes.max()) ** 2, weights=self.weight[varies])
        return float(sizes.max() * np.sqrt(shares))


def summarize(observed: Observed) -> ColumnSummary:
    """Summarise the columns, and check them."""
    summary = observed.sum(summarize_block)
    check_columns(observed, summary)
    return summary


def check_columns(observed: Observed, summary: ColumnSummary) -> None:
    """Warn of empty columns, and of groups that are never seen together."""
    empty = summary.count == 0
    if empty.all():
        raise ValueError("X has no observed cell. Pass a table that holds some numbers.")
    if empty.any():
        warn(
            f"No value is observed in column(s) {listed_columns(observed, empty)}. "
            "They get zero weight and are filled with 0.",
        )
    groups = np.unique(summary.group[~empty])
    if groups.size > 1:
        shown = [f"[{listed_columns(observed, summary.group == g)}]" for g in groups[:5]]
        warn(
            f"The columns fall into {groups.size} groups that are never observed together: "
            f"{'; '.join(shown)}{'; ...' if groups.size > 5 else ''}. Imputed values between the "
            "groups are guesses. Add rows that are measured in more than one group.",
        )


def summarize_block(block: Block) -> ColumnSummary:
    """Summarise the columns of one block. Summaries add up."""
    count = block.column_counts
    weight = count if block.weights is None else block.weighted_counts
    low, high = block.column_range()
    peak = np.where((high > 0) | (low < 0), np.maximum(high, -low), 1.0)
    mean = block.weighted_sums(block.values / block.by_column(peak)) / nonzero(weight) * peak
    squares = block.weighted_sums(block.standardized(mean, peak).values ** 2)
    cells = block.to_sparse()
    group = link_columns(cells.starts, cells.columns, block.n_columns)
    bounded = (
        block.column_sums(block.are_bounded.astype(np.float64)) if block.has_bounds else 0 * count
    )
    spread = peak * np.sqrt(squares / nonzero(weight))
    return ColumnSummary(count, weight, mean, spread, low, high, bounded, group)


def listed_columns(observed: Observed, chosen: Bools, most: int = 10) -> str:
    """Name some columns, for a message."""
    # The working columns of a category all have its name.
    names = list(dict.fromkeys(map(observed.name, np.flatnonzero(chosen).tolist())))
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
