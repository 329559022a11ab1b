"""The two halves of a sweep, where each column's weights have a full covariance of their own."""

from dataclasses import replace

import numpy as np

from rankfill._factor_fit.priors import LoadingPrior
from rankfill._factor_fit.statistics import Statistics
from rankfill._kernels import packed
from rankfill._model import FactorModel, FullCovariances
from rankfill._model.score_side import ScorePosterior
from rankfill._observed import Block
from rankfill._types import Floats


def statistics(block: Block, model: FactorModel) -> Statistics[Floats]:
    """Infer the block's rows, and sum what they tell about each column."""
    if not block.row_counts.all():
        block = block.take_rows(block.row_counts > 0)
    posterior, size = ScorePosterior(block, model), model.rank + 1
    patterns, by_row, residual = posterior.patterns, posterior.covariances, posterior.residual
    if patterns is not block or block.weights is not None:
        by_row *= np.bincount(posterior.places, block.weights, len(by_row))[:, None]
    packed.add_outer(by_row, posterior.places, block.weighted(posterior.scores, 0.5))
    moments = patterns.transposed_times(patterns.mask, by_row)
    products = block.transposed_times(block.values, block.weighted(posterior.scores))
    squares = block.weighted_squares(residual)
    fitted_squares = (
        squares - block.value_squares + 2 * np.einsum("ja,ja->j", products, model.weights)
    )
    expected = packed.paired_traces(moments, model.cell_precisions, packed.repeats(size))
    return Statistics(
        moments,
        products,
        block.weighted_counts,
        squares,
        expected - fitted_squares / model.noise,
        packed.unpack(by_row.sum(axis=0), size),
        float(block.weighted(posterior.log_dets[:, None]).sum()),
    )


def update_weights(
    sums: Statistics[Floats], model: FactorModel, prior: LoadingPrior, noise: Floats
) -> tuple[FactorModel, float]:
    """Return the model with this noise and new weights, and Σ −ln det of their covariances.

    The new covariances take the place of `sums.moments`.
    """
    d, size = model.weights.shape
    base, lower = packed.pack(prior.precision), sums.moments
    factors = np.column_stack([1 / noise, prior.local_precisions])
    log_det = float(packed.invert_in_place(lower, size, base, factors).sum())
    weights = packed.packed_times(lower, np.arange(d), sums.products / noise[:, None])
    weights[:, -1] *= prior.mean_variance > 0
    return replace(model, weights=weights, covariances=FullCovariances(lower), noise=noise), log_det
