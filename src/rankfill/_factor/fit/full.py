"""The two halves of a sweep, where each column's weights have a full covariance of their own."""

from dataclasses import replace

import numpy as np

from rankfill._base.types import Floats
from rankfill._factor.bounded import BoundedPosterior
from rankfill._factor.fit.priors import LoadingPrior
from rankfill._factor.fit.statistics import Statistics
from rankfill._factor.inference import infer_scores
from rankfill._factor.model import FactorModel
from rankfill._factor.weights import FullCovariances
from rankfill._kernels import packed
from rankfill._table import Block
from rankfill._table.table import combine


def statistics(block: Block, model: FactorModel) -> Statistics[Floats]:
    """Infer the block's rows, and sum what they tell about each column."""
    if not block.row_counts.all():
        block = block.take_rows(block.row_counts > 0)
    posterior, size = infer_scores(block, model), model.rank + 1
    block = posterior.block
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
    expected = packed.paired_traces(moments, model.second_moments, packed.repeats(size))
    sums = Statistics(
        moments,
        products,
        block.weighted_counts,
        squares,
        (expected - fitted_squares) / model.noise,
        packed.unpack(by_row.sum(axis=0), size),
        float(block.weighted(posterior.log_dets[:, None]).sum()),
    )
    if isinstance(posterior, BoundedPosterior):
        return combine(sums, _of_bounded_cells(posterior, by_row))  # type: ignore[no-any-return]
    return sums


def _of_bounded_cells(posterior: BoundedPosterior, score_moments: Floats) -> Statistics[Floats]:
    """Each counts as a share of an exact cell. That is Newton's step, where EM would crawl."""
    cells, shares, size = posterior.bounded, posterior.shares, posterior.model.rank + 1
    noise = cells.by_column(posterior.model.noise)
    leverages, total = shares * posterior.fit_variance / noise, cells.weighted_sums
    return Statistics(
        cells.transposed_times(shares, score_moments),
        cells.transposed_times(
            shares * posterior.fit + posterior.moves, cells.weighted(posterior.scores)
        ),
        total(shares),
        total(posterior.moves**2),
        total(shares * leverages),
        np.zeros((size, size)),
        # This cancels what `row_bound` makes of the sums above, beyond the cells' likelihood.
        float(total((1 - shares) * leverages - shares * np.log(noise)).sum()),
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
