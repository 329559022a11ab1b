"""Block functions for the covariance that a table is expected to have, given its observed cells."""

import numpy as np

from rankfill._kernels import packed
from rankfill._model import FactorModel, Posterior
from rankfill._observed import Block
from rankfill._types import Floats

_SCRATCH_NUMBERS = 2**21


def scatter_times(block: Block, model: FactorModel, right: Floats, with_holes: bool) -> Floats:
    """Multiply Σ (row − mean)(row − mean)ᵀ by (d, m), with or without the holes' own variance."""
    posterior = model.infer(block)
    product = posterior.centred_transposed_times(posterior.centred_times(right))
    holes = block.n_rows - block.column_counts
    if with_holes and holes.any():
        product += (holes * model.noise)[:, None] * right + _score_doubt_times(posterior, right)
    return product


def _score_doubt_times(posterior: Posterior, right: Floats) -> Floats:
    """Multiply Σ_i H_i W S_i Wᵀ H_i by (d, m), where H_i keeps row i's holes."""
    loadings, patterns = posterior.model.loadings, posterior.block.patterns[0]
    d, k = loadings.shape
    counts, places = posterior.pattern_counts, np.arange(patterns.n_rows)
    step = max(1, _SCRATCH_NUMBERS // (k * max(d, patterns.n_rows)))
    product = np.empty_like(right)
    for first in range(0, right.shape[1], step):
        part = right[:, first : first + step]
        m = part.shape[1]
        pairs = (part[:, :, None] * loadings[:, None, :]).reshape(d, m * k)
        levers = (pairs.sum(axis=0) - patterns.times(patterns.mask, pairs)) * counts[:, None]
        spread = packed.packed_times(posterior.covariances, places.repeat(m), levers.reshape(-1, k))
        spread = spread.reshape(-1, m * k)
        by_column = spread.sum(axis=0) - patterns.transposed_times(patterns.mask, spread)
        product[:, first : first + m] = np.einsum(
            "jmk,jk->jm", by_column.reshape(d, m, k), loadings
        )
    return product


def expected_squares(block: Block, model: FactorModel) -> Floats:
    """Return (d,) Σ E[(x − mean)²]: the cell itself where it is observed, else the model's."""
    posterior, patterns, k = model.infer(block), block.patterns[0], model.rank
    width = k * (k + 1) // 2
    moments = posterior.covariances[:, :width] * posterior.pattern_counts[:, None]
    packed.add_outer(moments, posterior.places, np.ascontiguousarray(posterior.scores[:, :k]))
    at_holes = moments.sum(axis=0) - patterns.transposed_times(patterns.mask, moments)
    outer = np.zeros_like(at_holes)
    packed.add_outer(outer, np.arange(len(outer)), np.ascontiguousarray(model.loadings))
    holes = block.n_rows - block.column_counts
    unseen = np.where(holes > 0, (at_holes * outer) @ packed.repeats(k) + holes * model.noise, 0)
    centred = block.standardized(model.weights[:, -1], np.ones(block.n_columns))
    return block.column_sums(centred.values**2) + unseen
