"""The sums over rows that a sweep needs, and what they say of the present model."""

from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from rankfill._base.types import Floats
from rankfill._factor.fit.priors import pooled_variances
from rankfill._factor.model import FactorModel

Moments = TypeVar("Moments")


class Statistics(NamedTuple, Generic[Moments]):
    """Here z stands for a row's scores followed by a 1."""

    moments: Moments
    """What is known of Σ E[zzᵀ] over each column's observed rows; (d, packed) if all of it is."""
    products: Floats
    """(d, k + 1) Σ x·z over those rows; of the residual, where `moments` is not all known."""
    counts: Floats
    residual_squares: Floats
    effective_dof: Floats
    """(d,) Σ var(fit)/ψ: the degrees of freedom that the fit takes from each column."""
    score_moments: Floats
    """(k + 1, k + 1) Σ E[zzᵀ] over all rows."""
    log_det: float
    """Σ −ln det of the scores' covariance."""


def row_bound(sums: Statistics[Any], model: FactorModel) -> float:
    """Return the rows' part of the variational bound on the log likelihood, less a constant."""
    n, covariance = sums.score_moments[-1, -1], model.score_covariance
    centring = np.column_stack([np.eye(model.rank), -model.score_mean])
    distance = np.trace(np.linalg.solve(covariance, centring @ sums.score_moments @ centring.T))
    twice_kl = distance + sums.log_det + n * (np.linalg.slogdet(covariance)[1] - model.rank)
    chi_square = np.sum(sums.residual_squares / model.noise + sums.effective_dof)
    return -0.5 * float(chi_square + sums.counts @ np.log(model.noise) + twice_kl)


def estimate_noise(sums: Statistics[Any], model: FactorModel) -> Floats:
    """Return each column's residual variance, with its degrees of freedom counted."""
    dof = sums.counts - sums.effective_dof
    # Where almost none are left, the present value makes up the rest, so the step is damped.
    padded = np.maximum(dof, 0.2 * sums.counts + 0.01)
    return pooled_variances(sums.residual_squares + (padded - dof) * model.noise, padded)
