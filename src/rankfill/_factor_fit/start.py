"""The refit's start: the convex program, solved loosely on a sample of the rows."""

import numpy as np

from rankfill._factor_fit.sampling import row_sample
from rankfill._model import FactorModel
from rankfill._observed import Observed
from rankfill._solvers.box import BoxProblem
from rankfill._solvers.factors import Factors
from rankfill._solvers.sdp_factored import FactoredRoute
from rankfill._types import Floats

_DELTA = 0.03
_OUTER_STEPS, _INNER_STEPS = 8, 15
_UNKNOWNS_PER_CELL = 0.7
_SAMPLE_CELLS = 100_000
_CELLS_PER_COLUMN = 64


def convex_start(
    table: Observed, counts: Floats, rank: int, center: bool, seed: int
) -> FactorModel:
    """Return a model of at most this rank for a standardised table with these column `counts`."""
    cells = row_sample(table, counts, max(_SAMPLE_CELLS, _CELLS_PER_COLUMN * counts.size), seed)
    # With as many unknowns as cells the start would fit the noise, and the refit would believe it.
    per_component = (cells.n_rows + counts.size) / cells.values.size
    rank = max(1, min(rank, int(_UNKNOWNS_PER_CELL / per_component)))
    largest = np.abs(cells.values).max()
    problem = BoxProblem(cells, np.full(counts.size, min(_DELTA, 0.1 * largest)), tol=1e-2)
    route = FactoredRoute(problem, None, min(rank + center, cells.n_rows, cells.n_columns))
    for _ in range(_OUTER_STEPS):
        route.step(max_steps=_INNER_STEPS)
        if route.norm is not None:
            break
    weights, scores = centred_weights(route.state().factors, rank, center)
    residual = cells.values - cells.sampled_product(scores, weights)
    noise = np.mean(residual**2) / max(1 - rank * per_component, 0.1)
    return FactorModel.standard(weights, np.full(counts.size, max(noise, 1e-6)))


def centred_weights(factors: Factors, rank: int, center: bool) -> tuple[Floats, Floats]:
    """Return weights (d, k + 1) and white scores (n, k + 1) of Z, cut to at most this rank.

    The means of the observed cells are biased under uneven holes, and Z holds the correction. So
    its column means move into the model's mean before the cut, which would otherwise lose them.
    """
    n = len(factors.left)
    middle = factors.left.mean(axis=0) * center
    cut = Factors(factors.left - middle, factors.right).balanced(1e-9).take(slice(rank))
    if cut.rank == 0:
        blank = np.zeros(len(factors.right))
        return np.column_stack([blank, factors.right @ middle]), np.tile([0.0, 1.0], (n, 1))
    stretch = np.sqrt(cut.singular / n)
    weights = np.column_stack([cut.right * stretch, factors.right @ middle])
    return weights, np.column_stack([cut.left / stretch, np.ones(n)])
