"""Transforms and units that come from quantiles, which outliers hardly move."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import stats

from rankfill._base.types import Bools, Floats
from rankfill._table import SparseBlock
from rankfill._table.codes import look_like_codes
from rankfill._table.kinds import Transforms

# The normal distribution's standard deviation over its median deviation.
_MEDIAN_DEVIATIONS = 1.4826
# All but a column's tails lie within this many spreads of its median.
_REACH = 3.0
# A column may get a logarithm if one tail is this many times as far from the median as the other,
# and by this many standard errors.
_LOPSIDED, _STANDARD_ERRORS = 2.0, 3.0
# The density of outliers, per factor of e in their distance from the median.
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

    def quantile(self, level: Floats | float) -> Floats:
        """Return (d,) one of each column's own values; anything for an empty column."""
        places = np.cumsum(self.counts) - self.counts + np.floor(level * self.counts)
        return self.values[places.astype(np.intp)]

    def half_reach(self, tail: float, as_typed: Callable[[Floats], Floats]) -> Floats:
        """Return (d,) half the distance from the median at which the further tail surely begins.

        A tail of one repeated value does not count if that looks like a code for holes.
        """
        level = np.minimum(tail + 2 * np.sqrt(tail * (1 - tail) / self.counts.clip(min=1)), 0.5)
        inner, outer = (
            np.array([self.quantile(share), self.quantile(1 - share)])
            for share in (level, level / 2)
        )
        is_code = inner == outer
        is_code[is_code] = look_like_codes(as_typed(inner)[is_code])
        gaps: Floats = np.max(np.abs(inner / 2 - self.quantile(0.5) / 2) * ~is_code, axis=0)
        return gaps


@dataclass(frozen=True, eq=False)
class Bulk:
    """Where most cells of each column lie. Each field is (d,)."""

    median: Floats
    spread: Floats
    """From the cells that differ from the median, so that a rare 1 among zeros is not far out.

    Nor is a second state that is too common to be a tail, as of a pump that is mostly off.
    """
    n_different: Floats
    share_at_median: Floats

    @classmethod
    def of(
        cls, cells: SparseBlock, tail: float, as_typed: Callable[[Floats], Floats] = np.asarray
    ) -> Self:
        """Measure some cells, of which a share `tail` at either end may be outliers.

        `as_typed` undoes the scales that they are on.
        """
        in_order = Sorted.of(cells)
        median = in_order.quantile(0.5)
        gaps = np.abs(cells.values / 2 - cells.by_column(median) / 2)
        different = Sorted.of(cells.with_values(gaps).keep(gaps > 0))
        half = np.maximum(
            _MEDIAN_DEVIATIONS * different.quantile(0.5),
            in_order.half_reach(tail, as_typed) / _REACH,
        )
        share = 1 - different.counts / cells.column_counts.clip(min=1)
        return cls(median, np.where(different.counts > 0, 2 * half, 1), different.counts, share)


def transforms_by_tails(cells: SparseBlock, allowed: Bools, tail: float) -> Transforms:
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
    # The short tail can reach past the origin, as noise around zero does, and must not be blown up.
    short = np.where(side != 0, np.where(side > 0, low - least, most - high), 1)
    first = np.maximum(np.log(distance) - _KNOTS[0] * spread, np.log(np.minimum(short, distance)))
    knots = first, np.log(distance) + _KNOTS[1] * spread
    transforms = Transforms(side, middle - side * distance, *knots, np.ones(side.size))
    # A quantile can itself be an outlier, and a logarithm would then hide the others.
    skewed = cells.keep(cells.by_column(transforms.used))
    gains = _gains(skewed, Bulk.of(skewed, tail), transforms, np.log(distance), spread)
    return replace(transforms, side=side * (gains > 0))


def _gains(
    cells: SparseBlock, bulk: Bulk, transforms: Transforms, means: Floats, spreads: Floats
) -> Floats:
    """Return (d,) how much likelier the cells are if normal on the scales than as they stand."""
    j = cells.columns.astype(np.intp)
    with np.errstate(over="ignore"):
        plain = (cells.values - bulk.median[j]) / bulk.spread[j]
        working = transforms.forward(cells.values, j)
        slopes = np.exp(np.clip(working, transforms.first_knot[j], transforms.last_knot[j]))
        normal = stats.norm.pdf(working, means[j], spreads[j]) * (bulk.spread[j] / slopes)
        stray = _STRAY / (1 + np.abs(plain).clip(max=1e300))
        return cells.column_sums(np.log((normal + stray) / (stats.norm.pdf(plain) + stray)))
