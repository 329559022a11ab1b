"""Ridge regression on the first k of some features, for every k at once, from their sums."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from rankfill._base.types import Floats

# Added to the diagonal as a share of its largest entry, so that a singular matrix has a factor.
_JITTER = 1e-13


@dataclass(frozen=True, eq=False)
class Sums:
    """Σ uuᵀ over some rows, where u is a row's m features, then a 1, then its target."""

    gram: Floats
    """(m + 1, m + 1) the part without the target."""
    products: Floats
    """(m + 1,)"""
    squares: float

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.gram + other.gram, self.products + other.products, self.squares + other.squares
        )

    @property
    def count(self) -> float:
        """The number of rows."""
        return float(self.gram[-1, -1])

    def means(self, center: bool) -> tuple[Floats, float]:
        """Return the means of the features and the target; zeros, if they are not to be used."""
        share = center / max(self.count, 1)
        return self.gram[-1, :-1] * share, float(self.products[-1] * share)

    def about(self, middle: Floats, level: float) -> tuple[Floats, Floats, float]:
        """Return XᵀX, Xᵀy and yᵀy, with `middle` taken from X and `level` from y."""
        totals, n = self.gram[-1, :-1], self.count
        rest = totals - n * middle
        gram = self.gram[:-1, :-1] - np.outer(middle, rest) - np.outer(totals, middle)
        products = self.products[:-1] - level * rest - middle * self.products[-1]
        return gram, products, self.squares - level * (2 * self.products[-1] - n * level)


@dataclass(frozen=True, eq=False)
class Line:
    """Predicts `features @ slopes + intercept`."""

    slopes: Floats
    intercept: float


class Ridge:
    """The fits to some training rows, on the features' combinations in the columns of `turn`."""

    def __init__(self, training: Sums, turn: Floats, center: bool) -> None:
        self.turn = turn
        self.middle, self.level = training.means(center)
        self.most = int(training.count) - center
        self.gram, self.products, self.squares = self._turned(training)
        sizes = self.gram.diagonal()
        coupling = np.abs(self.gram - np.diag(sizes)).max(initial=0)
        self.is_diagonal = bool(coupling <= 1e-14 * sizes.max(initial=0))

    def _turned(self, sums: Sums) -> tuple[Floats, Floats, float]:
        gram, products, squares = sums.about(self.middle, self.level)
        return self.turn.T @ gram @ self.turn, products @ self.turn, squares

    def path(self, held: Sums, alphas: Floats) -> Floats:
        """Return (alphas, m) the squared error on `held` rows with 1, 2, ... m features.

        The Cholesky factor of a leading block is the leading block of the factor, so one
        factorisation serves every k.
        """
        gram, products, squares = self._turned(held)
        errors = np.empty((len(alphas), max(len(gram), 1)))
        for row, alpha in zip(errors, alphas, strict=True):
            # Without shrinkage, features beyond the number of rows are not determined.
            k = len(gram) if alpha else max(min(len(gram), self.most), 0)
            if self.is_diagonal:
                root = (self.gram.diagonal()[:k] + _lift(self.gram, alpha)) ** -0.5
                steps, held_steps = root * self.products[:k], root * products[:k]
                overlaps = np.tril(gram[:k, :k]) * root * root[:, None]
            else:
                whiten = _inverse_factor(self.gram[:k, :k], alpha)
                steps, held_steps = whiten @ self.products[:k], whiten @ products[:k]
                overlaps = np.tril(whiten @ gram[:k, :k] @ whiten.T)
            gains = 2 * (held_steps - overlaps @ steps) + overlaps.diagonal() * steps
            row[:k] = squares - np.cumsum(steps * gains)
            row[k:] = row[k - 1] if k else squares
        return np.maximum(errors, 0.0)

    def spectrum(self, k: int) -> tuple[Floats, Floats]:
        """Return the positive eigenvalues of XᵀX for the first k features, and their vectors."""
        gram = self.gram[:k, :k]
        values, vectors = (
            (gram.diagonal(), np.eye(len(gram))) if self.is_diagonal else np.linalg.eigh(gram)
        )
        real = values > 1e-14 * values.max(initial=0)
        return values[real], vectors[:, real]

    def line(self, k: int, alpha: float) -> Line:
        """Return the fit of least norm with k features, as slopes of the features before `turn`."""
        values, vectors = self.spectrum(k)
        slopes = self.turn[:, :k] @ (vectors @ (self.products[:k] @ vectors / (values + alpha)))
        return Line(slopes, self.level - float(self.middle @ slopes))


def _lift(gram: Floats, alpha: float) -> float:
    return float(alpha + _JITTER * np.abs(gram.diagonal()).max(initial=0) + 1e-200)


def _inverse_factor(gram: Floats, alpha: float) -> Floats:
    if not gram.size:
        return gram
    lifted = gram + _lift(gram, alpha) * np.eye(len(gram))
    factor = linalg.cholesky(lifted, lower=True, check_finite=False)
    inverse: Floats = linalg.lapack.dtrtri(factor, lower=True)[0]
    return inverse
