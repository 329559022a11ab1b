"""The noise that held-out groups show, below which that of new rows must not fall."""

from dataclasses import replace

import numpy as np

from rankfill._base.types import Floats
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._table import Block
from rankfill._validation.fold_models import FoldModels


def noise_factor(models: FoldModels) -> float:
    """Return how many times the model's noise the held-out rows clearly have; at least 1.

    A median is used, since a row that contradicts the model gets a noise of its own.
    """
    rows, ratios = np.hstack(models.measured(_row_ratios))
    n_groups = np.unique(models.folds.group_of(rows.astype(np.intp))).size
    # This quantile lies two standard errors below the median.
    level = 0.5 - 1 / np.sqrt(max(n_groups, 1))
    return max(float(np.quantile(ratios, level)), 1.0) if level > 0 else 1.0


def with_noise_times(factor: float, model: FactorModel) -> FactorModel:
    """Return the model with more noise, and with weights that are as much less certain."""
    covariances = model.covariances.scaled(factor)
    return replace(model, noise=model.noise * factor, covariances=covariances)


def with_noise_at_least(least: Floats, model: FactorModel) -> FactorModel:
    """Return the model with no less than this (d,) noise."""
    return replace(model, noise=np.maximum(model.noise, least))


def _row_ratios(block: Block, model: FactorModel) -> list[Floats]:
    """Return rows, and their squared residuals over what noise and uncertain weights explain."""
    posterior = infer(block, model)
    block = posterior.block
    dof = posterior.residual_dof - (posterior.cell_counts - block.row_counts)
    squares = block.row_sums(posterior.residual**2 / block.by_column(model.unique_variance))
    return [np.array([block.rows, squares / dof.clip(min=1)])[:, dof >= 1]]
