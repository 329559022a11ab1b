"""A predictor's held-out predictions, their scores, and the comparison of two predictors."""

from dataclasses import dataclass, field, replace

import numpy as np

from rankfill._base.scaling import binary_unit, nonzero
from rankfill._base.types import Bools, Floats, Ints
from rankfill._supervised.classification.loss import LogLoss
from rankfill._supervised.loss import SquaredLoss
from rankfill._table.cells import Cells
from rankfill._table.folds import Folds
from rankfill._validation.comparison import Step, compare

KEPT_ROWS = 5000
"""An estimator keeps about so many held-out predictions: enough to plot, and small to save."""


@dataclass(frozen=True, eq=False)
class HeldOutTargets:
    """Of all rows or, in a large table, of a sample and the rows with large errors."""

    rows: Ints
    truth: Floats
    """(rows, t) numbers on their working scale, NaN where unknown; or indicators of classes."""
    predicted: Floats
    multiples: Floats
    """How many rows of the table each stands for, times its sampling weight."""
    are_classes: bool
    dropped: Cells = field(default_factory=Cells)
    """The rows and the targets that the fit has not learned from."""
    label_effects: Floats | None = None
    """(t, expanded) what each class of a category adds to an average row's prediction."""

    @property
    def are_dropped(self) -> Bools:
        """(rows, t) which targets are among those `dropped`."""
        marks, here = np.zeros(self.truth.shape, bool), np.isin(self.dropped.rows, self.rows)
        places = np.searchsorted(self.rows, self.dropped.rows[here])
        marks[places, self.dropped.columns[here]] = True
        return marks

    @property
    def rmse(self) -> Floats:
        """(t,) the root mean squared errors."""
        return _root_mean_squares(self.truth - self.predicted, self.multiples)

    @property
    def r2(self) -> Floats:
        """(t,) the share of the variance that is predicted; NaN for a constant target."""
        above_least = self.truth - np.nanmin(self.truth, axis=0)
        deviations = above_least - _means(above_least, self.multiples)
        spreads = _root_mean_squares(deviations, self.multiples)
        return 1 - (self.rmse / np.where(spreads > 0, spreads, np.nan)) ** 2

    def of_target(self, target: int) -> "HeldOutTargets":
        """Return those of one target that is a number."""
        rows, one = self.dropped.rows[self.dropped.columns == target], np.s_[:, [target]]
        dropped = Cells(rows, 0 * rows)
        return replace(self, truth=self.truth[one], predicted=self.predicted[one], dropped=dropped)

    def compared_with(self, name: str, other: "HeldOutTargets", folds: Folds) -> Step:
        """Compare the log losses or the squared errors of the rows that both have."""
        rows, ours, theirs = np.intersect1d(self.rows, other.rows, return_indices=True)
        truth, both = self.truth[ours], np.array([other.predicted[theirs], self.predicted[ours]])
        # A row is in both with the lesser of its two chances.
        multiples = np.maximum(self.multiples[ours], other.multiples[theirs])
        if self.are_classes:
            without, with_step = multiples * LogLoss.of(truth, both)
            return compare(name, without, with_step, folds.group_of(rows))

        def losses(are_clipped: Bools) -> Floats:
            targets = np.where(are_clipped, truth.clip(both.min(axis=0), both.max(axis=0)), truth)
            units = _root_mean_squares(targets - both[0], multiples)
            units[units == 0] = 1
            return multiples * SquaredLoss.of(targets / units, both / units)

        # A target that a fit has dropped is far from both, and would dwarf the other rows. It must
        # not raise the total, unless both drop it. In the rule, it counts by the gap between them.
        dropped = self.are_dropped[ours], other.are_dropped[theirs]
        totals = losses(dropped[0] & dropped[1]).sum(axis=1)
        without, with_step = losses(dropped[0] | dropped[1])
        step = compare(name, without, with_step, folds.group_of(rows))
        return replace(step, kept=step.kept and bool(totals[1] < totals[0]))


def _means(values: Floats, weights: Floats) -> Floats:
    """Return those of the columns of (n, t) values with NaN."""
    means: Floats = weights @ np.nan_to_num(values) / nonzero(weights @ ~np.isnan(values))
    return means


def _root_mean_squares(values: Floats, weights: Floats) -> Floats:
    """The squares themselves may overflow."""
    unit = binary_unit(np.abs(np.nan_to_num(values)).max(axis=0, initial=0))
    return np.sqrt(_means((values / unit) ** 2, weights)) * unit
