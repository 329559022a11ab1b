"""The classifier's fit, with its penalty and its confidence chosen on held-out rows."""

from dataclasses import dataclass

import numpy as np

from rankfill._classification.confidence import Confidence, logit_variances
from rankfill._classification.logistic import Examples, log_losses
from rankfill._components import regression_axes
from rankfill._model import FactorModel, infer
from rankfill._observed import Block, Observed, stack, uniform_hash
from rankfill._observed.inputs import reblocked
from rankfill._pipeline import Fit
from rankfill._progress import report
from rankfill._types import Bools, Floats, Ints
from rankfill._warn import warn

_FIRST_AXES = 128
# The labelled rows that are used make an array of scores with at most this many numbers.
_MOST_NUMBERS, _MOST_ROWS = 2**24, 100_000
# Each penalty is this many times weaker than the last, until two in a row bring no gain.
_STEP, _MOST_PENALTIES, _LEAST_GAIN = 2.5, 25, 1e-3
_MOST_KEPT = 5000


@dataclass(frozen=True, eq=False)
class HeldOutClasses:
    """What cross-validation gave for the labelled rows, or for a sample of them."""

    classes: Ints
    probabilities: Floats
    """(rows, classes)"""


@dataclass(frozen=True, eq=False)
class Classification:
    """Logits are linear in the filled row, on its working scales."""

    slopes: Floats
    """(classes, expanded)"""
    at_mean: Floats
    confidence: Confidence
    held_out: HeldOutClasses


@dataclass(frozen=True, eq=False)
class _Labelled:
    """The labelled rows, or a sample of them in which rare classes stay whole."""

    table: Observed
    rows: Ints
    classes: Ints
    weights: Floats
    axes: Floats

    def features(self, model: FactorModel) -> Floats:
        scores: Floats = self.table.rowwise(_scores, self.axes.shape[1:], model, self.axes)
        return np.column_stack([scores, np.ones(len(scores))])

    def examples(self, features: Floats, chosen: Bools) -> Examples:
        return Examples(features[chosen], self.classes[chosen], self.weights[chosen])


def classify(fit: Fit, codes: Floats) -> tuple[Classification, float, float]:
    """Fit the rows' classes, which are NaN where unknown. Also return the accuracy and log loss."""
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp))
    labelled, shares = _labelled(fit, codes, counts), counts / counts.sum()
    models, classes, weights = fit.validated.models, labelled.classes, labelled.weights
    folds = models.folds.assign(labelled.rows)
    report("Cross-validating the classifier")
    features = labelled.features(fit.model.factors)
    by_fold = [
        features if models.are_one else labelled.features(models.without(fold))
        for fold in range(models.folds.count)
    ]
    penalties, paths, losses = _paths(labelled, by_fold, folds, shares)

    # A fold is scored at the choices that the other folds make, or the score would flatter them.
    logits, variances = np.empty((classes.size, shares.size)), np.empty(classes.size)
    for fold, own in enumerate(by_fold):
        held, chosen = folds == fold, paths[np.delete(losses, fold, axis=1).sum(axis=1).argmin()]
        logits[held] = own[held] @ chosen[fold]
        args = held, models.without(fold), labelled.axes @ chosen[fold][:-1]
        variances[held] = np.concatenate(labelled.table.sum(_variances, *args))
    calibrated, figures = np.empty_like(logits), (logits, variances, classes, weights)
    for fold in range(len(by_fold)):
        held = folds == fold
        others = Confidence.of(shares, *(figure[~held] for figure in figures))
        calibrated[held] = others.logits(logits[held], variances[held])

    best = losses.sum(axis=1).argmin()
    everything = Examples(features, classes, weights)
    coefficients = everything.fitted(penalties[best], np.mean(paths[best], axis=0))
    slopes = fit.model.units.restore_slopes((labelled.axes @ coefficients[:-1]).T)
    kept = (
        uniform_hash(fit.settings.seed, "kept", labelled.rows)
        < _MOST_KEPT * weights / weights.sum()
    )
    classification = Classification(
        fit.model.coding.expanded_slopes(slopes),
        coefficients[-1],
        Confidence.of(shares, *figures),
        HeldOutClasses(classes[kept], np.exp(calibrated[kept])),
    )
    scores = calibrated.argmax(axis=1) == classes, log_losses(calibrated, classes)
    accuracy, log_loss = np.average(scores, axis=1, weights=weights).tolist()
    in_folds = np.bincount(np.unique(classes * len(by_fold) + folds) // len(by_fold))
    if shares[: in_folds.size] @ (in_folds < 2) > 0.5:
        warn(
            "Most classes have only one row or group, so none is left to learn from when it is "
            "held out, and the scores are unknown. Give several samples of each class."
        )
        return classification, np.nan, np.nan
    return classification, accuracy, log_loss


def _labelled(fit: Fit, codes: Floats, counts: Ints) -> _Labelled:
    axes = regression_axes(fit, None, max(_FIRST_AXES, 2 * fit.model.factors.rank)).vectors
    room = min(_MOST_NUMBERS / (axes.shape[1] + counts.size), _MOST_ROWS)
    chances = np.minimum(np.maximum(room / counts.sum(), room / counts.size / 4 / counts), 1)
    rows = np.flatnonzero(~np.isnan(codes))
    classes = codes[rows].astype(np.intp)
    taken = uniform_hash(fit.settings.seed, "labelled", rows) < chances[classes]
    rows, classes = rows[taken], classes[taken]
    cells = stack(fit.table.sum(_some_rows, rows))
    table = reblocked(cells)
    if cells.values.size > cells.n_rows * cells.n_columns / 10:
        table = table.apply(_dense)
    weights = chances.max() / chances[classes]
    if fit.learned.row_weights is not None:
        weights = weights * fit.learned.row_weights[rows] / fit.learned.row_weights[rows].max()
    return _Labelled(table, rows, classes, weights, fit.stretch[0][:, None] * axes)


def _paths(
    labelled: _Labelled, by_fold: list[Floats], folds: Ints, shares: Floats
) -> tuple[list[float], list[list[Floats]], Floats]:
    """Return falling penalties and, for each penalty and fold, the fit and its held-out loss."""
    splits = [
        (labelled.examples(features, folds != fold), labelled.examples(features, folds == fold))
        for fold, features in enumerate(by_fold)
    ]
    start = np.zeros((by_fold[0].shape[1], shares.size))
    start[-1] = np.log(shares) - np.log(shares).mean()
    strongest = 4 * (labelled.weights @ by_fold[0][:, :-1] ** 2).max(initial=1e-100)
    penalties: list[float] = []
    paths, losses = [[start] * len(splits)], []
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


def _some_rows(block: Block, rows: Ints) -> list[Block]:
    return [block.take_rows(np.isin(block.rows, rows)).to_sparse()]


def _dense(block: Block) -> Block:
    return block.to_dense()


def _scores(block: Block, model: FactorModel, axes: Floats) -> Floats:
    return infer(block, model).centred_times(axes)


def _variances(block: Block, held: Bools, model: FactorModel, slopes: Floats) -> list[Floats]:
    return [logit_variances(infer(block.take_rows(held[block.rows]), model), slopes)]
