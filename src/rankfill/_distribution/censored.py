"""The distribution of a censored cell: what the rest of its row says, truncated at its limit."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from rankfill._base.types import Floats, Ints
from rankfill._distribution.model import LowRankModel
from rankfill._factor.bounded import BoundedPosterior
from rankfill._table import Block
from rankfill._table.kinds import Coding, Support

# Gauss–Legendre quadrature over the quantiles gives the mean on any working scale.
_NODES, _WEIGHTS = special.roots_sh_legendre(16)


@dataclass(frozen=True, eq=False)
class CensoredCells:
    """The arrays are (cells,). Each is normal between two ends, on its working scale."""

    rows: Ints
    columns: Ints
    """Of the table."""
    mean: Floats
    spread: Floats
    ends: Floats
    """(2, cells)"""
    coding: Coding

    @classmethod
    def of(cls, posterior: BoundedPosterior, model: LowRankModel) -> Self:
        """List those of some rows. They get what held-out cells show the variances to lack."""
        cells, coding, units = posterior.bounded, model.coding, model.units
        assert cells.bounds is not None
        (sides, softness), mean = cells.bounds, posterior.prior_mean
        variance = posterior.variances(cells) - posterior.fit_variance + posterior.prior_variance
        variance *= max(model.calibration.cells.rms, 1.0) ** 2
        # Under a soft bound, the distribution is the normal one with the same two moments.
        width = np.sqrt(variance + softness**2)
        distance = np.sign(sides) * (mean - cells.values) / width
        slope = (softness > 0) * _probit_slope(distance, np.abs(sides))
        mean = mean + np.sign(sides) * slope * variance / width
        variance *= np.maximum(1 - variance * slope * (slope + distance) / width**2, 1e-6)
        working = np.flatnonzero(units.modelled)[cells.columns]
        columns, shift, scale = coding.sources[working], units.shift[working], units.scale[working]
        low, high = _possible(coding)[:, columns]
        limits = np.clip(cells.values * scale + shift, low, high)
        is_hard = softness == 0
        ends = np.where([is_hard & (sides > 0), is_hard & (sides < 0)], limits, [low, high])
        rows = cells.by_row(np.arange(cells.n_rows))
        return cls(rows, columns, mean * scale + shift, np.sqrt(variance) * scale, ends, coding)

    def working_quantiles(self, levels: Floats | float) -> Floats:
        """Return the working values below which these shares of the distributions lie."""
        low, high = (self.ends - self.mean) / self.spread
        # Far out, only the lower tail's chances keep their digits.
        sign = np.where(low > -high, -1.0, 1.0)
        first, last = special.log_ndtr(sign * low), special.log_ndtr(sign * high)
        levels = np.clip(levels, 1e-12, 1 - 1e-12)
        logs = np.logaddexp(first + np.log1p(-levels), last + np.log(levels))
        values = self.mean + self.spread * sign * special.ndtri_exp(np.minimum(logs, 0))
        quantiles: Floats = np.clip(values, *self.ends)
        return quantiles

    def quantiles(self, level: float) -> Floats:
        """Return such values in the table's units, whose order a scale may reverse."""
        return self.coding.transforms.back(self.working_quantiles(level), self.columns)

    def interval(self, level: float) -> Floats:
        """Return (2, cells) the lower and upper ends, in the table's units.

        An end goes on to the limit if that is no less likely than the other end. Rounding puts
        many values on the limit itself.
        """
        ends = np.array([self.working_quantiles((1 + side * level) / 2) for side in (-1, 1)])
        is_likely = np.abs(self.ends - self.mean) <= np.abs(ends[::-1] - self.mean)
        return np.sort(
            self.coding.transforms.back(np.where(is_likely, self.ends, ends), self.columns), 0
        )

    def fills(self) -> Floats:
        """Return the means, as values that their columns can hold."""
        means = sum(w * self.quantiles(node) for node, w in zip(_NODES, _WEIGHTS, strict=True))
        return self.coding.support.fills(np.asarray(means), self.columns)


def _probit_slope(distance: Floats, trust: Floats) -> Floats:
    """Return the derivative of ln(1 − trust + trust·Φ(distance))."""
    with np.errstate(divide="ignore"):
        log_chance = np.logaddexp(np.log(1 / trust - 1), special.log_ndtr(distance))
    slope: Floats = np.exp(-0.5 * distance**2 - log_chance) / np.sqrt(2 * np.pi)
    return slope


def _possible(coding: Coding) -> Floats:
    """Return (2, d) the ends of the columns' ranges, as working values."""
    ranges = np.array([coding.support.low, coding.support.high])
    with np.errstate(over="ignore", invalid="ignore"):
        return np.sort(coding.transforms.forward(ranges, coding.columns), axis=0)


def beyond_limits(block: Block, support: Support, share: float) -> Block:
    """Return the censored cells, moved this share of the way to the end of their column's range.

    That is all that can be said in a column without a model, such as one of limits alone.
    """
    cells = block.keep(block.are_bounded).to_sparse()
    assert cells.bounds is not None
    ends = np.where(cells.bounds[0] < 0, *map(cells.by_column, (support.low, support.high)))
    if share == 1:
        return cells.with_values(ends)
    values = cells.values + share * np.where(np.isfinite(ends), ends - cells.values, 0)
    return cells.with_values(support.fills(values, cells.columns.astype(np.intp)))


def within_limits(table: Floats, block: Block) -> Floats:
    """Write a block's exact cells into `table` (n, d), and keep the others within their limits."""
    return held_to_limits(block.exact().overlay(table), block)


def held_to_limits(table: Floats, block: Block) -> Floats:
    """Undo in `table` (n, d) what rounding has carried beyond a cell's limit."""
    if not block.has_bounds:
        return table
    cells = block.keep(block.are_bounded).to_sparse()
    assert cells.bounds is not None
    places, sides = (cells.by_row(np.arange(cells.n_rows)), cells.columns), cells.bounds[0]
    table[places] = sides * np.maximum(sides * table[places], sides * cells.values)
    return table
