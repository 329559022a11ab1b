"""The error of the fills under a table's real holes, where that can be known."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rankfill._model import FactorModel, infer
from rankfill._types import Floats
from rankfill._validation.hidden_cells import FEWEST_ERRORS, SCATTERED, HiddenCells

# A hole is unlike the scattered ones if its variance is this many times the hardest of theirs.
_HARDER = 2.0
# The share of the squared error that may lie in holes which nothing was measured like.
_MOST_UNKNOWN = 0.2


class Columns(Protocol):
    """(d,) the number, the mean and the spread of each column's cells."""

    @property
    def counts(self) -> Floats: ...
    @property
    def means(self) -> Floats: ...
    @property
    def spreads(self) -> Floats: ...


@dataclass(frozen=True)
class FillError:
    """In units of each column's spread."""

    rmse: float = np.nan
    baseline_rmse: float = np.nan
    """Of filling with the column means."""
    unknown_share: float = 0.0
    """The share of the holes that could not be imitated, if that leaves the errors unknown."""


def fill_error(
    hidden: HiddenCells, model: FactorModel, columns: Columns, *, are_apart: bool
) -> FillError:
    """Add up the errors of the holes that were imitated, and of the rest.

    For the rest, the model says how much harder they are than scattered cells. That is no measure
    if they are far harder, or lie between columns that are apart.
    """
    cells, lenders = hidden.errors, hidden.lenders
    scattered, j = cells.lender == SCATTERED, cells.column.astype(np.intp)
    if scattered.sum() < FEWEST_ERRORS:
        return FillError()
    counts, sizes = columns.counts[j], columns.spreads[j] ** 2
    # A hidden cell must be left out of its column's mean too.
    from_mean = (cells.value - columns.means[j]) / (1 - 1 / counts.clip(min=2))
    squares = np.array([cells.error, np.where(counts > 1, from_mean, cells.value)]) ** 2 / sizes
    ours, theirs = squares[:, scattered].mean(axis=1)
    if not lenders.weights.size:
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
