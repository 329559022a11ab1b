"""Hard singular value thresholding."""

from typing import Any

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import svds

from rankfill._base.options import rank_within
from rankfill._kernels import threads
from rankfill._numerics.solvers.factors import Factors
from rankfill._numerics.solvers.input import unit_cells
from rankfill._numerics.solvers.result import Completion, in_units
from rankfill._numerics.solvers.spectrum import transposed, upper_gram
from rankfill._table import SparseBlock


def hsvt(X: Any, rank: int) -> Completion:
    """Put zeros in the holes, divide by the share observed, and cut the result to a rank.

    This is right only if every cell had the same chance of being observed.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n, d)
        NaN is a hole, and so is an absent entry of a sparse matrix.
    rank : int
        The most singular values kept.

    Returns
    -------
    Completion
    """
    with threads(-1):
        cells, unit = unit_cells(X)
        factors = thresholded(cells, rank_within("rank", rank, (cells.n_rows, cells.n_columns)))
    result = Completion(left=factors.left, right=factors.right, converged=True, n_iter=1)
    return in_units(result, unit, squared_loss=False)


def thresholded(cells: SparseBlock, rank: int) -> Factors:
    """Return the best approximation of the rescaled cells with at most this rank."""
    n, d = cells.n_rows, cells.n_columns
    if n < d:
        flipped = thresholded(transposed(cells), rank)
        return Factors(flipped.right, flipped.left)
    if not cells.values.any():
        return Factors.zero(n, d)
    if d <= max(1000, 4 * rank):
        gram = upper_gram(cells)
        v = linalg.eigh(gram, lower=False, subset_by_index=(max(0, d - rank), d - 1))[1]
    else:
        start = np.random.default_rng(0).standard_normal(d)
        v = svds(cells.to_csr(cells.values), rank, v0=start)[2].T
    return Factors(cells.times(cells.values, v) * (n * d / cells.values.size), v).balanced()
