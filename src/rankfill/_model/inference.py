"""Choose the side from which a block's posterior is cheaper. Both give the same result."""

from rankfill._model.bounded import BoundedPosterior
from rankfill._model.factor import FactorModel
from rankfill._model.hole_side import HolePosterior
from rankfill._model.posterior import Posterior
from rankfill._model.score_side import ScorePosterior
from rankfill._model.weights import DiagonalCovariances
from rankfill._observed import Block


def infer(block: Block, model: FactorModel) -> Posterior:
    """Return the posterior of each row of a standardised block."""
    if isinstance(model.covariances, DiagonalCovariances) and not block.has_bounds:
        holes = block.n_columns - block.row_counts
        if holes @ holes <= block.n_rows * (2 * model.rank) ** 2:
            return HolePosterior(block, model)
    return infer_scores(block, model)


def infer_scores(block: Block, model: FactorModel) -> ScorePosterior:
    """Return it from the side of the scores, which alone can take bounded cells."""
    return (BoundedPosterior if block.has_bounds else ScorePosterior)(block, model)
