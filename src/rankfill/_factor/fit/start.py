"""The refit's start: the convex program, solved loosely on a sample of the table."""

from dataclasses import replace

import numpy as np

from rankfill._base.types import Floats
from rankfill._factor.model import FactorModel
from rankfill._kernels import packed
from rankfill._numerics.solvers.box import BoxProblem
from rankfill._numerics.solvers.factors import Factors
from rankfill._numerics.solvers.sdp_factored import FactoredRoute
from rankfill._table import Block, Observed
from rankfill._table.sampling import QUICK, are_sampled, row_budget, row_sample

# The noise is not yet known. A narrow box shrinks Z little, and the rank keeps the noise out.
_DELTA = 0.03
# The start needs only the subspace, which shows long before the program is solved.
_OUTER_STEPS, _INNER_STEPS = 8, 15
# With as many unknowns as cells the start would fit the noise, and the refit would believe it.
_UNKNOWNS_PER_CELL = 0.7
# Whatever the budget, a column or row needs several cells for each of its up to 16 unknowns.
_CELLS_PER_COLUMN, _CELLS_PER_ROW = 64, 256


def convex_start(
    table: Observed, counts: Floats, rank: int, center: bool, seed: int, *, rough: bool = False
) -> FactorModel:
    """Return a model of at most this rank for a standardised table with these column `counts`.

    A `rough` start is for a model that only predicts observed cells.
    """
    per_row = counts.sum() / table.n_rows
    n_cells = max(per_row * row_budget(per_row, QUICK), _CELLS_PER_COLUMN * counts.size)
    rows = row_sample(table, counts, n_cells, seed)
    if rows.bounds is not None:
        # A limit is near enough to its cell's value for a start. The middle of a soft bound is not.
        rows = replace(rows.keep(rows.bounds[1] == 0), bounds=None)
    # A wide table's scores show in a sample of its columns, as a tall one's loadings do in rows.
    share = _CELLS_PER_ROW * rows.n_rows / max(rows.values.size, 1)
    chosen = are_sampled(np.arange(counts.size), share, seed)
    cells = rows.take_columns(chosen)
    if not cells.values.any():
        return FactorModel.standard(np.zeros((counts.size, 2)), np.ones(counts.size))
    per_component = (cells.n_rows + cells.n_columns) / cells.values.size
    rank = max(1, min(rank, int(_UNKNOWNS_PER_CELL / per_component)))
    delta = np.full(cells.n_columns, min(_DELTA, 0.1 * np.abs(cells.values).max()))
    most = min(rank + center, cells.n_rows, cells.n_columns)
    route = FactoredRoute(BoxProblem(cells, delta, tol=1e-2), None, most)
    weights, scores = centred_weights(_solved(route, rough), rank, center)
    residual = cells.values - cells.sampled_product(scores, weights)
    noise = max(np.mean(residual**2) / max(1 - rank * per_component, 0.1), 1e-6)
    if not chosen.all():
        weights = _regressed(rows, scores * np.append(np.ones(scores.shape[1] - 1), center), noise)
    return FactorModel.standard(weights, np.full(counts.size, noise))


def _solved(route: FactoredRoute, rough: bool) -> Factors:
    """Take the steps, or if `rough` only those that bring the observed cells closer.

    The later steps align blocks of columns that few rows link, which only missing cells show.
    """
    kept, least = route.factors, np.inf
    for _ in range(_OUTER_STEPS):
        route.step(max_steps=_INNER_STEPS)
        squares = float(route.residual @ route.residual)
        if rough and squares >= least:
            break
        kept, least = route.state().factors, squares
        if route.norm is not None:
            break
    return kept


def _regressed(cells: Block, scores: Floats, noise: float) -> Floats:
    """Return each column's ridge regression on the scores, whose slopes share a variance of 1."""
    d, size = cells.n_columns, scores.shape[1]
    grams = cells.transposed_times(cells.mask, packed.outer_products(scores))
    packed.invert_in_place(grams, size, packed.pack(noise * size * np.eye(size)), np.ones((d, 2)))
    return packed.packed_times(grams, np.arange(d), cells.transposed_times(cells.values, scores))


def centred_weights(
    factors: Factors, rank: int, center: bool, row_weights: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return weights (d, k + 1) and white scores (n, k + 1) of Z, cut to at most this rank.

    The means of the observed cells are biased under uneven holes, and Z holds the correction. So
    its column means move into the model's mean before the cut, which would otherwise lose them.
    With `row_weights`, each row of Z and of the scores is multiplied by the root of its weight.
    """
    roots = np.ones(len(factors.left)) if row_weights is None else np.sqrt(row_weights)
    n = roots @ roots
    middle = (factors.left * roots[:, None]).sum(axis=0) / n * center
    left = factors.left - np.outer(roots, middle)
    cut = Factors(left, factors.right).balanced(1e-9).take(slice(rank))
    if cut.rank == 0:
        blank = np.zeros(len(factors.right))
        return np.column_stack([blank, factors.right @ middle]), np.outer(roots, [0.0, 1.0])
    stretch = np.sqrt(cut.singular / n)
    weights = np.column_stack([cut.right * stretch, factors.right @ middle])
    return weights, np.column_stack([cut.left / stretch, roots])
