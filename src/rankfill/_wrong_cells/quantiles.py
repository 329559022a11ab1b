"""Scales and units that come from quantiles, which wrong cells hardly move."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import stats

from rankfill._kinds import Scales
from rankfill._observed import SparseBlock
from rankfill._types import Bools, Floats

# The normal law's standard deviation over its median deviation.
_MEDIAN_DEVIATIONS = 1.4826
# A column may get a logarithm if one tail is this many times as far from the median as the other,
# and by this many standard errors.
_LOPSIDED, _STANDARD_ERRORS = 2.0, 3.0
# The density of wrong cells, per factor of e in their distance from the median.
_STRAY = 0.01
# The logarithm holds from this many standard deviations below the median, up to so many above.
_KNOTS = 2.0, 2.0


@dataclass(frozen=True, eq=False)
class Sorted:
    """The cells of each column, in their order."""

    values: Floats
    counts: Floats

    @classmethod
    def of(cls, cells: SparseBlock) -> Self:
        """Sort them."""
        order = np.argsort(cells.values)
        # NumPy sorts the narrowest integers by radix.
        columns = cells.columns.astype(np.min_scalar_type(cells.n_columns))
        order = order[np.argsort(columns[order], kind="stable")]
        return cls(np.append(cells.values[order], 0), cells.column_counts)

    def quantile(self, level: float) -> Floats:
        """Return (d,) one of each column's own values; anything for an empty column."""
        places = np.cumsum(self.counts) - self.counts + np.floor(level * self.counts)
        return self.values[places.astype(np.intp)]


@dataclass(frozen=True, eq=False)
class Bulk:
    """Where most cells of each column lie. Each field is (d,)."""

    median: Floats
    spread: Floats
    """From the cells that differ from the median, so that a rare 1 among zeros is not far out."""
    n_different: Floats
    share_at_median: Floats

    @classmethod
    def of(cls, cells: SparseBlock) -> Self:
        """Measure some cells."""
        median = Sorted.of(cells).quantile(0.5)
        gaps = np.abs(cells.values / 2 - cells.by_column(median) / 2)
        different = Sorted.of(cells.with_values(gaps).keep(gaps > 0))
        spread = np.where(different.counts > 0, different.quantile(0.5), 1)
        share = 1 - different.counts / cells.column_counts.clip(min=1)
        return cls(median, 2 * _MEDIAN_DEVIATIONS * spread, different.counts, share)


def scales_by_tails(cells: SparseBlock, allowed: Bools, tail: float) -> Scales:
    """Return shifted logarithms for clearly skewed columns.

    They make the quantiles at `tail` and 1 − `tail` symmetric.
    """
    cells_in_order = Sorted.of(cells)
    low, middle, high = map(cells_in_order.quantile, (tail, 0.5, 1 - tail))
    least, most = map(cells_in_order.quantile, (tail / 2, 1 - tail / 2))
    # A pile of zeros would put the origin right beside it, and that logarithm hides any value.
    usable = allowed & (np.diff([least, low, middle, high, most], axis=0) > 0).all(axis=0)
    below, above = np.where(usable, [middle - low, high - middle], 1)
    ratio = np.log(above / below)
    # For a normal column, `ratio` has a standard error of about 2/√n.
    clear = np.maximum(np.log(_LOPSIDED), _STANDARD_ERRORS * 2 / np.sqrt(cells.column_counts + 1))
    side = np.sign(ratio) * (np.abs(ratio) > clear)
    ratio = np.where(side != 0, np.abs(ratio), 1)
    distance, spread = np.maximum(below, above) / np.expm1(ratio), ratio / stats.norm.isf(tail)
    knots = np.log(distance) - _KNOTS[0] * spread, np.log(distance) + _KNOTS[1] * spread
    scales = Scales(side, middle - side * distance, *knots, np.ones(side.size))
    # A quantile can itself be a wrong cell, and a logarithm would then hide the others.
    skewed = cells.keep(cells.by_column(scales.used))
    return replace(scales, side=side * (_gains(skewed, scales, np.log(distance), spread) > 0))


def _gains(cells: SparseBlock, scales: Scales, means: Floats, spreads: Floats) -> Floats:
    """Return (d,) how much likelier the cells are if normal on the scales than as they stand."""
    bulk, j = Bulk.of(cells), cells.columns.astype(np.intp)
    with np.errstate(over="ignore"):
        plain = (cells.values - bulk.median[j]) / bulk.spread[j]
        working = scales.forward(cells.values, j)
        slopes = np.exp(np.clip(working, scales.first_knot[j], scales.last_knot[j]))
        normal = stats.norm.pdf(working, means[j], spreads[j]) * (bulk.spread[j] / slopes)
        stray = _STRAY / (1 + np.abs(plain).clip(max=1e300))
        return cells.column_sums(np.log((normal + stray) / (stats.norm.pdf(plain) + stray)))
