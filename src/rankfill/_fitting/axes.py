"""Principal axes of a table with holes, from products with its covariance."""

from dataclasses import dataclass

import numpy as np

from rankfill._fitting.eigen import top_eigenpairs
from rankfill._fitting.fit import Fit
from rankfill._kernels import packed
from rankfill._model import FactorModel, Posterior
from rankfill._observed import Block
from rankfill._types import Floats

# Regression looks at every axis of a table with at most this many rows or columns.
_ALL_AXES = 512
_SOME_AXES = 128
_SCRATCH_NUMBERS = 2**21


@dataclass(frozen=True, eq=False)
class Axes:
    """Orthonormal directions among the modelled columns, times `Fit.stretch`."""

    vectors: Floats
    """(d, m)"""
    squares: Floats
    """(m,) the sum over rows of the squared scores, falling."""


def principal_axes(fit: Fit, count: int) -> Axes:
    """Return up to `count` axes: the solution's own, or those of the expected covariance."""
    if fit.learned.solution is not None:
        return solution_axes(fit)
    d = fit.table.n_columns
    return _axes(fit, count, d if d <= 4 * count + 32 else count + 8, with_holes=True)


def regression_axes(fit: Fit, count: int | None) -> Axes:
    """Return the filled table's first `count` axes, or as many as are worth trying."""
    n, d, wanted = fit.table.n_rows, fit.table.n_columns, count or fit.model.factors.rank
    if d <= _ALL_AXES:
        width = d
    elif n <= _ALL_AXES:
        width = n
    else:
        width = count + 8 if count else max(_SOME_AXES, 2 * wanted)
    axes = _axes(fit, wanted, width, with_holes=False, keep=count or width)
    real = axes.squares > 1e-14 * axes.squares.max(initial=0)
    return Axes(axes.vectors[:, real], axes.squares[real])


def solution_axes(fit: Fit) -> Axes:
    """Return the right singular vectors of a paper method's solution."""
    loadings = fit.model.factors.loadings
    lengths = np.linalg.norm(loadings, axis=0)
    real = lengths > 0
    return Axes(loadings[:, real] / lengths[real], fit.table.n_rows * lengths[real] ** 2)


def total_squares(fit: Fit) -> float:
    """Return the expected sum of squares of the whole analysed table."""
    return float(fit.table.sum(_expected_squares, fit.model.factors) @ fit.stretch[0] ** 2)


def as_components(fit: Fit, axes: Axes, count: int) -> Floats:
    """Return (count, d) rows with scikit-learn's signs; those beyond the table's rank are zero."""
    rows = np.zeros((count, fit.divisors.size))
    vectors = axes.vectors[:, :count]
    rows[: vectors.shape[1]] = fit.model.units.widen(vectors.T)
    peaks = np.take_along_axis(rows, np.abs(rows).argmax(axis=1)[:, None], axis=1)
    return rows * np.where(peaks < 0, -1.0, 1.0) + 0.0


def _axes(fit: Fit, wanted: int, width: int, *, with_holes: bool, keep: int = 0) -> Axes:
    model, stretch = fit.model.factors, fit.stretch[0][:, None]
    d = fit.table.n_columns
    if d == 0:
        return Axes(np.zeros((0, 0)), np.zeros(0))

    def operator(vectors: Floats) -> Floats:
        return stretch * fit.table.sum(_scatter_times, model, stretch * vectors, with_holes)

    if width >= d:
        start = np.eye(d)
    else:
        start = np.random.default_rng(fit.settings.seed).standard_normal((d, width))
        known = min(width, model.rank)
        start[:, :known] = 1e-3 * start[:, :known] + (stretch * model.loadings)[:, :known]
        # One product puts the start inside the rows' span, which is all of it on a wide table.
        start = operator(np.linalg.qr(start).Q)
    # With holes, the model itself is known only to about `tol`.
    tol = fit.settings.tol if fit.has_holes else 1e-10
    squares, vectors = top_eigenpairs(operator, start, min(wanted, d), tol)
    return Axes(vectors[:, : keep or wanted], squares[: keep or wanted])


def _scatter_times(block: Block, model: FactorModel, right: Floats, with_holes: bool) -> Floats:
    """Multiply Σ (row − mean)(row − mean)ᵀ by (d, m), with or without the holes' own variance."""
    posterior = model.infer(block)
    product = posterior.centred_transposed_times(posterior.centred_times(right))
    holes = block.n_rows - block.column_counts
    if with_holes and holes.any():
        product += (holes * model.noise)[:, None] * right + _score_doubt_times(posterior, right)
    return product


def _score_doubt_times(posterior: Posterior, right: Floats) -> Floats:
    """Multiply Σ_i H_i W S_i Wᵀ H_i by (d, m), where H_i keeps row i's holes."""
    loadings, patterns = posterior.model.loadings, posterior.block.patterns[0]
    d, k = loadings.shape
    counts, places = posterior.pattern_counts, np.arange(patterns.n_rows)
    step = max(1, _SCRATCH_NUMBERS // (k * max(d, patterns.n_rows)))
    product = np.empty_like(right)
    for first in range(0, right.shape[1], step):
        part = right[:, first : first + step]
        m = part.shape[1]
        pairs = (part[:, :, None] * loadings[:, None, :]).reshape(d, m * k)
        levers = (pairs.sum(axis=0) - patterns.times(patterns.mask, pairs)) * counts[:, None]
        spread = packed.packed_times(posterior.covariances, places.repeat(m), levers.reshape(-1, k))
        spread = spread.reshape(-1, m * k)
        by_column = spread.sum(axis=0) - patterns.transposed_times(patterns.mask, spread)
        product[:, first : first + m] = np.einsum(
            "jmk,jk->jm", by_column.reshape(d, m, k), loadings
        )
    return product


def _expected_squares(block: Block, model: FactorModel) -> Floats:
    """Return (d,) Σ E[(x − mean)²]: the cell itself where it is observed, else the model's."""
    posterior, patterns, k = model.infer(block), block.patterns[0], model.rank
    width = k * (k + 1) // 2
    moments = posterior.covariances[:, :width] * posterior.pattern_counts[:, None]
    packed.add_outer(moments, posterior.places, np.ascontiguousarray(posterior.scores[:, :k]))
    at_holes = moments.sum(axis=0) - patterns.transposed_times(patterns.mask, moments)
    outer = np.zeros_like(at_holes)
    packed.add_outer(outer, np.arange(len(outer)), np.ascontiguousarray(model.loadings))
    holes = block.n_rows - block.column_counts
    unseen = np.where(holes > 0, (at_holes * outer) @ packed.repeats(k) + holes * model.noise, 0)
    centred = block.standardized(model.weights[:, -1], np.ones(block.n_columns))
    return block.column_sums(centred.values**2) + unseen
