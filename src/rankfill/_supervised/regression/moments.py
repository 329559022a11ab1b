"""The passes of a regression: each row's scores on the axes, summed with its targets by fold."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rankfill._base.progress import report
from rankfill._base.types import Bools, Floats
from rankfill._distribution.filled_rows import FillBounds, FilledRows
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._supervised.loss import SquaredLoss
from rankfill._table import Block
from rankfill._table.folds import Folds
from rankfill._validation.fit import Fit

# A pass with so many axes costs about as much as inferring the rows' scores.
_FIRST_AXES = 128


def first_width(fit: Fit) -> int:
    """Return how many axes to try first, in a table that is too large for all."""
    return max(_FIRST_AXES, 2 * fit.model.factors.rank)


def scores_of(
    block: Block, model: FactorModel, axes: Floats, bounds: FillBounds | None = None
) -> Floats:
    """Return (n, m) those of the filled rows, on (d, m) axes."""
    return FilledRows(infer(block, model), bounds).times(axes)


class Moments(NamedTuple):
    """Weighted sums over rows. Here u is a 1 followed by a row's scores."""

    grams: Floats
    """(1 + incomplete, m + 1, m + 1) Σ uuᵀ over all rows, and then for each target with holes."""
    products: Floats
    """(t, m + 1) Σ y·u."""
    squares: Floats


@dataclass(frozen=True, eq=False)
class Design:
    """How a standardised block becomes the two sides of a regression."""

    axes: list[Floats]
    """(d, m) without each fold, and last with all."""
    bounds: FillBounds | None
    loss: SquaredLoss
    incomplete: Bools
    """(t,) the targets that have holes."""
    folds: Folds
    training_scores: Floats | None
    """(n, m) where the regression is on a solution's own rows, as in Algorithm 1."""

    def splits(self, fit: Fit, y: Floats) -> list[tuple[Moments, Moments]]:
        """Return each fold's training and held-out sums. A last fold holds nothing out."""
        table, folds = fit.table.with_targets(y), range(self.folds.count + 1)
        if fit.models.are_one:
            passes = [(fit.model.factors, folds)]
        else:
            models = [*map(fit.models.without, folds[:-1]), fit.model.factors]
            passes = [(model, folds[fold : fold + 1]) for fold, model in enumerate(models)]
        report("Cross-validating the regression")
        return [split for args in passes for split in table.sum(_split_moments, self, *args)]

    def gram(self, moments: Moments, target: int) -> Floats:
        """Return (m + 2, m + 2) the sums of the products of u and one target, which is last."""
        place = self.incomplete[: target + 1].sum() * self.incomplete[target]
        products = moments.products[[target]]
        return np.block([[moments.grams[place], products.T], [products, moments.squares[target]]])


def _split_moments(
    block: Block, design: Design, model: FactorModel, folds: range
) -> tuple[tuple[Moments, Moments], ...]:
    assert block.targets is not None
    scores, targets = scores_of(block, model, design.axes[folds[0]], design.bounds), block.targets
    training = scores if design.training_scores is None else design.training_scores[block.rows]

    def moments(scores: Floats, rows: Bools) -> Moments:
        u, y = (
            np.column_stack([np.ones(rows.sum()), scores[rows]]),
            design.loss.truth(targets[rows]),
        )
        if block.weights is not None:
            u, y = (each * np.sqrt(block.weights[rows, None]) for each in (u, y))
        parts = [u, *(u[known] for known in ~np.isnan(y.T[design.incomplete]))]
        y = np.nan_to_num(y)
        return Moments(np.array([part.T @ part for part in parts]), y.T @ u, (y**2).sum(axis=0))

    splits = np.equal.outer(folds, design.folds.assign(block.rows))
    return tuple((moments(training, ~held), moments(scores, held)) for held in splits)
