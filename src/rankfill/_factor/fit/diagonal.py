"""The two halves of a sweep at a high rank, where nothing of size k² is formed for a row or column.

A column's rows are taken to be a fair sample of all rows. Then the axes that make both the scores'
moments and the loadings' prior diagonal do so for every column's posterior, and uncertain weights
add one precision to all rows, which lets them be inferred from the side of their holes.

The weights' means do not rest on that. They follow the exact gradient, with a curvature that is
never too low: that of all rows, less those holes that would make it far too high.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from rankfill._base.types import Floats, Ints
from rankfill._factor.fit.priors import LoadingPrior
from rankfill._factor.fit.statistics import Statistics
from rankfill._factor.hole_side import HolePosterior
from rankfill._factor.model import FactorModel
from rankfill._factor.weights import DiagonalCovariances, FullCovariances
from rankfill._kernels import packed
from rankfill._table import Block, Observed

# A column that is seen in less than this share of the rows gets its own curvature, since
# that of all rows would make its steps too short.
_THIN = 0.5
# A row with this much more leverage than the mean, as one with a rare label has, is influential.
_EXCESS_LEVERAGE = 0.1
# Uncertain weights add about d/n to the scores' prior precision of 1, which must be little.
_ROWS_PER_COLUMN = 3
# Each block returns a d×d sum, which takes 32 MiB at this width.
_MOST_COLUMNS = 2048


class Curvature(NamedTuple):
    """How the moments of the scores over each column's rows differ from those over all rows."""

    thin_moments: Floats
    """(thin columns, packed) those over the rows of each."""
    influential: list[tuple[Floats, Floats]]
    """The scores and the masks of the influential rows of each block."""


def in_cheaper_form(model: FactorModel, n_rows: float, counts: Floats) -> FactorModel:
    """Return the model with diagonal covariances if those are sound and save time, else full."""
    d, k, old = counts.size, model.rank, model.covariances
    holes, thin = d - counts.sum() / n_rows, np.count_nonzero(counts < _THIN * n_rows)
    # The time for a row, in multiply-adds of a matrix product.
    full_cost = d * k**2 + 3 * k**3
    cost = 4 * holes**3 + 200 * holes**2 * (2 + thin) + d**2 * (2 + thin * k / 200) + 500 * d
    wanted = cost < full_cost and d <= min(n_rows / _ROWS_PER_COLUMN, _MOST_COLUMNS)
    if wanted and isinstance(old, FullCovariances):
        variances = old.lower[:, packed.repeats(k + 1) == 1]
        return replace(model, covariances=DiagonalCovariances(np.eye(k + 1), variances))
    return model if wanted else model.with_full_covariances()


def infer_rows(
    table: Observed, model: FactorModel, shares: Floats, n_rows: float
) -> Statistics[Curvature]:
    """Infer every row of a table whose columns are seen in these `shares` of the rows."""
    k, (prior, information) = model.rank, model.prior_information
    added = model.covariances.total(shares / model.noise)
    root = linalg.lapack.dtrtri(np.linalg.cholesky(packed.unpack(prior, k) + added[:k, :k]), 1)[0]
    mean = root.T @ (root @ (information - added[:k, k]))
    shrunk = replace(model, score_mean=mean, score_covariance=root.T @ root)
    precision, gain, covariance, _ = shrunk.complete_row
    holed, extreme = np.flatnonzero(shares < 1), k + _EXCESS_LEVERAGE * n_rows
    sums, scatter = table.sum(_statistics, shrunk, holed, np.flatnonzero(shares < _THIN), extreme)

    n, with_scores = sums.score_moments[-1, -1], scatter @ gain[holed]
    uncertainty = n * covariance + gain[holed].T @ with_scores
    sums.score_moments[:k, :k] += uncertainty
    sums.products[:, :k] -= model.loadings @ uncertainty
    sums.products[holed, :k] += with_scores
    # A cell's leverage is 1 − ψ times its precision given the rest of its row.
    with_holes = precision[:, holed]
    conditional = n * precision.diagonal() - np.einsum("ja,ja->j", with_holes @ scatter, with_holes)
    from_weights = shares * model.covariances.traces(sums.score_moments) / model.noise
    return sums._replace(effective_dof=sums.counts - model.noise * conditional + from_weights)


def _statistics(
    block: Block, model: FactorModel, holed: Ints, thin: Ints, extreme: float
) -> tuple[Statistics[Curvature], Floats]:
    """Return sums that lack the scores' uncertainty, and the covariance of the `holed` columns."""
    posterior, (_, gain, covariance, _) = HolePosterior(block, model), model.complete_row
    scores, size = block.weighted(posterior.scores, 0.5), model.rank + 1
    moments = np.empty((thin.size, size * (size + 1) // 2))
    for lower, seen in zip(moments, block.weighted(posterior.seen[:, thin]).T, strict=True):
        of_rows, scatter = scores[seen > 0], posterior.hole_scatter(holed, seen)
        gram = of_rows.T @ of_rows
        gram[:-1, :-1] += seen.sum() * covariance + gain[holed].T @ scatter @ gain[holed]
        lower[:] = packed.pack(gram)
    influential = np.einsum("ia,ia->i", scores, scores) > extreme
    sums = Statistics(
        Curvature(moments, [(scores[influential], posterior.seen[influential])]),
        block.transposed_times(posterior.residual, block.weighted(posterior.scores)),
        block.weighted_counts,
        block.weighted_squares(posterior.residual),
        np.zeros(block.n_columns),
        scores.T @ scores,
        float(block.weighted(posterior.log_dets[:, None]).sum()),
    )
    return sums, posterior.hole_scatter(holed)


def update_weights(
    sums: Statistics[Curvature],
    model: FactorModel,
    shares: Floats,
    prior: LoadingPrior,
    noise: Floats,
) -> tuple[FactorModel, float]:
    """Return the model with this noise and new weights, and Σ −ln det of their covariances."""
    (d, size), local = model.weights.shape, prior.local_precisions[:, None]
    # In a fold that lacks a rare label, that label's component has no scores.
    moments = sums.score_moments + 1e-6 * sums.score_moments[-1, -1] * np.eye(size)
    if not prior.mean_variance:
        moments[-1, :-1] = moments[:-1, -1] = 0
    root = np.linalg.cholesky(moments)
    spectrum, rotation = np.linalg.eigh(root.T @ prior.covariance @ root)
    axes = linalg.solve_triangular(root.T, rotation, check_finite=False)
    from_prior = local / np.maximum(spectrum, 1e-40)
    variances = 1 / ((shares / noise)[:, None] + from_prior)
    log_det = 2 * d * np.log(root.diagonal()).sum() - np.log(variances).sum()

    gradient = sums.products / noise[:, None] - local * (model.weights @ prior.precision)
    inverse = 1 / (1 / noise[:, None] + from_prior)
    steps = gradient @ axes * inverse
    scores, seen = (np.vstack(parts) for parts in zip(*sums.moments.influential, strict=True))
    scores = scores @ axes
    for j in np.flatnonzero(~seen.all(axis=0) & (shares >= _THIN)):
        # Woodbury's identity takes the rows that lack this column out of its curvature.
        lacking = scores[seen[:, j] == 0]
        images = lacking * inverse[j]
        middle = noise[j] * np.eye(len(lacking)) - images @ lacking.T
        steps[j] += np.linalg.solve(middle, lacking @ steps[j]) @ images
    steps = steps @ axes.T
    for j, lower in zip(np.flatnonzero(shares < _THIN), sums.moments.thin_moments, strict=True):
        gram = packed.unpack(lower, size) + 1e-6 * sums.counts[j] * np.eye(size)
        steps[j] = np.linalg.solve(gram / noise[j] + local[j] * prior.precision, gradient[j])
    steps[:, -1] *= prior.mean_variance > 0
    weights, covariances = model.weights + steps, DiagonalCovariances(axes, variances)
    return replace(model, weights=weights, covariances=covariances, noise=noise), log_det
