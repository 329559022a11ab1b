"""A predictor's held-out predictions, and the comparison of two predictors by them."""

from dataclasses import dataclass, field, replace

import numpy as np

from rankfill._base.scaling import binary_unit
from rankfill._base.types import Bools, Floats, Ints
from rankfill._table.cells import Cells
from rankfill._table.folds import Folds
from rankfill._validation.comparison import Step, compare


@dataclass(frozen=True, eq=False)
class HeldOutTargets:
    """Of all rows or, in a large table, a sample that is the same for every fit."""

    rows: Ints
    truth: Floats
    """(rows, t) numbers on their working scale, NaN where unknown; or indicators of classes."""
    predicted: Floats
    are_classes: bool
    dropped: Cells = field(default_factory=Cells)
    """The rows and the targets that the fit has not learned from."""
    far: tuple[Cells, Floats] = field(default_factory=lambda: (Cells(), np.empty(0)))
    """The unusual targets of the whole table, and their residuals."""
    label_effects: Floats | None = None
    """(t, expanded) what each class of a category adds to an average row's prediction."""

    def residuals(self) -> tuple[Ints, Floats, Floats]:
        """Return the sampled and the unusual rows, their (rows, t) residuals, and (t,) units."""
        (far, misses), own = self.far, self.truth - self.predicted
        rows = np.union1d(self.rows, far.rows)
        residuals = np.zeros((rows.size, own.shape[1]))
        residuals[np.searchsorted(rows, self.rows)] = np.nan_to_num(own)
        residuals[np.searchsorted(rows, far.rows), far.columns] = misses
        return (
            rows,
            residuals,
            np.ones(own.shape[1]) if self.are_classes else _root_mean_squares(own),
        )

    def of_target(self, target: int) -> "HeldOutTargets":
        """Return those of one target that is a number."""
        rows, own = self.dropped.rows[self.dropped.columns == target], np.s_[:, [target]]
        dropped = Cells(rows, 0 * rows)
        return replace(self, truth=self.truth[own], predicted=self.predicted[own], dropped=dropped)

    def is_better_than(self, other: "HeldOutTargets", folds: Folds) -> bool:
        """Tell whether the step from `other` to these is accepted."""
        return self.compared_with("", other, folds).kept

    def compared_with(self, name: str, other: "HeldOutTargets", folds: Folds) -> Step:
        """Compare the log losses or the squared errors of the rows that both have."""
        rows, ours, theirs = np.intersect1d(self.rows, other.rows, return_indices=True)
        truth, both = self.truth[ours], np.array([other.predicted[theirs], self.predicted[ours]])
        groups = folds.group_of(rows)
        if self.are_classes:
            without, with_step = -np.log((both * truth).sum(axis=2).clip(min=1e-300))
            return compare(name, without, with_step, groups)
        # A target that a fit refutes is far from both, and would dwarf the other rows. It must not
        # raise the total, unless both refute it. In the rule, it counts by the gap between the two.
        dropped = self._are_dropped[ours], other._are_dropped[theirs]
        nearest = truth.clip(both.min(axis=0), both.max(axis=0))
        by_both, by_either = (
            np.where(of(*dropped), nearest, truth) for of in (np.logical_and, np.logical_or)
        )
        totals = _squared_errors(by_both, both).sum(axis=1)
        without, with_step = _squared_errors(by_either, both)
        step = compare(name, without, with_step, groups)
        return replace(step, kept=step.kept and bool(totals[1] < totals[0]))

    @property
    def _are_dropped(self) -> Bools:
        marks, here = np.zeros(self.truth.shape, bool), np.isin(self.dropped.rows, self.rows)
        places = np.searchsorted(self.rows, self.dropped.rows[here])
        marks[places, self.dropped.columns[here]] = True
        return marks


def _squared_errors(truth: Floats, both: Floats) -> Floats:
    """Return (2, n) for (2, n, t) predictions. Each target's count relative to the first's."""
    errors = np.where(np.isnan(both).any(axis=0), np.nan, truth - both)
    squares: Floats = np.nansum((errors / _root_mean_squares(errors[0])) ** 2, axis=2)
    return squares


def _root_mean_squares(values: Floats) -> Floats:
    """Return those of the columns of (n, t) values with NaN, whose squares may overflow."""
    known = np.nan_to_num(values)
    unit = binary_unit(np.abs(known).max(axis=0, initial=0))
    squares = ((known / unit) ** 2).sum(axis=0) / np.isfinite(values).sum(axis=0).clip(min=1)
    sizes: Floats = np.where(squares > 0, np.sqrt(squares) * unit, 1.0)
    return sizes
