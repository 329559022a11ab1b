"""The priors that the refit learns from all columns together."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from rankfill._kernels import packed
from rankfill._model import NOISE_FLOOR, FactorModel
from rankfill._types import Floats

_LOADING_DOF = 2


@dataclass(frozen=True, eq=False)
class LoadingPrior:
    """Student's t: column j's loadings are normal with `covariance` / `tightness[j]`.

    Under one normal law, a column that loads mainly on weak components would be shrunk to zero and
    taken for noise.
    """

    covariance: Floats
    tightness: Floats
    mean_variance: float
    """The same for the column's mean; 0 holds the mean at zero."""

    @classmethod
    def learned(cls, model: FactorModel, tightness: Floats, mean_variance: float) -> Self:
        """Take a step from an earlier `tightness` towards the prior that suits the model."""
        k = model.rank
        covariance = weight_moments(model, tightness)[:k, :k] / tightness.sum() + 1e-15 * np.eye(k)
        precision = np.zeros((k + 1, k + 1))
        precision[:k, :k] = np.linalg.inv(covariance)
        distances = model.covariances @ (packed.pack(precision) * packed.repeats(k + 1))
        distances += np.einsum("ja,ja->j", model.weights @ precision, model.weights)
        return cls(covariance, (_LOADING_DOF + k) / (_LOADING_DOF + distances), mean_variance)

    @cached_property
    def precision(self) -> Floats:
        """(k + 1, k + 1) of a column's weights, at a tightness of 1."""
        precision = np.pad(np.linalg.inv(self.covariance), (0, 1)).astype(np.float64)
        precision[-1, -1] = 1 / max(self.mean_variance, 1e-30)
        return precision

    def divergence(self, model: FactorModel, log_det: float) -> float:
        """Return that of the posterior from this prior, given what `update` returned."""
        d, size = model.weights.shape
        distance = np.sum(self.precision * weight_moments(model, self.tightness))
        log_det -= d * np.linalg.slogdet(self.precision)[1] + size * np.log(self.tightness).sum()
        return 0.5 * float(distance + log_det - d * size) + self._tightness_divergence()

    def _tightness_divergence(self) -> float:
        before, after = _LOADING_DOF / 2, (_LOADING_DOF + len(self.covariance)) / 2
        constant = special.gammaln(before) - special.gammaln(after)
        constant += after * (np.log(after) - 1) - before * np.log(before)
        return float(np.sum(before * (self.tightness - np.log(self.tightness)) + constant))


def weight_moments(model: FactorModel, importance: Floats) -> Floats:
    """Return Σ_j importance_j·E[w_j w_jᵀ], of shape (k + 1, k + 1)."""
    spread = packed.unpack(importance @ model.covariances, model.rank + 1)
    return (model.weights.T * importance) @ model.weights + spread


def pooled_variances(squares: Floats, dof: Floats) -> Floats:
    """Shrink each column's variance towards the others, by as much as their spread allows.

    The variances get a scaled inverse-χ² prior, fitted by the moments of their logarithms.
    """
    squares = np.maximum(squares, NOISE_FLOOR * dof)
    logs = np.log(squares / 2) - special.digamma(dof / 2)
    sampling = special.zeta(2, dof / 2)
    spread = 1.0
    for _ in range(4):
        trust = 1 / (sampling + spread)
        middle = logs @ trust / trust.sum()
        spread = max(((logs - middle) ** 2 - sampling) @ trust**2 / (trust @ trust), 1e-3)
    # This inverts the trigamma function, as 1/x + 1/(2x²) would.
    prior_dof = (1 + np.sqrt(1 + 2 * spread)) / spread
    prior_squares = 2 * np.exp(middle + special.digamma(prior_dof / 2))
    variances: Floats = (prior_squares + squares) / (prior_dof + dof)
    return np.maximum(variances, NOISE_FLOOR)
