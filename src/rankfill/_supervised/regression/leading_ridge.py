"""Ridge regression on the first k of some features, for every k at once, from their sums."""

import numpy as np
from scipy import linalg

from rankfill._base.types import Floats
from rankfill._numerics.ridge import ROUNDING, RidgePath

# Added to the diagonal as a share of its largest entry, so that a singular matrix has a factor.
_JITTER = 10 * ROUNDING


def centring(sums: Floats, center: bool) -> Floats:
    """From the sums of products of rows (1, x), return what takes them to x less its mean."""
    return np.vstack([-center * sums[0, 1:] / (sums[0, 0] or 1), np.eye(len(sums) - 1)])


class LeadingRidge:
    """The fits on the features' combinations in the columns of `rotation`.

    Sums are (m + 2, m + 2), of the products of a 1, the m features and the target.
    """

    def __init__(self, training: Floats, rotation: Floats, center: bool) -> None:
        self.transform = centring(training, center) @ linalg.block_diag(rotation, 1)
        self.dof = round(training[0, 0]) - center
        self.gram, self.products, self.squares = self._transformed(training)
        sizes = self.gram.diagonal()
        coupling = np.abs(self.gram - np.diag(sizes)).max(initial=0)
        self.is_diagonal = bool(coupling <= ROUNDING * sizes.max(initial=0))
        self._jitter = _JITTER * np.abs(sizes).max(initial=0) + 1e-200

    def _transformed(self, sums: Floats) -> tuple[Floats, Floats, float]:
        sums = self.transform.T @ sums @ self.transform
        return sums[:-1, :-1], sums[-1, :-1], sums[-1, -1]

    def errors(self, held: Floats, alphas: Floats) -> Floats:
        """Return (alphas, m) the squared error on `held` rows with 1, 2, ... m features.

        The Cholesky factor of a leading block is the leading block of the factor, so one
        factorisation serves every k.
        """
        gram, products, squares = self._transformed(held)
        errors = np.empty((len(alphas), max(len(gram), 1)))
        for row, alpha in zip(errors, alphas, strict=True):
            # Without shrinkage, features beyond the number of rows are not determined.
            k = len(gram) if alpha else max(min(len(gram), self.dof), 0)
            if self.is_diagonal or not k:
                root = (self.gram.diagonal()[:k] + alpha + self._jitter) ** -0.5
                steps, held_steps = root * self.products[:k], root * products[:k]
                overlaps = np.tril(gram[:k, :k]) * root * root[:, None]
            else:
                lifted = self.gram[:k, :k] + (alpha + self._jitter) * np.eye(k)
                factor = linalg.cholesky(lifted, lower=True, check_finite=False)
                whiten = linalg.lapack.dtrtri(factor, lower=True)[0]
                steps, held_steps = whiten @ self.products[:k], whiten @ products[:k]
                overlaps = np.tril(whiten @ gram[:k, :k] @ whiten.T)
            gains = 2 * (held_steps - overlaps @ steps) + overlaps.diagonal() * steps
            row[:k] = squares - np.cumsum(steps * gains)
            row[k:] = row[k - 1] if k else squares
        return np.maximum(errors, 0.0)

    def path(self, k: int | None = None) -> RidgePath:
        """Return the regression on the first k features."""
        gram, products = self.gram[:k, :k], self.products[:k]
        if not self.is_diagonal:
            return RidgePath.of_sums(gram, products, self.squares)
        real = (sizes := gram.diagonal()) > ROUNDING * sizes.max(initial=0)
        return RidgePath(sizes[real], np.eye(sizes.size)[:, real], products[real], self.squares)

    def coefficients(self, k: int, alpha: float) -> Floats:
        """Return (m + 1, 1) that fit's slopes of the features before `rotation`, and intercept."""
        slopes = self.path(k).slopes(alpha)
        intercept, *rest = self.transform[:-1, : slopes.size] @ slopes - self.transform[:-1, -1]
        return np.array([*rest, intercept])[:, None]
