"""A cross-validated ridge regression in which one column at a time can be exchanged cheaply."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._numerics.ridge import RidgePath

# For each row, on standardised columns. A smaller one would cancel the digits of an exchange.
_PENALTIES = np.geomspace(1e-6, 100, 17)
# An exchange is also tried with this share of the penalty.
_WEAKER = 0.01
# Targets that are known in different rows need a regression each.
_MOST_REGRESSIONS = 5


def _spreads(columns: Floats) -> Floats:
    peaks = np.abs(columns).max(axis=0).clip(min=1e-290)
    spreads: Floats = (columns / peaks).std(axis=0).clip(min=1e-9) * peaks
    return spreads


def standardized(columns: Floats) -> Floats:
    """Centre and scale the columns of (n, d). A constant one becomes zero."""
    columns = columns / _spreads(columns)
    centred: Floats = columns - columns.mean(axis=0)
    return centred


class _Fold:
    """Ridge regression on the rows that are not `held`, of any (n, m) right-hand sides."""

    def __init__(self, features: Floats, held: Bools) -> None:
        self.held = held
        training, held_out = self.split(features)
        self.path = RidgePath.of_rows(training, training[:, :0])
        self.scores = training @ self.path.axes, held_out @ self.path.axes

    def split(self, columns: Floats) -> tuple[Floats, Floats]:
        centred = columns - columns[~self.held].mean(axis=0)
        return centred[~self.held], centred[self.held]

    def slopes(self, columns: Floats, penalty: float) -> Floats:
        """Return those of the scores."""
        return self.scores[0].T @ self.split(columns)[0] / (self.path.squares + penalty)[:, None]

    def residuals(self, columns: Floats, penalty: float) -> tuple[Floats, Floats]:
        """Return those of the training rows, and those of the held-out rows."""
        (training, held_out), slopes = self.split(columns), self.slopes(columns, penalty)
        return training - self.scores[0] @ slopes, held_out - self.scores[1] @ slopes


class RidgeTrial:
    """Its losses are squared errors, by row. Indicators of classes are predicted within 0 to 1."""

    def __init__(self, features: Floats, targets: Floats, folds: Ints, are_classes: bool) -> None:
        self.features, self.targets, self.are_classes = standardized(features), targets, are_classes
        self.spreads = _spreads(features)
        self.folds = [_Fold(self.features, folds == fold) for fold in np.unique(folds)]
        tried = [(penalty, self._losses(penalty)) for penalty in _PENALTIES * len(targets)]
        self.penalty, self.losses = min(tried, key=lambda trial: trial[1].sum())

    def exchanged(self, places: Ints, columns: Floats) -> Floats:
        """Return (m, n) the losses with each of (n, m) columns in its place. At −1, it is added."""
        pair = self.features[:, places] * (places >= 0), standardized(columns)
        # A penalty that was chosen without the one telling column of a wide table would mute it.
        penalties = self.penalty, max(_WEAKER * self.penalty, _PENALTIES[0] * len(columns))
        usual, weak = (self._exchanged(pair, penalty) for penalty in penalties)
        return np.where((weak.sum(axis=1) < usual.sum(axis=1))[:, None], weak, usual)

    def _exchanged(self, pair: tuple[Floats, Floats], penalty: float) -> Floats:
        """The kernel matrix changes by rank two, so Woodbury's identity gives the new fit."""
        losses = np.zeros(pair[0].shape)
        for fold in self.folds:
            training = np.array([fold.split(side)[0] for side in pair])
            inside, outside = zip(*(fold.residuals(side, penalty) for side in pair), strict=True)
            system = np.einsum("anm,bnm->mab", training, inside) / penalty + np.diag([-1, 1])
            unexplained, residuals = fold.residuals(self.targets, penalty)
            weights = np.linalg.solve(system, training.transpose(2, 0, 1) @ unexplained / penalty)
            for target, truth in enumerate(self.targets[fold.held].T):
                changes = np.einsum("anm,ma->nm", outside, weights[:, :, target])
                losses[fold.held] += self._squares(truth[:, None], residuals[:, [target]] - changes)
        return losses.T

    def shifted(self, shifts: Floats) -> Floats:
        """Return (d + 1, n) the losses if held-out rows get (n, d) shifts: in each column, and all.

        The fit stays as it is, so this is what new rows with such values would suffer.
        """
        losses = np.zeros((len(shifts), shifts.shape[1] + 1))
        for fold in self.folds:
            slopes = fold.path.axes @ fold.slopes(self.targets, self.penalty)
            residuals = fold.residuals(self.targets, self.penalty)[1]
            for target, truth in enumerate(self.targets[fold.held].T):
                changes = shifts[fold.held] / self.spreads * slopes[:, target]
                changes = np.column_stack([changes, changes.sum(axis=1)])
                losses[fold.held] += self._squares(truth[:, None], residuals[:, [target]] - changes)
        return losses.T

    def _losses(self, penalty: float) -> Floats:
        losses = np.empty(len(self.targets))
        for fold in self.folds:
            residuals = fold.residuals(self.targets, penalty)[1]
            losses[fold.held] = self._squares(self.targets[fold.held], residuals).sum(axis=1)
        return losses

    def _squares(self, truth: Floats, residuals: Floats) -> Floats:
        return (residuals.clip(truth - 1, truth) if self.are_classes else residuals) ** 2


class RidgeTrials(NamedTuple):
    """A `RidgeTrial` for each set of rows in which some targets are known. Their losses add up."""

    n_rows: int
    parts: list[tuple[Bools, RidgeTrial]]

    @classmethod
    def of(cls, features: Floats, targets: Floats, folds: Ints, are_classes: bool) -> "RidgeTrials":
        """Regress (n, t) targets with NaN on (n, m) features."""
        patterns, places = np.unique(~np.isnan(targets), axis=1, return_inverse=True)
        parts = []
        for pattern in np.argsort(-patterns.sum(axis=0), kind="stable")[:_MOST_REGRESSIONS]:
            rows = patterns[:, pattern]
            if np.unique(folds[rows]).size > 1:
                known = targets[rows][:, places == pattern]
                known = known if are_classes else standardized(known)
                parts.append((rows, RidgeTrial(features[rows], known, folds[rows], are_classes)))
        return cls(len(features), parts)

    def losses(self) -> Floats:
        """Return (n,) those of the held-out rows."""
        return np.asarray(self._summed(1, lambda trial, _: trial.losses)[0])

    def exchanged(self, places: Ints, columns: Floats) -> Floats:
        """See `RidgeTrial`."""
        return self._summed(places.size, lambda trial, rows: trial.exchanged(places, columns[rows]))

    def shifted(self, shifts: Floats) -> Floats:
        """See `RidgeTrial`."""
        return self._summed(shifts.shape[1] + 1, lambda trial, rows: trial.shifted(shifts[rows]))

    def _summed(self, count: int, losses: Callable[[RidgeTrial, Bools], Floats]) -> Floats:
        sums = np.zeros((count, self.n_rows))
        for rows, trial in self.parts:
            sums[:, rows] += losses(trial, rows)
        return sums
