"""Choose the side from which a block's posterior is cheaper. Both give the same result."""

from rankfill._factor.bounded import BoundedPosterior
from rankfill._factor.hole_side import HolePosterior
from rankfill._factor.model import FactorModel
from rankfill._factor.posterior import Posterior
from rankfill._factor.score_side import ScorePosterior
from rankfill._factor.weights import DiagonalCovariances
from rankfill._table import Block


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
