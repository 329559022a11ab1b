"""The top of a sparse matrix's spectrum: its leading singular vectors, and bounds on its norm."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import svds

from rankfill._base.types import Floats
from rankfill._numerics.covariance.sums import gram_rows, gram_times
from rankfill._numerics.eigen import orthonormal, ritz_pairs, subspace_iteration
from rankfill._numerics.solvers.factors import Factors
from rankfill._table import SparseBlock

# Its Gram matrix takes 128 MB, and the time to factorise one grows with the cube of the side.
_LARGEST_GRAM = 4000


@dataclass(frozen=True, eq=False)
class Triplets:
    """Top singular triplets of a matrix outside a solution's span. No figure is too high."""

    u: Floats
    singular: Floats
    v: Floats
    norm: float
    """An estimate of the whole matrix's spectral norm."""

    def above(self, level: float, most: int, active: SparseBlock) -> Factors:
        """Return up to `most` components, which would take the singular values down to `level`.

        The matrix is a residual that responds only on the cells of `active`.
        """
        wanted = np.flatnonzero(self.singular > level)[:most]
        u, v = self.u[:, wanted], self.v[:, wanted]
        response = np.einsum("ik,ik->k", u**2, active.times(active.mask, v**2))
        return Factors.from_svd(u, (self.singular[wanted] - level) / np.maximum(response, 1e-12), v)


class SubspaceTracker:
    """Follows the top singular vectors of a changing matrix, outside the span of a solution."""

    def __init__(self, n_columns: int, seed: int = 0) -> None:
        self.rng = np.random.default_rng(seed)
        self.probes = np.zeros((n_columns, 0))
        self.n_steps = 2

    def update(self, matrix: SparseBlock, solution: Factors) -> Triplets:
        """Take a few steps of subspace iteration outside the balanced `solution`."""
        root = np.sqrt(solution.singular)
        u, v = solution.left / root, solution.right / root
        room = min(matrix.n_rows, matrix.n_columns) - solution.rank
        width = min(max(8, solution.rank // 8 * 4), room)
        fresh = self.rng.standard_normal((matrix.n_columns, max(0, width - self.probes.shape[1])))
        probes = np.hstack([self.probes[:, :width], fresh])

        def projected_gram(vectors: Floats) -> Floats:
            images = _outside(matrix.times(matrix.values, _outside(vectors, v)), u)
            return _outside(matrix.transposed_times(matrix.values, images), v)

        probes = subspace_iteration(projected_gram, probes, self.n_steps + bool(fresh.size))
        # Orthogonalising after V keeps the probes outside it even where the matrix has low rank.
        basis = orthonormal(np.hstack([v, probes]))
        images = matrix.times(matrix.values, basis)
        norm = np.sqrt(np.linalg.eigvalsh(images.T @ images).max(initial=0))
        outer = _outside(images[:, solution.rank :], u)
        squares, turn = ritz_pairs(outer, outer)
        singular = np.sqrt(np.maximum(squares, 1e-300))
        self.probes = basis[:, solution.rank :] @ turn
        return Triplets(outer @ turn / singular, singular, self.probes, float(norm))

    def refine(self) -> None:
        """Take more steps from now on, since an estimate proved too low."""
        self.n_steps = min(2 * self.n_steps, 16)


def thresholded(cells: SparseBlock, rank: int) -> Factors:
    """Return the zero-filled cells over the share observed, cut to at most this rank: HSVT."""
    n, d = cells.n_rows, cells.n_columns
    if n < d:
        flipped = thresholded(_transposed(cells), rank)
        return Factors(flipped.right, flipped.left)
    if not cells.values.any():
        return Factors.zero(n, d)
    if d <= max(1000, 4 * rank):
        v = linalg.eigh(_gram(cells), lower=False, subset_by_index=(max(0, d - rank), d - 1))[1]
    else:
        start = np.random.default_rng(0).standard_normal(d)
        v = svds(cells.to_csr(cells.values), rank, v0=start)[2].T
    return Factors(cells.times(cells.values, v) * (n * d / cells.values.size), v).balanced()


def norm_bound(matrix: SparseBlock, rank: int, tol: float, estimate: float = 0.0) -> float:
    """Return a bound on ‖matrix‖₂ from above. About `rank` singular values cluster at the top.

    An `estimate` from below is proved, with a small margin, sooner than the norm is computed.
    """
    if not matrix.values.any():
        return 0.0
    if matrix.n_rows < matrix.n_columns:
        matrix = _transposed(matrix)
    d = matrix.n_columns
    if d > _LARGEST_GRAM:
        return _iterated_norm_bound(matrix, rank, tol)
    gram = _gram(matrix)
    if estimate > 0:
        bound = estimate * (1 + 0.01 * tol)
        room = -gram.T
        room[np.diag_indices(d)] += bound**2
        # The Cholesky factor exists only if no eigenvalue of the Gram matrix reaches bound².
        if linalg.lapack.dpotrf(room, lower=True, overwrite_a=True, clean=False)[1] == 0:
            return bound
    top = linalg.eigvalsh(gram.T, overwrite_a=True, check_finite=False, driver="ev")[-1]
    return float(np.sqrt(top))


def _iterated_norm_bound(matrix: SparseBlock, rank: int, tol: float) -> float:
    """Bound ‖matrix‖₂ by subspace iteration wider than the cluster, with residuals as a margin."""
    width = min(matrix.n_columns, rank + max(16, rank // 2))
    vectors = np.random.default_rng(0).standard_normal((matrix.n_columns, width))
    for _ in range(60):
        vectors = orthonormal(vectors)
        images = gram_times(matrix, vectors)
        squares, turn = ritz_pairs(vectors, images)
        vectors = vectors @ turn
        bound = np.max(squares + np.linalg.norm(images @ turn - vectors * squares, axis=0))
        if bound <= squares[0] * (1 + 0.1 * tol):
            break
        vectors = _chebyshev(matrix, vectors, max(squares[-1], 0.25 * squares[0]))
    return float(np.sqrt(bound))


def _transposed(matrix: SparseBlock) -> SparseBlock:
    """Swap rows and columns."""
    return SparseBlock.from_csr(matrix.to_csr(matrix.values).T.tocsr(), np.arange(matrix.n_columns))


def _gram(matrix: SparseBlock) -> Floats:
    n, d = matrix.n_rows, matrix.n_columns
    if matrix.values.size <= 0.1 * n * d:
        return gram_rows(matrix, None)
    # With so many cells, BLAS on a few dense rows at a time is faster than the sparse kernel.
    gram = np.zeros((d, d))
    for rows in np.split(np.arange(n), range(1024, n, 1024)):
        dense = matrix.take_rows(rows).zero_filled()
        gram += dense.T @ dense
    return gram


def _chebyshev(matrix: SparseBlock, vectors: Floats, floor: float) -> Floats:
    """Damp the part of `vectors` whose eigenvalues of the Gram matrix are below `floor`."""
    previous, current = vectors, 2 / floor * gram_times(matrix, vectors) - vectors
    for _ in range(7):
        previous, current = (
            current,
            4 / floor * gram_times(matrix, current) - 2 * current - previous,
        )
    return current


def _outside(vectors: Floats, basis: Floats) -> Floats:
    return vectors - basis @ (basis.T @ vectors)
