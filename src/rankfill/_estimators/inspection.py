"""What the command, the report and the plots ask of an estimator and a table together."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._distribution.predictive import Predictive, ask
from rankfill._estimators.outliers import OutlyingCells as OutlyingCells
from rankfill._estimators.outliers import trusting
from rankfill._estimators.pcr import PCR
from rankfill._stages.missingness import falls_with_level as falls_with_level
from rankfill._stages.outliers.detector import Detector
from rankfill._table import Block, observe
from rankfill._table.inputs import gathered_rows
from rankfill._table.kinds import Coding
from rankfill._validation.columns import groups_of


def outlying_cells(estimator: Any, X: Any) -> tuple[OutlyingCells, int]:
    """List the cellwise outliers of a table, and count its rows."""
    with estimator._reading(X, numbered=True, judging=True) as observed:
        return OutlyingCells.of(observed, estimator._model), observed.n_rows


def outliers_of(estimator: Any, X: Any) -> OutlyingCells | None:
    """List them only if the fit has looked for cellwise outliers too."""
    return outlying_cells(estimator, X)[0] if estimator._model.part(Detector) else None


def training_excess(estimator: Any, X: Any) -> Floats:
    """Return (n, 2) T² and the squared residual of the fit's own rows, over their limits."""
    with estimator._reading(X, numbered=True, judging=True) as observed:
        rows = getattr(estimator, "unusual_rows_", None)
        if rows is None or (rows >= observed.n_rows).any():
            raise ValueError(
                "X is not the table of the fit, or the model is of format 1. Fit it again."
            )
        return np.asarray(estimator._unusual_rows.excess_of(observed, estimator._model))


def as_modelled(estimator: Any, X: Any, groups: Ints | None) -> tuple[Any, Ints | None]:
    """Return X's working columns as a sparse matrix, and the groups that a fit keeps whole."""
    coding = estimator._model.coding
    # An identifier's effects hold the targets of the fit's rows.
    blank = [replace(each, effects=0 * each.effects) for each in coding.identifiers]
    coding = replace(coding, identifiers=blank)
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
    plain = copy(estimator)
    plain._model = trusting(model)

    def outputs(values: Floats) -> Floats:
        filled[:, j] = values
        return np.asarray(plain._outputs(observe(filled)))

    return filled[:, j].copy(), outputs


def _rows_with(block: Block, j: int, coding: Coding) -> list[Ints]:
    cells = block.keep(~coding.unlisted(block)).to_sparse()
    return [block.rows[cells.to_csr(cells.mask)[:, [j]].nonzero()[0]]]


def fit_and_seek_curves(estimator: Any, X: Any, y: Any, groups: Any, weights: Any) -> list[str]:
    """Fit, and name the targets of a PCR that `LowRankRegressor` would predict clearly better."""
    if isinstance(estimator, PCR):
        return estimator._fit(X, y, groups, weights, seeks_curves=estimator.method == "auto")
    estimator.fit(X, y, groups=groups, sample_weight=weights)
    return []
