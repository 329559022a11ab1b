"""Sparse leading eigenvectors of a covariance matrix, with proofs of optimality."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from rankfill._base.options import number, whole_number
from rankfill._base.scaling import binary_unit
from rankfill._base.types import Floats
from rankfill._kernels import threads
from rankfill._numerics.covariance.operators import Dense, Symmetric, Wrapped
from rankfill._numerics.eigen import fix_signs
from rankfill._sparse_pca.bounds import upper_bounds
from rankfill._sparse_pca.exact import BranchAndBound
from rankfill._sparse_pca.penalised import search_penalised
from rankfill._sparse_pca.search import search
from rankfill._table.numbers import dense_numbers

__all__ = ["SparseComponent", "sparse_component"]

# A gap below this share counts as closed. It is well above the rounding of an eigenvalue.
_RELATIVE_TOLERANCE = 1e-9
# The matrix of so many columns takes 800 MB.
_EXACT_LIMIT = 10_000


@dataclass(frozen=True, eq=False)
class SparseComponent:
    """The result of `sparse_component`.

    Attributes
    ----------
    loadings : ndarray of shape (d,)
        A unit vector, whose largest entry is positive.
    variance : float
        `loadings @ cov @ loadings`.
    upper_bound : float
        No unit vector with at most `n_nonzero` non-zeros has more variance. Under a penalty, no
        vector's objective exceeds this one's by more than `upper_bound - variance`.
    optimal : bool
        Whether the bound meets the variance, to 1e-9 of the matrix's largest entry or of the
        variance, whichever is larger.
    """

    loadings: Floats
    variance: float
    upper_bound: float
    optimal: bool

    @property
    def gap(self) -> float:
        """`upper_bound - variance`, as a share of the variance."""
        if self.upper_bound == self.variance:
            return 0.0
        return (self.upper_bound - self.variance) / abs(self.variance) if self.variance else np.inf


def sparse_component(
    cov: Any,
    n_nonzero: int | None = None,
    *,
    penalty: float | None = None,
    exact: bool = False,
    time_limit: float | None = None,
) -> SparseComponent:
    """Maximise θᵀ·cov·θ over unit vectors θ with few non-zeros.

    Parameters
    ----------
    cov : array, sparse matrix or scipy LinearOperator of shape (d, d)
        A symmetric matrix. It may be indefinite.
    n_nonzero : int, optional
        The most non-zeros allowed. Give this or `penalty`.
    penalty : float, optional
        λ in the objective θᵀ·cov·θ − λ‖θ‖₀.
    exact : bool
        Follow the quick search with branch and bound, which holds `cov` as an array. Its time
        can grow exponentially with the number of non-zeros.
    time_limit : float, optional
        Seconds for the branch and bound. When they are up, it returns the bound proved so far.

    Returns
    -------
    SparseComponent
    """
    if (n_nonzero is None) == (penalty is None):
        raise ValueError("Give exactly one of n_nonzero and penalty.")
    if time_limit is not None:
        time_limit = number("time_limit", time_limit)
        if not exact:
            raise ValueError("time_limit applies to the exact solver. Pass exact=True too.")
    matrix, unit = _as_symmetric(cov, exact)
    price = 0.0 if penalty is None else number("penalty", penalty) / unit
    size = matrix.size if n_nonzero is None else whole_number("n_nonzero", n_nonzero)
    if size > matrix.size:
        raise ValueError(f"n_nonzero={size} is more than the {matrix.size} columns. Give fewer.")

    with threads(1):
        best = search_penalised(matrix, price) if price else search(matrix, size)
        limits = upper_bounds(matrix, size)
        bounds = {s: float(limits[s - 1]) for s in range(1 if price else size, size + 1)}
        scale = max(abs(best.value), np.abs(matrix.diagonal).max(), isinstance(matrix, Dense))
        tree = BranchAndBound(matrix, best, bounds, price, _RELATIVE_TOLERANCE * scale)
        if exact:
            tree.run(time_limit)
    gap = max(tree.gap(), 0.0)
    return SparseComponent(
        loadings=fix_signs(tree.best.vector[None])[0],
        variance=tree.best.value * unit,
        upper_bound=(tree.best.value + gap) * unit,
        optimal=bool(gap <= tree.tolerance),
    )


def _as_symmetric(cov: Any, exact: bool) -> tuple[Symmetric, float]:
    """Return the matrix in a unit that keeps its squares in range, and that unit."""
    lazy = isinstance(cov, LinearOperator) or sparse.issparse(cov)
    matrix = cov if lazy else dense_numbers(cov, "cov")
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
        raise ValueError(
            f"cov has shape {matrix.shape}, but it must be a square covariance matrix. For a "
            "table of samples use SparsePCA, or pass pairwise_covariance(X)."
        )
    if lazy:
        operator = matrix if isinstance(matrix, Symmetric) else _checked(Wrapped(matrix))
        if not exact:
            return operator, 1.0
        if operator.size > _EXACT_LIMIT:
            raise ValueError(
                f"exact=True holds the whole matrix, and {operator.size:,} columns are too many. "
                f"Keep at most {_EXACT_LIMIT:,} columns, or use the quick search."
            )
        matrix = operator.array()
    matrix = np.asarray(matrix, dtype=np.float64)
    _refuse_unless_symmetric(matrix)
    unit = float(binary_unit(np.abs(matrix).max()))
    half = matrix / unit / 2
    return Dense(np.ascontiguousarray(half + half.T)), unit


def _checked(operator: Symmetric) -> Symmetric:
    probes = np.random.default_rng(0).standard_normal((3, operator.size))
    _refuse_unless_symmetric(operator.times(probes) @ probes.T)
    return operator


def _refuse_unless_symmetric(matrix: Floats) -> None:
    if not np.isfinite(matrix).all():
        raise ValueError(
            "cov holds NaN or infinity. For a table with missing values, pass "
            "pairwise_covariance(X)."
        )
    if np.abs(matrix - matrix.T).max() > 1e-5 * np.abs(matrix).max():
        raise ValueError("cov is not symmetric. Pass a covariance matrix, or (cov + cov.T) / 2.")
