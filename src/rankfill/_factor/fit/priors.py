"""The priors that the refit learns from all columns together."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from rankfill._base.types import Floats
from rankfill._factor.model import NOISE_FLOOR, FactorModel

# So heavy a tail lets a column's loadings be far larger or smaller than the others'.
_LOADING_DOF = 2
# Residuals refute a given noise if they are this many times as large, unless they are all but zero.
REFUTING_RATIO, _EXACT = 30, 1e-6


@dataclass(frozen=True, eq=False)
class LoadingPrior:
    """Student's t: column j's weights are normal with `covariance` / `local_precisions[j]`.

    Under one normal prior, a column that loads mainly on weak components would be shrunk to zero
    and taken for noise.
    """

    covariance: Floats
    """(k + 1, k + 1)"""
    precision: Floats
    local_precisions: Floats
    mean_variance: float
    """The part of `covariance` for the column's mean; 0 holds the mean at zero."""

    @classmethod
    def learned(cls, model: FactorModel, local_precisions: Floats, mean_variance: float) -> Self:
        """Take a step from earlier `local_precisions` towards the prior that suits the model."""
        k, weights = model.rank, model.weights
        covariance = model.weight_moments(local_precisions) / local_precisions.sum()
        covariance[-1] = covariance[:, -1] = 0
        covariance[:k, :k] += 1e-15 * np.eye(k)
        precision = np.zeros_like(covariance)
        precision[:k, :k] = np.linalg.inv(covariance[:k, :k])
        distances = model.covariances.traces(precision)
        distances += np.einsum("ja,ja->j", weights @ precision, weights)
        covariance[k, k] = max(mean_variance, 1e-30)
        precision[k, k] = 1 / covariance[k, k]
        local = (_LOADING_DOF + k) / (_LOADING_DOF + distances)
        return cls(covariance, precision, local, mean_variance)

    def kl_divergence(self, model: FactorModel, log_det: float) -> float:
        """Return KL(posterior ‖ prior), given Σ −ln det of the weights' covariances."""
        (d, size), local = model.weights.shape, self.local_precisions
        distance = np.sum(self.precision * model.weight_moments(local))
        log_det -= d * np.linalg.slogdet(self.precision)[1] + size * np.log(local).sum()
        # The local precisions have gamma distributions, of these shapes before and after.
        before, after = _LOADING_DOF / 2, (_LOADING_DOF + size - 1) / 2
        constant = special.gammaln(before) - special.gammaln(after)
        constant += after * (np.log(after) - 1) - before * np.log(before)
        of_local = np.sum(before * (local - np.log(local)) + constant)
        return float(0.5 * (distance + log_det - d * size) + of_local)


def given_variances(noise: Floats | None) -> Floats | float:
    """Return the variances of these standard deviations, or the least that a model can have."""
    return NOISE_FLOOR if noise is None else np.maximum(noise**2, NOISE_FLOOR)


def held_noise(given: Floats | float, learned: Floats, otherwise: Floats | float) -> Floats:
    """Return the `given` variances, in the columns whose residuals do not refute them.

    Under a noise far too small, a row's scores chase its noise, and its fills explode.
    """
    return np.where(learned <= np.maximum(REFUTING_RATIO**2 * given, _EXACT), given, otherwise)


def _trigamma(x: Floats) -> Floats:
    """Good to eight digits, by four steps of its recurrence and its asymptotic series.

    SciPy's takes seven times as long, which shows in the fit of a wide table.
    """
    inverse = 1 / (x + 4)
    series = np.polyval([5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6], inverse**2)
    return np.asarray(
        sum(1 / (x + k) ** 2 for k in range(4)) + inverse * (1 + inverse * (0.5 + inverse * series))
    )


def pooled_variances(squares: Floats, dof: Floats) -> Floats:
    """Shrink each column's variance towards the others, by as much as their spread allows.

    The variances get a scaled inverse-χ² prior, fitted by the moments of their logarithms.
    """
    squares = np.maximum(squares, NOISE_FLOOR * dof)
    logs = np.log(squares / 2) - special.digamma(dof / 2)
    sampling = _trigamma(dof / 2)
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
