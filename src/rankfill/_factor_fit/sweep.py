"""One sweep of variational factor analysis: `statistics` on each block, their sum, `update`."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rankfill._factor_fit.priors import LoadingPrior, pooled_variances
from rankfill._kernels import packed
from rankfill._model import FactorModel
from rankfill._observed import Block
from rankfill._types import Floats


class Statistics(NamedTuple):
    """Sums over rows. Here z stands for a row's scores followed by a 1."""

    moments: Floats
    """(d, packed) Σ E[zzᵀ] over each column's observed rows."""
    products: Floats
    """(d, k + 1) Σ x·z."""
    counts: Floats
    residual_squares: Floats
    fitted_squares: Floats
    score_moments: Floats
    """(packed,) Σ E[zzᵀ] over the rows that are not empty."""
    log_det: float


def statistics(block: Block, model: FactorModel) -> Statistics:
    """Infer the block's rows, and sum what they tell about each column."""
    if not block.row_counts.all():
        block = block.take_rows(block.row_counts > 0)
    posterior = model.infer(block)
    patterns, _ = block.patterns
    moments, residual = posterior.covariances, posterior.residual
    if patterns is not block:
        moments *= posterior.pattern_counts[:, None]
    packed.add_outer(moments, posterior.places, posterior.scores)
    return Statistics(
        patterns.transposed_times(patterns.mask, moments),
        block.transposed_times(block.values, posterior.scores),
        block.column_counts,
        block.column_sums(residual**2),
        block.column_sums((block.values - residual) ** 2),
        moments.sum(axis=0),
        float(posterior.pattern_counts @ posterior.log_dets),
    )


def update(
    sums: Statistics, model: FactorModel, prior: LoadingPrior, noise: Floats
) -> tuple[FactorModel, float]:
    """Return the model with this noise and new weights, and Σ −ln det of their covariances.

    The new covariances take the place of `sums.moments`.
    """
    d, size = model.weights.shape
    base, covariances = packed.pack(prior.precision), sums.moments
    factors = np.column_stack([1 / noise, prior.tightness])
    log_det = float(packed.invert_in_place(covariances, size, base, factors).sum())
    weights = packed.packed_times(covariances, np.arange(d), sums.products / noise[:, None])
    if not prior.mean_variance:
        weights[:, -1] = 0
    return replace(model, weights=weights, covariances=covariances, noise=noise), log_det


def row_evidence(sums: Statistics, model: FactorModel, spent: Floats) -> float:
    """Return the rows' part of the variational bound on the log likelihood, less a constant."""
    moments = packed.unpack(sums.score_moments, model.rank + 1)
    n = moments[-1, -1]
    centring = np.column_stack([np.eye(model.rank), -model.score_mean])
    distance = np.trace(np.linalg.solve(model.score_covariance, centring @ moments @ centring.T))
    divergence = distance + sums.log_det + n * (_log_det(model.score_covariance) - model.rank)
    misfit = np.sum(sums.residual_squares / model.noise + spent)
    return -0.5 * float(misfit + sums.counts @ np.log(model.noise) + divergence)


def estimate_noise(sums: Statistics, model: FactorModel, spent: Floats) -> Floats:
    """Return each column's residual variance, with its degrees of freedom counted."""
    dof = sums.counts - spent
    # Where almost none are left, the present value makes up the rest, so the step is damped.
    padded = np.maximum(dof, 0.2 * sums.counts + 0.01)
    return pooled_variances(sums.residual_squares + (padded - dof) * model.noise, padded)


def left_out_error(sums: Statistics, spent: Floats) -> float:
    """Return the generalised cross-validation estimate of a left-out cell's squared error."""
    spare = np.maximum(1 - spent / np.maximum(sums.counts, 1), 0.05)
    return float(np.sum(sums.residual_squares / spare**2) / sums.counts.sum()) + 1e-300


def spent_freedom(sums: Statistics, model: FactorModel) -> Floats:
    """Return the degrees of freedom that the fit takes from each column: Σ var(fit)/ψ."""
    repeats = packed.repeats(model.rank + 1)
    expected: Floats = np.einsum("ja,ja,a->j", sums.moments, model.precisions, repeats)
    return np.maximum(expected - sums.fitted_squares / model.noise, 0.0)


def _log_det(matrix: Floats) -> float:
    return float(np.linalg.slogdet(matrix).logabsdet)
