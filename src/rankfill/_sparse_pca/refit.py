"""The likelihood refit: model the columns in and near the components, then search again.

A pairwise covariance uses only the rows that a pair shares. A factor model also uses the rows
that hold one of the two, so the covariance expected under it is much less noisy. It tends to the
sample covariance as the holes grow few.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rankfill._base.progress import report
from rankfill._base.types import Floats, Ints
from rankfill._components import scatter_times
from rankfill._factor.fit.settings import Settings
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._numerics.covariance.estimates import cached, dense_if_cheap, zero_filled
from rankfill._numerics.covariance.operators import SMALL, Dense, Factored, Symmetric
from rankfill._numerics.covariance.sums import some_columns
from rankfill._numerics.eigen import orthonormal, ritz_pairs, subspace_iteration
from rankfill._sparse_pca.orthogonal import components
from rankfill._sparse_pca.search import largest
from rankfill._sparse_pca.table import Table
from rankfill._stages.factors import learn_factors
from rankfill._table import Block
from rankfill._validation.columns import Standardized

# Beyond the components, the model has factors for what else their columns share, and columns that
# help to fill them or may join them. More of either would cost time.
_SPARE_FACTORS, _SPARE_COLUMNS = 8, 30
# Each round is a factor fit, and is needed only while the components reach for other columns.
_ROUNDS = 3
# Complete rows do not show how holes behave, so no column is taken to follow from the others.
_LEAST_NOISE = 1e-4


@dataclass(frozen=True)
class LocalFit:
    """Components, and a model of the columns in and near them."""

    columns: Ints
    """(w,) those columns."""
    rows: Floats
    """(k, w) the components."""
    cov: Symmetric
    """(w, w) the covariance that they were found on."""
    size: Floats
    """(w,) the model is of the columns divided by this."""
    cells: Standardized
    model: FactorModel
    n_iter: int = 0
    converged: bool = True


def describe(table: Table, cov: Symmetric, rows: Floats, settings: Settings) -> LocalFit:
    """Keep the components, and fit the model that gives the scores of rows with holes."""
    # The covariance was taken about the means of the observed cells, so the model keeps them.
    return _fit_near(table, cov, rows, cov.times(rows), replace(settings, center=False))


def refit(
    table: Table,
    cov: Symmetric,
    rows: Floats,
    sizes: Sequence[int],
    objective: str,
    settings: Settings,
) -> LocalFit:
    """Improve the components `rows`, which were improved on `cov`."""
    if _width(rows) < cov.size:
        # Among many columns, some thinly seen ones covary by chance. Zeros in the holes favour
        # the well seen ones instead, and the model decides between the two sets.
        seen = dense_if_cheap(zero_filled(table.tally, center=False), table.tally.n_rows)
        rows = np.vstack([rows, components(seen, sizes, objective, table.sources())])
    cross, n_iter = cov.times(rows), 0
    for turn in range(1, _ROUNDS + 1):
        left = replace(settings, max_iter=settings.max_iter - n_iter)
        fit = _fit_near(table, cov, rows, cross, left)
        n_iter, expected = n_iter + fit.n_iter, _expected_covariance(fit)
        improved = components(expected, sizes, objective, table.sources(fit.columns))
        fit = replace(fit, cov=expected, rows=improved, n_iter=n_iter)
        report("Sparse PCA: refit %d, on %d columns", turn, len(fit.columns))
        # Another round should have the sweeps to finish.
        if len(fit.columns) == cov.size or n_iter > settings.max_iter / 2:
            break
        rows = np.zeros((len(sizes), cov.size))
        rows[:, fit.columns] = fit.rows
        cross = _covariances_with_scores(table, fit)
        wanted = [largest(np.abs(row), size) for row, size in zip(cross, sizes, strict=True)]
        if np.isin(np.concatenate(wanted), fit.columns).all():
            break
    return fit


def _fit_near(
    table: Table, cov: Symmetric, rows: Floats, cross: Floats, settings: Settings
) -> LocalFit:
    """Model the components' columns, and those whose (k, d) `cross` covariances are largest."""
    lengths = np.linalg.norm(cross, axis=1, keepdims=True)
    nearness = np.abs(cross / np.where(lengths > 0, lengths, 1.0)).max(axis=0)
    columns = largest(np.where(rows.any(axis=0), np.inf, nearness), _width(rows))
    if (sources := table.sources()) is not None:
        columns = np.flatnonzero(np.isin(sources, sources[columns]))
    part, rows, tally = cov.restrict(columns), rows[:, columns], table.tally
    squares = (tally.squares / tally.counts)[columns] if table.has_holes else part.diagonal
    size = np.sqrt(np.maximum(squares, 1e-200))
    cells, rank = table.part(columns, size), len(rows) + _SPARE_FACTORS
    if not table.has_holes:
        model = _leading_factors(part, rows, min(rank, tally.n_rows // 2), size)
        return LocalFit(columns, rows, part, size, cells, model)
    cells = replace(cells, table=cached(cells.table))
    fit = learn_factors(cells, replace(settings, max_rank=rank))
    return LocalFit(columns, rows, part, size, cells, fit.factors, fit.n_iter, fit.converged)


def _width(rows: Floats) -> int:
    """Return how many columns to model for these components."""
    used = int(rows.any(axis=0).sum())
    return used + _SPARE_COLUMNS + min(used, 128)


def _leading_factors(cov: Symmetric, rows: Floats, rank: int, size: Floats) -> FactorModel:
    """Model complete columns by their leading correlations, which takes no pass over a table."""

    def correlations(vectors: Floats) -> Floats:
        return (cov.times(vectors.T / size) / size).T

    rank = max(1, min(rank, cov.size - 1))
    start = np.random.default_rng(0).standard_normal((min(rank + 2, cov.size), cov.size))
    start[: len(rows)] = rows[: len(start)]
    basis = orthonormal(subspace_iteration(correlations, start.T, 2))
    values, rotation = (part[..., :rank] for part in ritz_pairs(basis, correlations(basis)))
    rest = max(_LEAST_NOISE, (cov.size - values.sum()) / max(cov.size - rank, 1))
    loadings = basis @ rotation * np.sqrt(np.maximum(values - rest, 0))
    noise = np.maximum(1 - np.square(loadings).sum(axis=1), max(_LEAST_NOISE, rest / 10))
    return FactorModel.standard(np.column_stack([loadings, np.zeros(cov.size)]), noise)


def _expected_covariance(fit: LocalFit) -> Symmetric:
    model, size, table = fit.model, fit.size, fit.cells.table
    if len(size) > SMALL:
        # With this many columns the model's own covariance has the same leading directions.
        return Factored(model.loadings.T * size, model.noise * size**2)
    return Dense(
        size[:, None] * table.sum(scatter_times, model, np.diag(size), True) / table.n_rows
    )


def _covariances_with_scores(table: Table, fit: LocalFit) -> Floats:
    """Regress every column on each score, (k, d), shrinking columns of few cells to zero."""
    slopes = (fit.rows * fit.size).T
    cross, energy = table.tally.observed.sum(_score_sums, fit.columns, fit.size, fit.model, slopes)
    variances = fit.cov.variances(fit.rows)
    return (variances * cross / np.maximum(energy + 4 * variances, 1e-300)).T


def _score_sums(
    block: Block, columns: Ints, size: Floats, model: FactorModel, slopes: Floats
) -> tuple[Floats, Floats]:
    scores = infer(some_columns(block, columns).standardized(0 * size, size), model)
    values = scores.centred_times(slopes)
    cross = block.transposed_times(block.values, block.weighted(values))
    return cross, block.transposed_times(block.mask, block.weighted(values**2))
