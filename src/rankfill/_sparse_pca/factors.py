"""What sparse PCA asks of a factor model of the columns in and near its components."""

import numpy as np

from rankfill._covariance.operators import Symmetric, leading_dense
from rankfill._kernels import packed
from rankfill._model import Calibration, FactorModel, LowRankModel, RatioLaw, Units
from rankfill._model.calibration import ErrorLaw
from rankfill._observed import Block
from rankfill._types import Floats, Ints

_LEAST_NOISE = 1e-4


def factors_of(cov: Symmetric, rows: Floats, rank: int, size: Floats) -> FactorModel:
    """Model a complete table's columns, divided by `size`, by their leading correlations.

    `rows`, (k, w), start the subspace iteration.
    """
    rank = max(1, min(rank, cov.size - 1))
    image = np.random.default_rng(0).standard_normal((min(rank + 2, cov.size), cov.size))
    image[: len(rows)] = rows[: len(image)]
    for _ in range(3):
        basis = np.linalg.qr(image.T)[0].T
        image = cov.times(basis / size) / size
    values, mix = leading_dense(image @ basis.T, rank)
    rest = max(_LEAST_NOISE, (cov.size - values.sum()) / max(cov.size - rank, 1))
    loadings = (mix @ basis).T * np.sqrt(np.maximum(values - rest, 0))
    noise = np.maximum(1 - np.square(loadings).sum(axis=1), max(_LEAST_NOISE, rest / 10))
    return FactorModel.standard(np.column_stack([loadings, np.zeros(cov.size)]), noise)


def placed(factors: FactorModel, columns: Ints, shift: Floats, size: Floats) -> LowRankModel:
    """Return `factors` as a model of `(table − shift)[:, columns] / size`."""
    scale, modelled = np.ones(len(shift)), np.zeros(len(shift), dtype=bool)
    scale[columns], modelled[columns] = size, True
    units = Units(shift, scale, modelled, np.zeros(len(shift), dtype=bool))
    # Only its fills are used, so its uncertainty needs no calibration.
    gaussian = Calibration(ErrorLaw.of(np.empty(0)), 0.0, RatioLaw(), RatioLaw())
    return LowRankModel(units, factors, gaussian)


def expected_scores(block: Block, model: LowRankModel, weights: Floats, offset: Floats) -> Floats:
    """Return E[row]·weightsᵀ − offset, (n, k), for rows standardised by the model's units."""
    block = model.units.standardize(block)
    if (block.row_counts == block.n_columns).all():
        return block.times(block.values, weights.T) - offset
    posterior = model.factors.infer(block)
    modelled = posterior.scores @ (weights @ model.factors.weights).T
    return modelled + block.times(posterior.residual, weights.T) - offset


def expected_moments(block: Block, model: FactorModel) -> tuple[Floats, Floats]:
    """Return the expected sum of the rows, (w,), and of their outer products, (w, w)."""
    posterior = model.infer(block)
    holes = block.with_values(0 * block.values).overlay(np.ones((block.n_rows, block.n_columns)))
    filled = block.overlay(posterior.fitted())
    moments = filled.T @ filled + np.diag(holes.sum(axis=0) * model.noise)
    unsure = holes.any(axis=1)
    variances, axes = np.linalg.eigh(packed.unpack(posterior.covariances, model.rank))
    roots = (axes * np.sqrt(np.maximum(variances, 0))[:, None, :])[posterior.places[unsure]]
    for root in roots.transpose(2, 0, 1):
        error = (root @ model.loadings.T) * holes[unsure]
        moments += error.T @ error
    return filled.sum(axis=0), moments
