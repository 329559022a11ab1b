"""The likelihood refit: model the columns in and near the components, then search again.

A pairwise covariance uses only the rows that a pair shares. A factor model also uses the rows
that hold one of the two, so the covariance expected under it is much less noisy. It equals the
sample covariance when there are no holes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rankfill._observed import Block
from rankfill._progress import report
from rankfill._types import Floats, Ints
from rankfill.covariance._operators import SMALL, Dense, Symmetric
from rankfill.covariance._sums import some_columns
from rankfill.sparse_pca._factors import Factors, expected_moments, first_factors, sweep
from rankfill.sparse_pca._orthogonal import components
from rankfill.sparse_pca._search import largest
from rankfill.sparse_pca._table import Table

_SPARE_FACTORS = 8
_SPARE_COLUMNS = 30
_ROUNDS = 3


@dataclass(frozen=True)
class LocalFit:
    """Components, and a model of the columns in and near them."""

    columns: Ints
    """(w,) those columns."""
    rows: Floats
    """(k, w) the components."""
    cov: Symmetric
    """(w, w) the covariance that they were found on."""
    model: Factors
    n_iter: int = 0
    gap: float = 0.0


def describe(table: Table, cov: Symmetric, rows: Floats, tol: float, max_iter: int) -> LocalFit:
    """Keep the components, and fit the model that gives the scores of rows with holes."""
    return _fit_near(table, cov, rows, cov.times(rows), tol, max_iter)


def refit(
    table: Table,
    cov: Symmetric,
    rows: Floats,
    sizes: Sequence[int],
    objective: str,
    tol: float,
    max_iter: int,
) -> LocalFit:
    """Improve the components `rows`, which were found on `cov`."""
    pull, n_iter = cov.times(rows), 0
    for turn in range(1, _ROUNDS + 1):
        fit = _fit_near(table, cov, rows, pull, tol, max_iter - n_iter)
        n_iter += fit.n_iter
        fit = _with_expected_covariance(table, fit)
        fit = replace(fit, rows=components(fit.cov, sizes, objective), n_iter=n_iter)
        report("Sparse refit %d: %d columns, %d sweeps", turn, len(fit.columns), n_iter)
        if len(fit.columns) == cov.size or n_iter == max_iter:
            break
        rows = np.zeros(rows.shape)
        rows[:, fit.columns] = fit.rows
        # Each column's regression on the scores tells whether it should have been in the model.
        cross, energy = table.tally.observed.sum(_score_sums, fit.columns, fit.model, fit.rows)
        variances = np.einsum("ij,ij->i", fit.cov.times(fit.rows), fit.rows)[:, None]
        pull = variances * cross.T / (energy.T + 4 * variances + 1e-300)
        wanted = [largest(np.abs(row), size) for row, size in zip(pull, sizes, strict=True)]
        if np.isin(np.concatenate(wanted), fit.columns).all():
            break
    return fit


def _fit_near(
    table: Table, cov: Symmetric, rows: Floats, pull: Floats, tol: float, max_iter: int
) -> LocalFit:
    used = rows.any(axis=0)
    lengths = np.linalg.norm(pull, axis=1, keepdims=True)
    nearness = np.abs(pull / np.where(lengths > 0, lengths, 1.0)).max(axis=0)
    count = int(used.sum())
    columns = largest(np.where(used, np.inf, nearness), count + _SPARE_COLUMNS + min(count, 128))
    part, rows = cov.restrict(columns), rows[:, columns]
    rank = min(len(rows) + _SPARE_FACTORS, table.tally.n_rows // 2)
    model = first_factors(part.rough(), rows, rank, 0.05 if table.has_holes else 1e-4)
    if not table.has_holes:
        return LocalFit(columns, rows, part, model)

    tally = table.tally.on_columns(columns)
    image, n_iter, gap = model.covariance().times(rows), 0, np.inf
    while n_iter < max_iter and gap > tol:
        model, n_iter = sweep(tally, model, table.center), n_iter + 1
        before, image = image, model.covariance().times(rows)
        gap = float(np.linalg.norm(image - before) / np.linalg.norm(image))
    return LocalFit(columns, rows, part, model, n_iter, gap)


def _with_expected_covariance(table: Table, fit: LocalFit) -> LocalFit:
    if len(fit.columns) > SMALL:
        return replace(fit, cov=fit.model.covariance())
    tally = table.tally.on_columns(fit.columns)
    sums, moments = tally.observed.sum(expected_moments, fit.model)
    drift = sums / tally.n_rows * table.center
    cov = Dense(moments / tally.n_rows - np.outer(drift, drift))
    return replace(fit, cov=cov, model=replace(fit.model, mean=fit.model.mean + drift))


def _score_sums(block: Block, columns: Ints, model: Factors, rows: Floats) -> tuple[Floats, Floats]:
    scores = model.scores(some_columns(block, columns), rows)
    cross = block.transposed_times(block.values, scores)
    return cross, block.transposed_times(block.mask, scores**2)
