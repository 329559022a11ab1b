"""New components for the refit, along the top singular vectors of its residual."""

import numpy as np

from rankfill._model import FactorModel
from rankfill._observed import Block, Observed
from rankfill._solvers.spectrum import orthonormal
from rankfill._types import Floats

_POWER_STEPS = 3


def grown(table: Observed, model: FactorModel, counts: Floats, more: int, seed: int) -> FactorModel:
    """Add `more` components to a model with standard scores."""
    # Dividing by the root of the cells per row and per column keeps dense regions from dominating.
    balance = 1 / np.sqrt(counts * model.noise)[:, None]
    images = np.random.default_rng([seed, model.rank]).standard_normal((counts.size, more + 4))
    for _ in range(_POWER_STEPS):
        probes = orthonormal(images)
        images = balance * table.sum(_residual_gram_times, model, balance * probes)
    directions, squares, _ = np.linalg.svd(images, full_matrices=False)
    sizes = np.sqrt(np.maximum(squares[:more], 1e-12) * counts.sum())
    loadings = directions[:, :more] * sizes * np.sqrt(model.noise / counts)[:, None]

    k, size = model.rank, model.rank + more
    weights = np.hstack([model.loadings, loadings, model.weights[:, k:]])
    covariances = np.zeros((counts.size, (size + 1) * (size + 2) // 2))
    covariances[:, : k * (k + 1) // 2] = model.covariances[:, : -k - 1]
    covariances[:, -size - 1 : -more - 1] = model.covariances[:, -k - 1 : -1]
    covariances[:, -1] = model.covariances[:, -1]
    return FactorModel.standard(weights, model.noise, covariances)


def _residual_gram_times(block: Block, model: FactorModel, probes: Floats) -> Floats:
    residual = model.infer(block).residual
    images = block.times(residual, probes) / np.maximum(block.row_counts, 1)[:, None]
    return block.transposed_times(residual, images)
