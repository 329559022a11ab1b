"""Symmetric matrices that are read a few rows at a time, so that none need be held whole."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from rankfill._base.types import Floats, Ints
from rankfill._numerics.eigen import top_eigenpairs

# A matrix of up to this many rows is cheaper to hold than to keep as an operator.
SMALL = 512
# The most cells read at once from an operator, which bounds the memory at 8 MiB.
_CHUNK_CELLS = 2**20


class Symmetric(LinearOperator):  # type: ignore[misc]
    """A symmetric d×d matrix. A subclass gives `rows` or `times`, and any faster route it has."""

    def __init__(self, size: int) -> None:
        super().__init__(np.float64, (size, size))
        self.size = size

    def rows(self, index: Ints) -> Floats:
        """Return the given rows, (m, d)."""
        unit = np.zeros((len(index), self.size))
        unit[np.arange(len(index)), index] = 1.0
        return self.times(unit)

    def times(self, vectors: Floats) -> Floats:
        """Return `vectors @ matrix`, (m, d), reading only the rows that matter."""
        product = np.zeros(vectors.shape)
        for index, rows in self.chunks(np.flatnonzero(vectors.any(axis=0))):
            product += vectors[:, index] @ rows
        return product

    def variances(self, vectors: Floats) -> Floats:
        """Return (m,) the quadratic form of each row of `vectors`."""
        variances: Floats = np.einsum("ij,ij->i", self.times(vectors), vectors)
        return variances

    @cached_property
    def diagonal(self) -> Floats:
        """The diagonal, (d,)."""
        parts = self.chunks(np.arange(self.size))
        return np.concatenate([rows[np.arange(len(index)), index] for index, rows in parts])

    def block(self, index: Ints) -> Floats:
        """Return the principal submatrix on `index`, (m, m)."""
        return np.concatenate([rows[:, index] for _, rows in self.chunks(index)])

    def array(self) -> Floats:
        """Return the whole matrix, (d, d)."""
        return self.block(np.arange(self.size))

    def restrict(self, index: Ints) -> "Symmetric":
        """Return the principal submatrix on the sorted `index`, as an operator if it is large."""
        if len(index) == self.size:
            return self
        return Dense(self.block(index)) if len(index) <= SMALL else self._restrict_large(index)

    def rough(self) -> "Symmetric":
        """Return a stand-in with fast products, good enough to suggest where to look."""
        return self

    def chunks(self, index: Ints) -> Iterator[tuple[Ints, Floats]]:
        """Yield the given rows, a bounded number at a time."""
        step = max(16, _CHUNK_CELLS // self.size)
        for start in range(0, len(index), step):
            yield index[start : start + step], self.rows(index[start : start + step])

    def leading(
        self, count: int = 1, *, start: Floats | None = None, tol: float = 1e-10
    ) -> tuple[Floats, Floats]:
        """Return the `count` largest eigenvalues, falling, and their eigenvectors as rows."""
        if self.size <= max(96, 4 * count):
            return leading_dense(self.array(), count)
        first = np.random.default_rng(0).standard_normal((count + 1, self.size))
        if start is not None:
            first[: len(start)] = start
        values, vectors = top_eigenpairs(self._matmat, first.T, count, tol, floor=tol)
        return values[:count], np.ascontiguousarray(vectors[:, :count].T)

    def _restrict_large(self, index: Ints) -> "Symmetric":
        selector = aslinearoperator(sparse.eye_array(self.size, format="csr")[index])
        part = Wrapped(selector @ self @ selector.T)
        part.diagonal = self.diagonal[index]
        return part

    def _matmat(self, columns: Floats) -> Floats:
        return self.times(np.asarray(columns, dtype=np.float64).T).T

    def _adjoint(self) -> "Symmetric":
        return self


class Dense(Symmetric):
    """A matrix held as an array."""

    def __init__(self, matrix: Floats) -> None:
        super().__init__(len(matrix))
        self.matrix, self.diagonal = matrix, matrix.diagonal().copy()

    def rows(self, index: Ints) -> Floats:
        return self.matrix[index]

    def times(self, vectors: Floats) -> Floats:
        used = np.flatnonzero(vectors.any(axis=0))
        if 4 * len(used) > self.size:
            return vectors @ self.matrix
        return vectors[:, used] @ self.matrix[used]

    def block(self, index: Ints) -> Floats:
        return self.matrix[index[:, None], index]

    def array(self) -> Floats:
        return self.matrix

    def _restrict_large(self, index: Ints) -> Symmetric:
        return Dense(self.block(index))


class Factored(Symmetric):
    """`factor.T @ factor + diag(extra)`, for a factor of few rows."""

    def __init__(self, factor: Floats, extra: Floats) -> None:
        super().__init__(factor.shape[1])
        self.factor, self.extra = factor, extra
        self.diagonal = np.einsum("ij,ij->j", factor, factor) + extra

    def rows(self, index: Ints) -> Floats:
        rows = self.factor[:, index].T @ self.factor
        rows[np.arange(len(index)), index] += self.extra[index]
        return rows

    def times(self, vectors: Floats) -> Floats:
        return (vectors @ self.factor.T) @ self.factor + vectors * self.extra

    def block(self, index: Ints) -> Floats:
        part = self.factor[:, index]
        return part.T @ part + np.diag(self.extra[index])

    def restrict(self, index: Ints) -> Symmetric:
        if len(self.factor) < len(index) < self.size:
            return self._restrict_large(index)
        return super().restrict(index)

    def _restrict_large(self, index: Ints) -> Symmetric:
        return Factored(self.factor[:, index], self.extra[index])


class Deflated(Symmetric):
    """`base − left.T @ right`, where that product is symmetric and has few rows."""

    def __init__(self, base: Symmetric, left: Floats, right: Floats) -> None:
        super().__init__(base.size)
        self.base, self.left, self.right = base, left, right
        self.diagonal = base.diagonal - np.einsum("ij,ij->j", left, right)

    def rows(self, index: Ints) -> Floats:
        return self.base.rows(index) - self.left[:, index].T @ self.right

    def times(self, vectors: Floats) -> Floats:
        return self.base.times(vectors) - (vectors @ self.left.T) @ self.right

    def block(self, index: Ints) -> Floats:
        return self.base.block(index) - self.left[:, index].T @ self.right[:, index]

    def array(self) -> Floats:
        return self.base.array() - self.left.T @ self.right

    def rough(self) -> Symmetric:
        return Deflated(self.base.rough(), self.left, self.right)

    def _restrict_large(self, index: Ints) -> Symmetric:
        return Deflated(self.base.restrict(index), self.left[:, index], self.right[:, index])


class Wrapped(Symmetric):
    """A caller's symmetric SciPy operator or sparse matrix."""

    def __init__(self, operator: LinearOperator) -> None:
        super().__init__(operator.shape[0])
        self.operator = operator

    def times(self, vectors: Floats) -> Floats:
        return np.asarray(self.operator @ vectors.T, dtype=np.float64).T


def project_out(cov: Symmetric, basis: Floats) -> Symmetric:
    """Return P·cov·P, where P projects away from the orthonormal rows of `basis`."""
    image = cov.times(basis)
    half = image - 0.5 * (image @ basis.T) @ basis
    return Deflated(cov, np.vstack([basis, half]), np.vstack([half, basis]))


def leading_dense(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """Return an array's `count` largest eigenvalues, falling, and their eigenvectors as rows."""
    values, vectors = eigh(matrix, driver="evd", check_finite=False)
    return values[::-1][:count], np.ascontiguousarray(vectors[:, ::-1][:, :count].T)
