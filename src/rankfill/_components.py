"""Principal axes of a table with holes, from products with its covariance."""

from dataclasses import dataclass

import numpy as np

from rankfill._base.types import Floats
from rankfill._base.warn import warn
from rankfill._distribution.filled_rows import FillBounds, FilledRows
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._numerics.eigen import fix_signs, top_eigenpairs
from rankfill._stages.factors import expected_squares
from rankfill._table import Block
from rankfill._table.columns import summarize_block
from rankfill._validation.fit import Fit

# All axes of a table with so few rows or columns are cheap, and regression looks at them all. It
# does so up to the second number too, where it would otherwise ask for half of them.
_ALL_AXES, _MOST_WHOLE = 512, 2048
# An axis with under this share of the variance that noise in the fills would give it is dropped.
_FILL_ERRORS = 0.05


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


def regression_axes(fit: Fit, count: int | None, width: int) -> Axes:
    """Return the filled table's first `count` axes; else about `width`, or all if few."""
    n, d, wanted = fit.table.n_rows, fit.table.n_columns, count or fit.model.factors.rank
    few = _ALL_AXES if count else max(_ALL_AXES, min(2 * width, _MOST_WHOLE))
    if min(n, d) <= few:
        width = d if d <= few else n
    elif count:
        width = count + 8
    axes = _axes(fit, wanted, width, with_holes=False, keep=count or width)
    # Along an exact relation only the fills' errors vary, far less than the noise of any cell.
    # A slope that is fitted to them explodes on a row that is rounded.
    uneven = np.minimum(fit.counts, n - fit.counts) * fit.model.factors.noise * fit.stretch[0] ** 2
    least = np.maximum(_FILL_ERRORS * uneven @ axes.vectors**2, 1e-14 * axes.squares.max(initial=0))
    real = axes.squares > least
    return Axes(axes.vectors[:, real], axes.squares[real])


def axes_by_fold(fit: Fit, axes: Axes) -> list[Floats]:
    """Return (d, m) what takes standardised rows to scores: without each fold, and last with all.

    A fold scales the columns by its own rows. A far value that is held out would otherwise widen
    its column's scale, and so damp its own error, which no new row can do.
    """
    stretch, center = fit.stretch[0][:, None], fit.settings.center
    of_all = stretch * axes.vectors
    if fit.models.are_one or not (fit.settings.scale and of_all.size):
        return [of_all] * (fit.folds.count + 1)
    sizes = (fit.columns.summary.size(center) / fit.model.units.scale)[fit.model.units.modelled]

    def without(fold: int) -> Floats:
        seen = fit.folds.training(fit.table, fold).sum(summarize_block)
        is_known = fit.model.are_numbers & seen.varies(center) & ~seen.thin
        ratios = np.where(is_known, sizes / seen.size(center), 1)[:, None]
        # These span the rescaled rows, as the axes do the rows.
        vectors: Floats = stretch * ratios * np.linalg.qr(ratios * axes.vectors).Q
        return vectors

    return [*map(without, range(fit.folds.count)), of_all]


def solution_axes(fit: Fit) -> Axes:
    """Return the right singular vectors of a paper method's solution."""
    loadings = fit.model.factors.loadings
    lengths = np.linalg.norm(loadings, axis=0)
    real = lengths > 0
    return Axes(loadings[:, real] / lengths[real], fit.table.n_rows * lengths[real] ** 2)


def total_squares(fit: Fit) -> float:
    """Return the expected sum of squares of the whole analysed table."""
    return float(fit.table.sum(expected_squares, fit.model.factors) @ fit.stretch[0] ** 2)


def variances_of(deviations: Floats) -> Floats:
    """Square standard deviations, and warn if that is beyond a float's range."""
    with np.errstate(over="ignore"):
        variances = deviations**2
    if np.isinf(variances).any():
        warn(
            "explained_variance_ is too large for a float, and is infinite. The components, scores "
            "and shares are right. Use smaller units, or scale=True."
        )
    return variances


def as_components(fit: Fit, axes: Axes, count: int) -> Floats:
    """Return (count, d) rows with scikit-learn's signs; those beyond the table's rank are zero."""
    rows = np.zeros((count, fit.divisors.size))
    vectors = axes.vectors[:, :count]
    rows[: vectors.shape[1]] = fit.model.units.widen(vectors.T)
    return fix_signs(fit.model.coding.expanded_axes(rows))


def _axes(fit: Fit, wanted: int, width: int, *, with_holes: bool, keep: int = 0) -> Axes:
    model, stretch = fit.model.factors, fit.stretch[0][:, None]
    d = fit.table.n_columns
    if d == 0:
        return Axes(np.zeros((0, 0)), np.zeros(0))

    def operator(vectors: Floats) -> Floats:
        args = model, stretch * vectors, with_holes, fit.model.linear_bounds
        return stretch * fit.table.sum(scatter_times, *args)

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
    return Axes(vectors[:, : keep or wanted], np.maximum(squares[: keep or wanted], 0.0))


def scatter_times(
    block: Block,
    model: FactorModel,
    right: Floats,
    with_holes: bool,
    bounds: FillBounds | None = None,
) -> Floats:
    """Multiply Σ w(row − mean)(row − mean)ᵀ by (d, m), with or without the holes' own variance."""
    posterior = infer(block, model)
    rows = FilledRows(posterior, bounds)
    product = rows.transposed_times(block.weighted(rows.times(right)))
    if with_holes and (posterior.block.column_counts < block.n_rows).any():
        product += posterior.hole_scatter_times(right)
    return product
