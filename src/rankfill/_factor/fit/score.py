"""The held-out score: the log predictive density of cells that a model has not seen."""

import numpy as np

from rankfill._base.types import Floats
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._factor.posterior import LEAST_NOISE
from rankfill._factor.row_noise import contradicting
from rankfill._table import Block, Observed
from rankfill._table.blocks import with_weights


def log_density(errors: Floats, variances: Floats) -> Floats:
    """Return the normal log density of each error, less a constant."""
    return -0.5 * (np.log(variances) + errors**2 / variances)


def held_out_score(held: Observed, model: FactorModel, hole_shares: Floats) -> float:
    """Return the mean over the cells of some rows, each given the rest of its row; NaN if none.

    The variances are moved halfway to their mean, and get the one factor that suits them best.
    Half of the weight follows the columns' `hole_shares`, since that is where fills are needed.
    """
    model = model.with_noise(np.maximum(model.noise, LEAST_NOISE))
    importance = hole_shares + hole_shares.mean() + 1e-12
    errors, variances, weights, sampling = np.hstack(
        held.sum(_left_out, model, importance, held.weights)
    )
    if not errors.size:
        return np.nan
    # Otherwise the cells that an exact relation fixes would decide everything.
    variances += np.average(variances, weights=sampling)
    scale = np.average(errors**2 / variances, weights=weights) + 1e-100
    return float(np.average(log_density(errors, variances * scale), weights=weights))


def _left_out(
    block: Block, model: FactorModel, importance: Floats, sampling: Floats | None
) -> list[Floats]:
    exact = with_weights(block, sampling).exact()
    of_rows, seen = exact.mask * exact.by_row(exact.row_weights), exact.mask > 0
    weights = (of_rows * exact.by_column(importance))[seen]
    return [np.vstack([left_out_errors(block, model), weights, of_rows[seen]])]


def left_out_errors(block: Block, model: FactorModel) -> Floats:
    """Return (2, cells) each exact cell's error given the rest of its row, and its variance."""
    posterior = infer(block, model)
    block, seen = posterior.block, posterior.block.mask > 0
    figures: Floats = np.array([cells[seen] for cells in posterior.leave_one_out()])
    # As in a prediction. Otherwise one row with a rare label or value could decide everything.
    for rows, noisy in contradicting(posterior):
        places = np.broadcast_to(block.by_row(np.arange(block.n_rows)), seen.shape)[seen]
        figures[:, np.isin(places, rows)] = np.array(noisy.leave_one_out())[:, noisy.block.mask > 0]
    return figures
