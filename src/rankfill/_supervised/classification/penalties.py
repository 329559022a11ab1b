"""Logistic regression on any features, with its penalty and confidence chosen on held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._supervised.classification.confidence import Confidence
from rankfill._supervised.classification.logistic import Examples, log_losses

# Each penalty is this many times weaker than the last, until two in a row bring no gain.
_STEP, _MOST_PENALTIES, _LEAST_GAIN = 2.5, 25, 1e-3


@dataclass(frozen=True, eq=False)
class Labelled:
    """The labelled rows, or a sample of them in which rare classes stay whole."""

    rows: Ints
    classes: Ints
    weights: Floats
    folds: Ints
    shares: Floats
    """(classes,) among all labelled rows."""

    def examples(self, scores: Floats, chosen: Bools) -> Examples:
        """Return some of the rows, with these (n, m) scores of all as their features."""
        features = np.column_stack([scores[chosen], np.ones(chosen.sum())])
        return Examples(features, self.classes[chosen], self.weights[chosen])


class Logistic(NamedTuple):
    """The fit to all rows."""

    coefficients: Floats
    """(m + 1, classes) with the intercepts last."""
    confidence: Confidence
    held_out: Floats
    """(n, classes) the logarithms of the probabilities from the fits that did not see each row."""


def cross_validated(
    labelled: Labelled,
    scores: Floats,
    by_fold: list[Floats],
    hole_variances: Callable[[int, Floats], Floats],
) -> Logistic:
    """Fit the rows' uncorrelated `scores`, which `by_fold` has as learned without each fold.

    `hole_variances(fold, slopes)` gives `logit_variances` of that fold's rows.
    """
    classes, folds, shares = labelled.classes, labelled.folds, labelled.shares
    penalties, paths, losses = _paths(labelled, by_fold)

    # A fold is scored at the choices that the other folds make, or the score would flatter them.
    logits, variances = np.empty((classes.size, shares.size)), np.empty(classes.size)
    for fold, own in enumerate(by_fold):
        chosen = paths[np.delete(losses, fold, axis=1).sum(axis=1).argmin()][fold]
        logits[folds == fold] = own[folds == fold] @ chosen[:-1] + chosen[-1]
        variances[folds == fold] = hole_variances(fold, chosen[:-1])
    calibrated, figures = np.empty_like(logits), (logits, variances, classes, labelled.weights)
    for fold in range(len(by_fold)):
        held = folds == fold
        others = Confidence.of(shares, *(figure[~held] for figure in figures))
        calibrated[held] = others.logits(logits[held], variances[held])

    everything = labelled.examples(scores, np.ones(classes.size, bool))
    best = penalties[losses.sum(axis=1).argmin()]
    coefficients = everything.fitted(best, _start(scores, shares))
    return Logistic(coefficients, Confidence.of(shares, *figures), calibrated)


def _start(scores: Floats, shares: Floats) -> Floats:
    start = np.zeros((scores.shape[1] + 1, shares.size))
    start[-1] = np.log(shares) - np.log(shares).mean()
    return start


def _paths(
    labelled: Labelled, by_fold: list[Floats]
) -> tuple[list[float], list[list[Floats]], Floats]:
    """Return falling penalties and, for each penalty and fold, the fit and its held-out loss."""
    folds = labelled.folds
    splits = [
        (labelled.examples(scores, folds != fold), labelled.examples(scores, folds == fold))
        for fold, scores in enumerate(by_fold)
    ]
    strongest = 4 * (labelled.weights @ by_fold[0] ** 2).max(initial=1e-100)
    penalties: list[float] = []
    paths, losses = [[_start(scores, labelled.shares) for scores in by_fold]], []
    while len(penalties) < _MOST_PENALTIES:
        penalties.append(strongest / _STEP ** len(penalties))
        pairs = list(zip(splits, paths[-1], strict=True))
        paths.append([training.fitted(penalties[-1], last) for (training, _), last in pairs])
        losses.append(
            [
                held.weights @ log_losses(held.features @ found, held.classes)
                for (_, held), found in zip(splits, paths[-1], strict=True)
            ]
        )
        totals = np.sum(losses, axis=1)
        # At first, a loss that does not fall may only be waiting for the weaker components.
        has_turned = totals[-1] > 1.05 * totals.min() or totals.min() < 0.95 * totals[0]
        if has_turned and totals[-2:].min() > (1 - _LEAST_GAIN) * totals[:-2].min(initial=np.inf):
            break
    return penalties, paths[1:], np.array(losses)
