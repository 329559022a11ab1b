"""New components for the refit, along the top singular vectors of its residual."""

import numpy as np
from scipy import linalg

from rankfill._base.types import Floats
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._numerics.eigen import subspace_iteration
from rankfill._table import Block, Observed

# Each is a pass, and the sweeps that follow correct a rough direction.
_POWER_STEPS = 3


def grown(table: Observed, model: FactorModel, counts: Floats, rank: int, seed: int) -> FactorModel:
    """Add components with standard scores, up to this `rank`."""
    k, more, counts = model.rank, rank - model.rank, np.maximum(counts, 1)
    # Dividing by the root of the cells per row and per column keeps dense regions from dominating.
    balance = 1 / np.sqrt(counts * model.noise)[:, None]
    residual = table.apply(_residual, model)
    images = subspace_iteration(
        lambda probes: balance * residual.sum(_gram_times, balance * probes),
        np.random.default_rng([seed, k]).standard_normal((counts.size, more + 4)),
        _POWER_STEPS,
    )
    directions, squares, _ = np.linalg.svd(images, full_matrices=False)
    sizes = np.sqrt(np.maximum(squares[:more], 1e-12) * counts.sum())
    loadings = directions[:, :more] * sizes * np.sqrt(model.noise / counts)[:, None]
    return FactorModel(
        np.hstack([model.loadings, loadings, model.weights[:, k:]]),
        model.covariances.padded(more),
        model.noise,
        np.pad(model.score_mean, (0, more)),
        linalg.block_diag(model.score_covariance, np.eye(more)),
    )


def _residual(block: Block, model: FactorModel) -> Block:
    posterior = infer(block, model)
    return posterior.block.with_values(posterior.residual)


def _gram_times(block: Block, probes: Floats) -> Floats:
    images = block.times(block.values, probes) / np.maximum(block.row_counts, 1)[:, None]
    return block.transposed_times(block.values, block.weighted(images))
