"""The loss, which is all that a learner needs to know of its task, and the squared error."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._numerics.ridge import RidgePath
from rankfill._supervised.calibration import LogitCalibration
from rankfill._validation.nested import nested_minimum

PENALTIES = np.geomspace(1e-7, 1, 22)
"""Against a mean squared error, from an almost exact fit to an almost flat one."""


@dataclass(frozen=True, eq=False)
class Labelled:
    """The rows that have a target, or a sample of them."""

    rows: Ints
    truth: Floats
    """(n, outputs) standardised numbers, or indicators of classes."""
    multiples: Floats
    """In a score: how many rows of the table each stands for, times its sampling weight."""
    weights: Floats
    """In a fit: replicates count less, and sampling weights add up to the effective size."""
    folds: Ints
    offsets: Floats
    """(n, outputs) what is added to any learner's numbers or logits."""


class Features(Protocol):
    """Uncorrelated, centred functions of the labelled rows, in order of falling variance."""

    @property
    def least_squares(self) -> tuple[RidgePath, Floats]:
        """The ridge path of the rows that they were learned from, and its intercepts."""

    def of(self, rows: Bools | slice, count: int | None = None) -> Floats:
        """Return (rows, count) the first of them."""


class Loss(ABC):
    """A list of fits has one without each fold, and last the one to all rows."""

    @abstractmethod
    def truth(self, targets: Floats) -> Floats:
        """Return (n, outputs) what is to be predicted of some (n, t) targets."""

    @abstractmethod
    def chances(self, targets: Floats, room: float) -> Floats:
        """Return (n,) each row's chance to be in a sample of about `room` rows."""

    @staticmethod
    @abstractmethod
    def of(truth: Floats, predicted: Floats) -> Floats:
        """Return (..., n) the losses of (..., n, outputs) predictions."""

    @abstractmethod
    def penalized_fits(self, labelled: Labelled, features: Sequence[Features]) -> list[Floats]:
        """Return (m + 1, outputs) slopes and intercepts, at ridge penalties from the folds."""

    def calibrations(
        self, labelled: Labelled, outputs: Floats, n_folds: int
    ) -> Sequence[LogitCalibration | None]:
        """Learn what turns a learner's held-out outputs into predictions, if they are none yet."""
        return [None] * (n_folds + 1)


@dataclass(frozen=True, eq=False)
class SquaredLoss(Loss):
    """For numbers. The arrays are (t,)."""

    shifts: Floats
    units: Floats
    counts: Floats
    """The rows that have each target."""
    n_rows: int

    def of_target(self, target: int) -> "SquaredLoss":
        """Return the loss of one target."""
        one = [target]
        return SquaredLoss(self.shifts[one], self.units[one], self.counts[one], self.n_rows)

    def truth(self, targets: Floats) -> Floats:
        """Standardise the targets."""
        return (targets - self.shifts) / self.units

    def chances(self, targets: Floats, room: float) -> Floats:
        """Give each target the whole room, so a row with a rare target is more likely."""
        counts: Floats = np.where(np.isnan(targets), self.n_rows, self.counts).min(axis=1)
        return np.minimum(room / counts, 1)

    @staticmethod
    def of(truth: Floats, predicted: Floats) -> Floats:
        """Return the squared errors. An unknown target has none."""
        losses: Floats = np.nansum((truth - predicted) ** 2, axis=-1)
        return losses

    def penalized_fits(self, labelled: Labelled, features: Sequence[Features]) -> list[Floats]:
        """Fit ridge regressions of one target."""
        losses, fits = np.empty((PENALTIES.size, labelled.rows.size)), []
        truth = labelled.truth - labelled.offsets
        for fold, design in enumerate(features):
            (path, intercept), held = design.least_squares, labelled.folds == fold
            slopes = np.hstack([path.slopes(penalty) for penalty in PENALTIES])
            losses[:, held] = (truth[held] - design.of(held) @ slopes - intercept).T ** 2
            fits.append(np.vstack([slopes, intercept.repeat(PENALTIES.size)]))
        picks = nested_minimum(losses * labelled.multiples, labelled.folds, len(features) - 1)
        return [fit[:, [pick]] for fit, pick in zip(fits, picks, strict=True)]
