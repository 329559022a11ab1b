"""The law of each bounded cell's value: what the rest of its row says, cut off at its limit."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from rankfill._base.types import Floats, Ints
from rankfill._factor.bounded import BoundedPosterior
from rankfill._table import Block
from rankfill._table.kinds import Coding
from rankfill._table.units import Units

_NODES, _WEIGHTS = special.roots_sh_legendre(16)


@dataclass(frozen=True, eq=False)
class TruncatedCells:
    """The arrays are (cells,). The laws are normal between two ends, in unstandardised units."""

    rows: Ints
    columns: Ints
    """Of the table."""
    mean: Floats
    spread: Floats
    ends: Floats
    """(2, cells)"""
    coding: Coding

    @classmethod
    def of(cls, posterior: BoundedPosterior, coding: Coding, units: Units, stretch: float) -> Self:
        """`stretch` is what held-out cells show the model's standard deviations to lack."""
        cells = posterior.bounded
        assert cells.bounds is not None
        (sides, softness), mean = cells.bounds, posterior.prior_mean
        variance = posterior.variances(cells) - posterior.fit_variance + posterior.prior_variance
        variance *= stretch**2
        # Under a soft bound, the law is the normal one with the same two moments.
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
        """Return the working values below which these shares of the laws lie."""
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
        return self.coding.scales.back(self.working_quantiles(level), self.columns)

    def interval(self, level: float) -> Floats:
        """Return (2, cells) the lower and upper ends, in the table's units.

        An end goes on to the limit if that is no less likely than the other end. Rounding puts
        many values on the limit itself.
        """
        ends = np.array([self.working_quantiles((1 + side * level) / 2) for side in (-1, 1)])
        is_likely = np.abs(self.ends - self.mean) <= np.abs(ends[::-1] - self.mean)
        return np.sort(
            self.coding.scales.back(np.where(is_likely, self.ends, ends), self.columns), 0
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
        return np.sort(coding.scales.forward(ranges, coding.columns), axis=0)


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
