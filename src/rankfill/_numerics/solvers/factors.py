"""A matrix held as two factors."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rankfill._base.types import Bools, Floats


@dataclass(frozen=True, eq=False)
class Factors:
    """The matrix `left @ right.T`, with `left` (n, k) and `right` (d, k)."""

    left: Floats
    right: Floats

    @classmethod
    def zero(cls, n: int, d: int) -> Self:
        """Return the matrix of rank 0."""
        return cls(np.zeros((n, 0)), np.zeros((d, 0)))

    @classmethod
    def from_svd(cls, u: Floats, singular: Floats, v: Floats) -> Self:
        """Share the singular values equally between the two sides."""
        return cls(u * np.sqrt(singular), v * np.sqrt(singular))

    @property
    def rank(self) -> int:
        """The number of columns of each factor."""
        return int(self.left.shape[1])

    @property
    def singular(self) -> Floats:
        """(k,) the singular values, if the factors are `balanced`."""
        singular: Floats = np.einsum("jk,jk->k", self.right, self.right)
        return singular

    def balanced(self, negligible: float = 1e-13) -> Self:
        """Return the same matrix as U√S and V√S, less singular values `negligible` beside S₁."""
        if self.rank == 0:
            return self
        (u, a), (v, b) = np.linalg.qr(self.left), np.linalg.qr(self.right)
        inner_u, singular, inner_vt = np.linalg.svd(a @ b.T, full_matrices=False)
        kept = singular > negligible * singular[0]
        return self.from_svd(u @ inner_u[:, kept], singular[kept], v @ inner_vt[kept].T)

    def take(self, chosen: slice | Bools) -> Self:
        """Return some of the components."""
        return type(self)(self.left[:, chosen], self.right[:, chosen])

    def joined(self, other: "Factors") -> Self:
        """Return the sum of two matrices."""
        return type(self)(np.hstack([self.left, other.left]), np.hstack([self.right, other.right]))

    def times(self, factor: float) -> Self:
        """Return the matrix times a positive number."""
        return type(self)(self.left * np.sqrt(factor), self.right * np.sqrt(factor))
