"""Ridge regression at any penalty from one decomposition, and three criteria to choose one by.

Along an eigenvector of XᵀX with the eigenvalue s, the penalty α keeps s/(s + α) of the least
squares slope. There is no intercept: callers centre their rows first.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rankfill._base.types import Floats

ROUNDING = 1e-14
"""A smaller share of the largest eigenvalue, or of the targets' squares, is rounding error."""


@dataclass(frozen=True, eq=False)
class RidgePath:
    """The regression of (n,) or (n, t) targets Y on (n, d) features X. Errors sum over targets."""

    squares: Floats
    """(m,) the positive eigenvalues of XᵀX, falling."""
    axes: Floats
    """(d, m) their eigenvectors."""
    products: Floats
    """(m,) or (m, t) XᵀY along those."""
    total: float
    """The sum of the squares of Y."""

    @classmethod
    def of_sums(cls, gram: Floats, products: Floats, total: float) -> Self:
        """Decompose XᵀX, given XᵀY and the sum of the squares of Y."""
        squares, axes = np.linalg.eigh(gram)
        real = np.flatnonzero(squares > ROUNDING * squares.max(initial=0))[::-1]
        return cls(squares[real], axes[:, real], axes[:, real].T @ products, total)

    @classmethod
    def of_rows(cls, features: Floats, targets: Floats) -> Self:
        """Decompose X itself, which keeps more digits and suits a wide table."""
        left, sizes, right = np.linalg.svd(features, full_matrices=False)
        real = sizes**2 > ROUNDING * sizes.max(initial=0) ** 2
        products = (left * sizes)[:, real].T @ targets
        return cls(sizes[real] ** 2, right[real].T, products, float(np.sum(targets**2)))

    def slopes(self, penalty: float) -> Floats:
        """Return (d,) or (d, t). Without a penalty, they are those of least norm."""
        return self.axes / (self.squares + penalty) @ self.products

    def shrinkage(self, penalties: Floats | float) -> Floats:
        """Return (..., m) the share that is kept along each axis. Its sum is the fit's dof."""
        return self.squares / np.add.outer(penalties, self.squares)

    def residual_squares(self, penalties: Floats | float) -> Floats:
        """Return the squared error on the training rows, for each penalty."""
        kept = self.shrinkage(penalties)
        return np.maximum(self.total - (kept * (2 - kept)) @ self._explained, 0.0)

    def penalized_squares(self, penalties: Floats | float) -> Floats:
        """Return that error plus the penalty. Over the rows, it is the likeliest noise variance."""
        rest = self.total - self.shrinkage(penalties) @ self._explained
        return np.maximum(rest, ROUNDING * self.total + 1e-300)

    def deviances(self, penalties: Floats, n_rows: float) -> Floats:
        """Return −2 ln of one target's marginal likelihood, less a constant.

        The slopes are normal, with the noise's variance over the penalty.
        """
        volumes: Floats = np.log1p(self.squares / penalties[:, None]).sum(axis=1)
        return n_rows * np.log(self.penalized_squares(penalties)) + volumes

    def gcv_errors(self, penalties: Floats, n_rows: float, dof_cost: float = 1.0) -> Floats:
        """Return the squared errors by generalised cross-validation, of centred rows.

        Each degree of freedom uses up `dof_cost` rows. With no row left, the error is infinite.
        """
        free = 1 - (1 + dof_cost * self.shrinkage(penalties).sum(axis=1)) / n_rows
        errors = self.residual_squares(penalties) / free.clip(min=ROUNDING) ** 2
        return np.where(free > 0, errors, np.inf)

    def leave_one_out_errors(
        self, penalties: Floats, features: Floats, targets: Floats, *, is_centred: bool
    ) -> Floats:
        """Return the squared errors of the training rows, each from a fit without it."""
        scores, errors = features @ self.axes, []
        for penalty in penalties:
            leverages = is_centred / len(scores) + scores**2 @ (1 / (self.squares + penalty))
            residuals = targets - features @ self.slopes(penalty)
            errors.append(np.sum((residuals.T / np.maximum(1 - leverages, ROUNDING)) ** 2))
        return np.array(errors)

    @property
    def _explained(self) -> Floats:
        """(m,) the squares that least squares removes along each axis."""
        squares: Floats = np.atleast_2d(self.products.T**2).sum(axis=0)
        return squares / self.squares
