"""The error of the fills under a table's real holes, where that can be known."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rankfill._base.scaling import nonzero
from rankfill._base.types import Floats, Ints
from rankfill._distribution.model import LowRankModel
from rankfill._factor.inference import infer
from rankfill._table import ColumnSummary
from rankfill._validation.columns import Standardized
from rankfill._validation.contamination import Suspects
from rankfill._validation.hidden_cells import FEWEST_ERRORS, SCATTERED, HiddenCells

# A hole is unlike the scattered ones if its variance is this many times the hardest of theirs.
_HARDER = 2.0
# The share of the squared error that may lie in holes which nothing was measured like.
MOST_UNKNOWN = 0.2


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
class ErrorMetric:
    """Measures the fills of the modelled columns in the table's own units."""

    model: LowRankModel
    columns: Standardized
    cleaned: ColumnSummary
    raw: ColumnSummary
    """Of the table's columns, without and with the `outliers`."""
    outliers: Suspects
    importance: Floats | None = None
    """(d,) factors of the squared errors, if the columns' are to be weighted."""

    def squares(self, j: Ints, values: Floats, means: Floats, variances: Floats) -> Floats:
        """Return (2, cells) the relative squared errors of the fill and of the column's mean.

        The cells are in the modelled columns `j`, and in standardised units.
        """
        coding, units, scales = self.model.coding, self.model.units, self.model.coding.transforms
        columns, counts = self.model.sources[j], self.columns.counts[j]
        shift, scale = units.shift[units.modelled][j], units.scale[units.modelled][j]
        truth = scales.back(values * scale + shift, columns)
        fills = coding.fills(means * scale + shift, columns, np.sqrt(variances) * scale)
        # A hidden cell must be left out of its column's mean too.
        others = truth - (truth - self.cleaned.mean[columns]) / (1 - 1 / counts.clip(min=2))
        others = np.where(counts > 1, others, scales.back(shift, columns))
        from_mean = truth - coding.support.fills(others, columns)
        spreads = self.columns.spreads[j] * scale
        sizes = np.where(scales.used[columns], self.cleaned.size(True)[columns], spreads)
        squares: Floats = (np.array([truth - fills, from_mean]) / sizes) ** 2
        return squares if self.importance is None else squares * self.importance[columns]

    def with_outliers(self, measure: Callable[["ErrorMetric"], FillError]) -> FillError:
        """Add the outliers' error to a `measure` of the others', since holes hide such too."""
        others, cells = measure(self), self.outliers
        if not (cells.rows.size and np.isfinite(others.rmse)):
            return others
        j, sizes, counts = cells.columns, self.raw.size(True), self.raw.count.clip(min=1)
        importance = (
            self.cleaned.weight / nonzero(self.raw.weight) * (self.cleaned.size(True) / sizes) ** 2
        )
        rest = measure(replace(self, importance=importance))
        misses = cells.observed / sizes[j] - [cells.expected, self.cleaned.mean[j]] / sizes[j]
        scored = np.isin(np.arange(sizes.size), self.model.sources[self.model.are_numbers])
        holes = (self.columns.table.n_rows - counts) * scored
        shares = holes if holes.any() else counts * scored
        squares = np.square([rest.rmse, rest.baseline_rmse])
        weights = self.columns.table.weights_of(cells.rows) / self.raw.weight[j]
        squares += misses**2 @ (weights * shares[j] / shares.sum())
        without = np.array([others.rmse, others.baseline_rmse])
        rmse, baseline_rmse = np.sqrt(squares).tolist()
        return FillError(rmse, baseline_rmse, without_outliers=without)


def fill_error(hidden: HiddenCells, metric: ErrorMetric, *, weak_overlap: bool) -> FillError:
    """Add up the errors of the holes that were imitated, and of the rest.

    For the rest, the model says how much harder they are than scattered cells. That is no measure
    if they are far harder, or lie between blocks of columns with a `weak_overlap`.
    """
    cells, donors = hidden.errors, hidden.donors
    model, spreads = metric.model.factors, metric.columns.spreads
    scattered, j = cells.donor == SCATTERED, cells.column.astype(np.intp)
    if scattered.sum() < FEWEST_ERRORS:
        return FillError()
    squares = metric.squares(j, cells.value, cells.value - cells.error, cells.variance)
    weights = cells.weight[scattered]
    ours, theirs = np.average(squares[:, scattered], axis=1, weights=weights)
    if not donors.shares.any():
        return FillError(float(ours**0.5), float(theirs**0.5))
    rest, variances = donors.shares * ~hidden.imitated, infer(donors.block, model).variances()
    by_hole = rest * variances / spreads**2
    by_hole *= ours / np.average((cells.variance / spreads[j] ** 2)[scattered], weights=weights)
    totals = squares @ (hidden.weights() * ~scattered) + [by_hole.sum(), rest.sum() * theirs]
    hardest = np.quantile((cells.variance / cells.least)[scattered], 0.99)
    unknown = weak_overlap | (variances > _HARDER * hardest * model.unique_variance)
    if by_hole[unknown].sum() > MOST_UNKNOWN * totals[0]:
        return FillError(unknown_share=float(rest[unknown].sum()))
    return FillError(*np.sqrt(totals).tolist())
