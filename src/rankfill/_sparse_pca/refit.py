"""The likelihood refit: model the columns in and near the components, then search again.

A pairwise covariance uses only the rows that a pair shares. A factor model also uses the rows
that hold one of the two, so the covariance expected under it is much less noisy. It tends to the
sample covariance as the holes grow few.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rankfill._covariance.estimates import held, held_if_cheap, zero_filled
from rankfill._covariance.operators import SMALL, Dense, Factored, Symmetric
from rankfill._covariance.sums import some_columns
from rankfill._factor_fit.variational import Refit
from rankfill._model import FactorModel, LowRankModel
from rankfill._observed import Block, Observed
from rankfill._progress import report
from rankfill._sparse_pca.factors import expected_moments, expected_scores, factors_of, placed
from rankfill._sparse_pca.orthogonal import components
from rankfill._sparse_pca.search import largest
from rankfill._sparse_pca.table import Table
from rankfill._types import Floats, Ints

_SPARE_FACTORS = 8
_SPARE_COLUMNS = 30
_ROUNDS = 3


@dataclass(frozen=True)
class Limits:
    """When the factor model's sweeps stop, and their seed."""

    tol: float
    max_iter: int
    seed: int


@dataclass(frozen=True)
class LocalFit:
    """Components, and a model of the columns in and near them."""

    columns: Ints
    """(w,) those columns."""
    rows: Floats
    """(k, w) the components."""
    cov: Symmetric
    """(w, w) the covariance that they were found on."""
    mean: Floats
    """(w,) what the refit adds to the means of the observed cells."""
    size: Floats
    """(w,) the model is of the columns divided by this."""
    model: FactorModel
    n_iter: int = 0
    gap: float = 0.0


def describe(table: Table, cov: Symmetric, rows: Floats, limits: Limits) -> LocalFit:
    """Keep the components, and fit the model that gives the scores of rows with holes."""
    # The covariance was taken about the means of the observed cells, so the model keeps them.
    return _fit_near(replace(table, center=False), cov, rows, cov.times(rows), limits)


def refit(
    table: Table, cov: Symmetric, rows: Floats, sizes: Sequence[int], objective: str, limits: Limits
) -> LocalFit:
    """Improve the components `rows`, which were found on `cov`."""
    if _width(rows) < cov.size:
        # Among many columns, some thinly seen ones covary by chance. Zeros in the holes favour
        # the well seen ones instead, and the model judges between the two sets.
        seen = held_if_cheap(zero_filled(table.tally, center=False), table.tally.n_rows)
        rows = np.vstack([rows, components(seen, sizes, objective)])
    pull, n_iter = cov.times(rows), 0
    for turn in range(1, _ROUNDS + 1):
        fit = _fit_near(table, cov, rows, pull, replace(limits, max_iter=limits.max_iter - n_iter))
        n_iter += fit.n_iter
        fit = _with_expected_covariance(table, fit)
        fit = replace(fit, rows=components(fit.cov, sizes, objective), n_iter=n_iter)
        report("Sparse PCA: refit %d, on %d columns", turn, len(fit.columns))
        # Another round should have the sweeps to finish.
        if len(fit.columns) == cov.size or n_iter > limits.max_iter / 2:
            break
        rows = np.zeros((len(sizes), cov.size))
        rows[:, fit.columns] = fit.rows
        pull = _covariances_with_scores(table, fit)
        wanted = [largest(np.abs(row), size) for row, size in zip(pull, sizes, strict=True)]
        if np.isin(np.concatenate(wanted), fit.columns).all():
            break
    return fit


def _fit_near(table: Table, cov: Symmetric, rows: Floats, pull: Floats, limits: Limits) -> LocalFit:
    """Model the components' columns, and others that `pull` says covary with their scores."""
    lengths = np.linalg.norm(pull, axis=1, keepdims=True)
    nearness = np.abs(pull / np.where(lengths > 0, lengths, 1.0)).max(axis=0)
    columns = largest(np.where(rows.any(axis=0), np.inf, nearness), _width(rows))
    part, rows, mean = cov.restrict(columns), rows[:, columns], np.zeros(len(columns))
    size = np.sqrt(np.maximum(part.diagonal, 1e-200))
    rank = len(rows) + _SPARE_FACTORS
    if not table.has_holes:
        model = factors_of(part, rows, min(rank, table.tally.n_rows // 2), size)
        return LocalFit(columns, rows, part, mean, size, model)
    counts = table.tally.counts[columns]
    size = np.sqrt(np.maximum(table.tally.squares[columns] / counts, 1e-200))
    sweeps = Refit(_standardized(table, columns, size), counts, table.center, None, limits.max_iter)
    state = sweeps.run(None, rank, limits.tol, limits.seed)
    return LocalFit(columns, rows, part, mean, size, state.model, sweeps.n_iter, state.gap)


def _width(rows: Floats) -> int:
    """Return how many columns to model for these components."""
    used = int(rows.any(axis=0).sum())
    return used + _SPARE_COLUMNS + min(used, 128)


def _standardized(table: Table, columns: Ints, size: Floats) -> Observed:
    part = table.tally.observed.apply(some_columns, columns)
    return held(part.apply(Block.standardized, 0 * size, size), len(columns))


def _with_expected_covariance(table: Table, fit: LocalFit) -> LocalFit:
    model, size = fit.model, fit.size
    if len(size) > SMALL:
        # With this many columns the model's own covariance has the same leading directions.
        cov = Factored(model.loadings.T * size, model.noise * size**2)
        return replace(fit, cov=cov, mean=model.weights[:, -1] * size)
    sums, moments = _standardized(table, fit.columns, size).sum(expected_moments, model)
    mean = sums / table.tally.n_rows * table.center
    centred = moments / table.tally.n_rows - np.outer(mean, mean)
    model = replace(model, weights=np.column_stack([model.loadings, mean]))
    return replace(fit, cov=Dense(centred * np.outer(size, size)), mean=mean * size, model=model)


def _covariances_with_scores(table: Table, fit: LocalFit) -> Floats:
    """Regress every column on each score, (k, d), shrinking columns of few cells to zero."""
    d = len(table.columns)
    model = placed(fit.model, fit.columns, np.zeros(d), fit.size)
    weights, offset = fit.rows * fit.size, fit.rows @ fit.mean
    cross, energy = table.tally.observed.sum(_score_sums, model, weights, offset)
    variances = np.einsum("ij,ij->i", fit.cov.times(fit.rows), fit.rows)
    pull: Floats = variances * cross / np.maximum(energy + 4 * variances, 1e-300)
    return pull.T


def _score_sums(
    block: Block, model: LowRankModel, weights: Floats, offset: Floats
) -> tuple[Floats, Floats]:
    scores = expected_scores(block, model, weights, offset)
    cross = block.transposed_times(block.values, scores)
    return cross, block.transposed_times(block.mask, scores**2)
