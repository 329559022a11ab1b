"""The error of the fills under a table's real holes, where that can be known."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.screen import Suspects
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._table import ColumnSummary
from rankfill._table.kinds import Coding
from rankfill._table.units import Units
from rankfill._validation.hidden_cells import FEWEST_ERRORS, SCATTERED, Errors, HiddenCells

# A hole is unlike the scattered ones if its variance is this many times the hardest of theirs.
_HARDER = 2.0
# The share of the squared error that may lie in holes which nothing was measured like.
_MOST_UNKNOWN = 0.2


@dataclass(frozen=True, eq=False)
class ErrorMetric:
    """Measures the fills of the modelled columns in the table's own units."""

    coding: Coding
    units: Units
    own: ColumnSummary
    """Of the table's columns."""
    counts: Floats
    spreads: Floats
    """(modelled,) the number of each one's cells, and their spread when standardised."""
    importance: Floats | None = None
    """(d,) factors of the squared errors, if the columns' are to be weighted."""

    @property
    def sources(self) -> Ints:
        """(modelled,) the table's column that each comes from."""
        return self.coding.sources[self.units.modelled]

    @property
    def are_numbers(self) -> Bools:
        """(modelled,) which are no contrasts."""
        return ~self.coding.are_contrasts[self.units.modelled]

    def squares(self, cells: Errors) -> Floats:
        """Return (2, cells) the squared errors of the fill and of the mean, over the variance."""
        j, units, scales = cells.column.astype(np.intp), self.units, self.coding.scales
        columns, counts = self.sources[j], self.counts[j]
        shift, scale = units.shift[units.modelled][j], units.scale[units.modelled][j]
        truth = scales.back(cells.value * scale + shift, columns)
        middles = (cells.value - cells.error) * scale + shift
        fills = self.coding.fills(middles, columns, np.sqrt(cells.variance) * scale)
        # A hidden cell must be left out of its column's mean too.
        means = truth - (truth - self.own.mean[columns]) / (1 - 1 / counts.clip(min=2))
        means = np.where(counts > 1, means, scales.back(shift, columns))
        from_mean = truth - self.coding.support.fills(means, columns)
        sizes = np.where(
            scales.used[columns], self.own.size(True)[columns], self.spreads[j] * scale
        )
        squares: Floats = (np.array([truth - fills, from_mean]) / sizes) ** 2
        return squares if self.importance is None else squares * self.importance[columns]


@dataclass(frozen=True)
class FillError:
    """Of the numbers, in units of each column's spread."""

    rmse: float = np.nan
    baseline_rmse: float = np.nan
    """Of filling with the column means, rounded where the fills are."""
    unknown_share: float = 0.0
    """The share of the holes that could not be imitated, if that leaves the errors unknown."""
    without_outliers: Floats | None = None
    """The first two figures for a table without the cells that are set aside, if there are any."""


@dataclass(frozen=True, eq=False)
class Outliers:
    """The cells that a fit sets aside. A hole can hide such a value, so their errors count too."""

    cells: Suspects
    raw: ColumnSummary
    """Of the table with them."""
    n_rows: int

    def counted(
        self, measure: Callable[[ErrorMetric], FillError], columns: ErrorMetric
    ) -> FillError:
        """Return the error over all cells, from a `measure` of that over the others."""
        others = measure(columns)
        if not (self.cells.rows.size and np.isfinite(others.rmse)):
            return others
        j, sizes, counts = self.cells.columns, self.raw.size(True), self.raw.count.clip(min=1)
        importance = columns.own.count / counts * (columns.own.size(True) / sizes) ** 2
        rest = measure(replace(columns, importance=importance))
        misses = self.cells.found / sizes[j] - [self.cells.expected, columns.own.mean[j]] / sizes[j]
        scored = np.isin(np.arange(sizes.size), columns.sources[columns.are_numbers])
        holes = (self.n_rows - counts) * scored
        shares = holes if holes.any() else counts * scored
        squares = np.square([rest.rmse, rest.baseline_rmse])
        squares += misses**2 @ (shares / shares.sum() / counts)[j]
        without = np.array([others.rmse, others.baseline_rmse])
        rmse, baseline_rmse = np.sqrt(squares).tolist()
        return FillError(rmse, baseline_rmse, without_outliers=without)


def fill_error(
    hidden: HiddenCells, model: FactorModel, columns: ErrorMetric, *, are_apart: bool
) -> FillError:
    """Add up the errors of the holes that were imitated, and of the rest.

    For the rest, the model says how much harder they are than scattered cells. That is no measure
    if they are far harder, or lie between columns that are apart.
    """
    cells, lenders = hidden.errors, hidden.lenders
    scattered, j = cells.lender == SCATTERED, cells.column.astype(np.intp)
    if scattered.sum() < FEWEST_ERRORS:
        return FillError()
    squares, sizes = columns.squares(cells), columns.spreads[j] ** 2
    ours, theirs = squares[:, scattered].mean(axis=1)
    if not lenders.shares.any():
        return FillError(float(ours**0.5), float(theirs**0.5))
    rest, variances = lenders.shares * ~hidden.imitated, infer(lenders.block, model).variances()
    by_hole = rest * variances / columns.spreads**2
    by_hole *= ours / np.mean((cells.variance / sizes)[scattered])
    totals = squares @ (hidden.weights() * ~scattered) + [by_hole.sum(), rest.sum() * theirs]
    hardest = np.quantile((cells.variance / cells.least)[scattered], 0.99)
    unknown = are_apart | (variances > _HARDER * hardest * model.unique_variance)
    if by_hole[unknown].sum() > _MOST_UNKNOWN * totals[0]:
        return FillError(unknown_share=float(rest[unknown].sum()))
    return FillError(*np.sqrt(totals).tolist())
