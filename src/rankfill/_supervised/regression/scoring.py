"""Predict a regression's rows from their folds, and find the targets that are far off.

Of a large table there is a sample, which could miss the few rows with most of the error. So the
rows with large errors are a stratum of their own, and all count.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from scipy import special

from rankfill._base.types import Bools, Floats, Ints
from rankfill._supervised.blend import Blend
from rankfill._supervised.held_out import KEPT_ROWS, HeldOutTargets
from rankfill._supervised.loss import SquaredLoss
from rankfill._supervised.regression.predictor import joined_outputs
from rankfill._supervised.task import OutOfFold, Task
from rankfill._table import Block
from rankfill._table.cells import Cells
from rankfill._table.sampling import are_sampled, row_budget
from rankfill._validation.contamination import LEAST_LIMIT, cell_limits

# Fewer errors cannot show what an ordinary one is.
_FEWEST_TARGETS = 10
# Errors below this share of the target's spread are rounding.
_LEAST_ERROR = 1e-6
# The number of a table's targets that normal errors would name by chance.
_FALSE_ALARMS = 0.05


@dataclass(frozen=True, eq=False)
class UnusualTargets:
    """Each field has one entry for each such value, in the order of the rows."""

    rows: Annotated[Ints, "far"]
    targets: Annotated[Ints, "far"]
    observed: Annotated[Floats, "far"]
    predicted: Annotated[Floats, "far"]
    distances: Annotated[Floats, "far"]
    """In standard deviations of an ordinary row's error."""


@dataclass(frozen=True, eq=False)
class Scored:
    """The arrays are (rows, t), for the rows of `held_out`, and of the standardised targets."""

    held_out: HeldOutTargets
    residuals: Floats
    hole_variances: Floats
    distances: Floats
    """The residuals, in standard deviations of an ordinary row's."""
    are_kept: Bools
    """(rows,) which are in the plain sample that the estimator keeps."""

    @property
    def are_ordinary(self) -> Bools:
        """The targets in that sample that are known, and that the fit has not dropped."""
        return self.are_kept[:, None] & ~np.isnan(self.residuals) & ~self.held_out.are_dropped

    @property
    def are_outlying(self) -> Bools:
        """They are judged as cells are, so that a long tail is not taken for outliers."""
        seen = self.are_ordinary
        lower, upper = cell_limits(self.distances[seen], np.nonzero(seen)[1], seen.sum(axis=0))
        are_far: Bools = (self.distances < -lower) | (self.distances > upper)
        return are_far | self.held_out.are_dropped

    def unusual(self, held_out: HeldOutTargets) -> UnusualTargets:
        """List those and any others beyond chance, in the units that they have in `held_out`.

        To name a target costs nothing, so a long tail is no excuse here.
        """
        counts = self.held_out.multiples @ ~np.isnan(self.residuals)
        # Student's t allows for a small table.
        by_chance = -special.stdtrit(counts / 2 + 1, _FALSE_ALARMS / (2 * counts.sum()))
        places, targets = far = np.nonzero(self.are_outlying | (np.abs(self.distances) > by_chance))
        values = held_out.truth[far], held_out.predicted[far], np.abs(self.distances[far])
        return UnusualTargets(held_out.rows[places], targets, *values)


def scored(task: Task, blends: Sequence[Sequence[Blend]], dropped: Cells) -> Scored:
    """Score each target's blends of the folds, which were fitted without `dropped` targets."""
    loss = task.loss
    assert isinstance(loss, SquaredLoss)
    by_fold = [[blend.pruned() for blend in fold] for fold in zip(*blends, strict=True)]
    predict = task.out_of_fold([partial(joined_outputs, fold) for fold in by_fold])

    def held_out(variances: Floats | None) -> Scored:
        parts = task.table.with_targets(task.y).sum(_held_out, predict, loss, variances)
        rows, chances, targets, outputs = map(np.concatenate, zip(*parts, strict=True))
        residuals, from_holes = loss.truth(targets) - outputs[:, 0], outputs[:, 1]
        if variances is None:
            variances = _ordinary_variances(residuals, from_holes)
        predicted = outputs[:, 0] * loss.units + loss.shifts
        multiples = task.fit.raw.weights_of(rows) / chances
        held = HeldOutTargets(rows, targets, predicted, multiples, False, dropped)
        are_kept = are_sampled(rows, loss.chances(targets, KEPT_ROWS), predict.folds.seed)
        return Scored(
            held, residuals, from_holes, residuals / np.sqrt(variances + from_holes), are_kept
        )

    sample = held_out(None)
    if loss.counts.max() <= row_budget(1):
        return sample
    return held_out(_ordinary_variances(sample.residuals, sample.hole_variances))


def _held_out(
    block: Block, predict: OutOfFold, loss: SquaredLoss, variances: Floats | None
) -> list[tuple[Ints, Floats, Floats, Floats]]:
    """Predict the sample. Given the ordinary `variances`, add the rows with large errors."""
    targets = block.targets
    assert targets is not None
    chances = loss.chances(targets, row_budget(1))
    if variances is not None:
        values, from_holes, _ = predict(block).swapaxes(0, 1)
        are_far = np.abs(loss.truth(targets) - values) > LEAST_LIMIT * np.sqrt(
            variances + from_holes
        )
        chances[are_far.any(axis=1)] = 1
    taken = are_sampled(block.rows, chances, predict.folds.seed)
    return [(block.rows[taken], chances[taken], targets[taken], predict(block.take_rows(taken)))]


def _ordinary_variances(residuals: Floats, hole_variances: Floats) -> Floats:
    """Return (t,) the errors' variance less the holes', which a few outliers do not change.

    It is the one under which three quarters of the (rows, t) residuals are as small as normal ones.
    """
    variances = np.full(residuals.shape[1], np.inf)
    for target in np.flatnonzero(np.isfinite(residuals).sum(axis=0) >= _FEWEST_TARGETS):
        squares = (residuals[:, target].clip(-1e100, 1e100) / special.ndtri(0.875)) ** 2
        needed, total = np.nanquantile([squares - hole_variances[:, target], squares], 0.75, axis=1)
        variances[target] = max(needed, total / 4, _LEAST_ERROR**2)
    return variances
