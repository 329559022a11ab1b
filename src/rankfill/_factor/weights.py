"""The posterior covariances of the columns' weights, in full or on axes that all columns share."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from rankfill._base.types import Floats
from rankfill._kernels import packed


@dataclass(frozen=True, eq=False)
class FullCovariances:
    """Each column's own matrix Σ_j."""

    lower: Annotated[Floats, "modelled packed"]
    """(d, (k + 1)(k + 2)/2) packed."""

    def total(self, importance: Floats) -> Floats:
        """Return Σ_j importance_j·Σ_j."""
        return packed.unpack(importance @ self.lower, packed.side(self.lower))

    def traces(self, matrix: Floats) -> Floats:
        """Return (d,) tr(matrix·Σ_j)."""
        return self.lower @ (packed.pack(matrix) * packed.repeats(len(matrix)))

    def transformed(self, change: Floats) -> Self:
        """Return the covariances of `weights @ change`."""
        before, after = change.shape
        lower = np.empty((len(self.lower), after * (after + 1) // 2))
        step = max(1, 2**16 // before**2)
        for j in range(0, len(lower), step):
            full = packed.unpack(self.lower[j : j + step], before)
            lower[j : j + step] = packed.pack(change.T @ full @ change)
        return type(self)(lower)

    def scaled(self, factor: float) -> Self:
        """Return the covariances times a number."""
        return type(self)(self.lower * factor)

    def padded(self, more: int) -> Self:
        """Return the covariances with `more` known loadings put before the mean."""
        k, d = packed.side(self.lower) - 1, len(self.lower)
        size = k + more + 1
        lower = np.zeros((d, size * (size + 1) // 2))
        lower[:, : k * (k + 1) // 2] = self.lower[:, : -k - 1]
        lower[:, -size : -more - 1], lower[:, -1] = self.lower[:, -k - 1 : -1], self.lower[:, -1]
        return type(self)(lower)

    def deviations(self, count: int, rng: np.random.Generator) -> Floats:
        """Return (count, d, k + 1) draws of zero mean with these covariances."""
        roots = packed.square_roots(self.lower, packed.side(self.lower))
        normal = rng.standard_normal((count, *roots.shape[:2]))
        deviations: Floats = np.einsum("jab,mjb->mja", roots, normal)
        return deviations


@dataclass(frozen=True, eq=False)
class DiagonalCovariances:
    """Σ_j = axes·diag(variances_j)·axesᵀ, which takes k numbers for each column and not k²/2."""

    axes: Annotated[Floats, "weights axes"]
    variances: Annotated[Floats, "modelled axes"]

    def total(self, importance: Floats) -> Floats:
        return (self.axes * (importance @ self.variances)) @ self.axes.T

    def traces(self, matrix: Floats) -> Floats:
        traces: Floats = self.variances @ np.einsum("ab,ab->b", self.axes, matrix @ self.axes)
        return traces

    def transformed(self, change: Floats) -> Self:
        return type(self)(change.T @ self.axes, self.variances)

    def scaled(self, factor: float) -> Self:
        return type(self)(self.axes, self.variances * factor)

    def padded(self, more: int) -> Self:
        return type(self)(np.insert(self.axes, [-1] * more, 0, axis=0), self.variances)

    def deviations(self, count: int, rng: np.random.Generator) -> Floats:
        normal = rng.standard_normal((count, *self.variances.shape))
        deviations: Floats = (normal * np.sqrt(self.variances)) @ self.axes.T
        return deviations
