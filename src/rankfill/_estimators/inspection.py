"""What the command, the report and the plots ask of an estimator and a table together."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.predictive import Predictive, ask
from rankfill._distribution.wrong_cells import CellOutliers
from rankfill._estimators.pcr import PCR
from rankfill._pipeline import groups_of
from rankfill._stages.missingness import falls_with_level as falls_with_level
from rankfill._table import Block, observe
from rankfill._table.inputs import gathered_rows
from rankfill._table.kinds import Coding


@dataclass(frozen=True, eq=False)
class OutlyingCells:
    """A table's cellwise outliers, in the order of its rows. Each field is (cells,)."""

    rows: Ints = field(default_factory=lambda: np.empty(0, np.intp))
    columns: Ints = field(default_factory=lambda: np.empty(0, np.intp))
    observed: Floats = field(default_factory=lambda: np.empty(0))
    expected: Floats = field(default_factory=lambda: np.empty(0))
    distances: Floats = field(default_factory=lambda: np.empty(0))
    """From the one to the other, in units of the column's noise."""
    are_set_aside: Bools = field(default_factory=lambda: np.empty(0, bool))

    def __len__(self) -> int:
        return self.rows.size

    def worst(self, count: int) -> Ints:
        """Return the places in the list of the furthest ones, in the list's order."""
        return np.sort(np.argsort(-self.distances, kind="stable")[:count])


def outlying_cells(estimator: Any, X: Any) -> tuple[OutlyingCells, int]:
    """List the cellwise outliers of a table, and count its rows."""
    with estimator._reading(X, numbered=True, judging=True) as observed:
        cells = CellOutliers.of(observed, estimator._model)
    listing = OutlyingCells(
        cells.rows, cells.columns, cells.found, cells.expected, cells.distances, cells.are_set_aside
    )
    return listing, observed.n_rows


def outliers_of(estimator: Any, X: Any) -> OutlyingCells | None:
    """List them only if the fit has looked for cellwise outliers too."""
    return None if estimator._model.screen is None else outlying_cells(estimator, X)[0]


def training_excess(estimator: Any, X: Any) -> Floats:
    """Return (n, 2) T² and the squared residual of the fit's own rows, over their limits."""
    excess: Floats = estimator._training_excess(X)
    return excess


def as_modelled(estimator: Any, X: Any, groups: Ints | None) -> tuple[Any, Ints | None]:
    """Return X's working columns as a sparse matrix, and the groups that a fit keeps whole."""
    coding = estimator._model.coding
    with estimator._reading(X, judging=True) as observed:
        cells = observed.apply(coding.encode).gather("The report")
        return cells.to_csr(cells.values), groups_of(observed, coding, groups)


def varying_column(
    estimator: Any, X: Any, j: int, most_rows: int
) -> tuple[Floats, Callable[[Floats], Floats]]:
    """Return column j in a sample of the n rows that have it, and a way to move it.

    That function takes (n,) other values for the column, and gives (n, outputs) predictions. The
    rows' other holes keep the fills that they had.
    """
    model = estimator._model
    with estimator._reading(X, numbered=True) as observed:
        rows = np.concatenate(observed.sum(_rows_with, j, model.coding))
        if not rows.size:
            raise ValueError(
                f"Column {list(estimator.kinds_)[j]!r} is empty in X. Give other rows."
            )
        sample = np.sort(np.random.default_rng(0).permutation(rows)[:most_rows])
        some = gathered_rows(observed, sample)
        filled = some.rowwise(ask, (some.n_columns,), model, Predictive.filled)
    # A value that was moved is no outlier.
    trusting = copy(estimator)
    trusting._model = replace(model, screens=False)

    def outputs(values: Floats) -> Floats:
        filled[:, j] = values
        return np.asarray(trusting._outputs(observe(filled)))

    return filled[:, j].copy(), outputs


def _rows_with(block: Block, j: int, coding: Coding) -> list[Ints]:
    cells = block.keep(~coding.unlisted(block)).to_sparse()
    return [block.rows[cells.to_csr(cells.mask)[:, [j]].nonzero()[0]]]


def fit_and_seek_curves(estimator: Any, X: Any, y: Any, groups: Any) -> list[str]:
    """Fit, and name the targets of a PCR that `LowRankRegressor` would predict clearly better."""
    if isinstance(estimator, PCR):
        return estimator._fit(X, y, groups, seeks_curves=estimator.method == "auto")
    estimator.fit(X, y, groups=groups)
    return []
