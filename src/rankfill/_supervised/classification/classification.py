"""The classifier's fit: a line for the logits, and a curve where held-out rows support one."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from rankfill._base.progress import report
from rankfill._base.types import Bools, Floats, Ints
from rankfill._base.warn import warn
from rankfill._components import regression_axes
from rankfill._distribution.predictive import Predictive
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._pipeline import Fit
from rankfill._supervised.classification.confidence import Confidence, logit_variances
from rankfill._supervised.classification.curves import ClassCurve, class_curve
from rankfill._supervised.classification.penalties import Labelled, Logistic, cross_validated
from rankfill._supervised.held_out import HeldOutTargets
from rankfill._supervised.kernel.fold_features import room_for_rows, wants_surface
from rankfill._table import Block, Observed, uniform_hash
from rankfill._table.inputs import gathered_rows

_FIRST_AXES = 128
# The labelled rows that are used make an array of scores with at most this many numbers.
_MOST_NUMBERS, _MOST_ROWS = 2**24, 100_000
_MOST_KEPT = 5000


@dataclass(frozen=True, eq=False)
class HeldOutClasses:
    """What cross-validation gave for the labelled rows, or for a sample of them."""

    rows: Annotated[Ints, "predictions"]
    classes: Annotated[Ints, "predictions"]
    probabilities: Annotated[Floats, "predictions classes"]

    def as_targets(self) -> HeldOutTargets:
        """Return them as any predictor has them."""
        truth = np.eye(self.probabilities.shape[1])[self.classes]
        return HeldOutTargets(self.rows, truth, self.probabilities, are_classes=True)


@dataclass(frozen=True, eq=False)
class Classification:
    """The line's logits are linear in the filled row, on its working scales."""

    slopes: Annotated[Floats, "classes expanded"]
    at_mean: Annotated[Floats, "classes"]
    confidence: Confidence
    curve: ClassCurve | None
    held_out: HeldOutClasses


class Scored(NamedTuple):
    """A fit, with its cross-validated scores."""

    classification: Classification
    accuracy: float
    log_loss: float
    of_line: HeldOutTargets | None
    """The held-out probabilities before a curve was blended in, if one was."""


def class_probabilities(law: Predictive, found: Classification) -> Floats:
    """Return (n, classes)."""
    posterior, right = law.posterior(), law.standardized_slopes(found.slopes)
    logits = posterior.centred_times(right) + found.at_mean
    chances = np.exp(found.confidence.logits(logits, logit_variances(posterior, right)))
    if found.curve is None:
        return chances
    return (1 - found.curve.weight) * chances + found.curve.weight * found.curve.probabilities(law)


def classify(fit: Fit, raw: Observed, codes: Floats, nonlinear: bool | None) -> Scored:
    """Fit the rows' classes, which are NaN where unknown."""
    axes = regression_axes(fit, None, max(_FIRST_AXES, 2 * fit.model.factors.rank)).vectors
    room = min(_MOST_NUMBERS / (axes.shape[1] + np.nanmax(codes) + 1), _MOST_ROWS)
    labelled, axes = _labelled(fit, codes, room), fit.stretch[0][:, None] * axes
    line, curve = _line(fit, labelled, axes), None
    chances = np.exp(line.held_out)
    of_line = HeldOutClasses(labelled.rows, labelled.classes, chances)
    fewer = _labelled(fit, codes, min(room, room_for_rows(fit.table.n_columns)))
    if wants_surface(fit.models, fewer.rows, nonlinear):
        linear = chances[np.isin(labelled.rows, fewer.rows)]
        if found := class_curve(fit, raw, fewer, linear, insists=bool(nonlinear)):
            (curve, chances), labelled = found, fewer

    classes, weights = labelled.classes, labelled.weights
    slopes = fit.model.units.restore_slopes((axes @ line.coefficients[:-1]).T)
    lots = uniform_hash(fit.settings.seed, "kept", labelled.rows)
    kept = lots < _MOST_KEPT * weights / weights.sum()
    classification = Classification(
        fit.model.coding.expanded_slopes(slopes),
        line.coefficients[-1],
        line.confidence,
        curve,
        HeldOutClasses(labelled.rows[kept], classes[kept], chances[kept]),
    )
    before = None if curve is None else of_line.as_targets()
    return Scored(classification, *_scores(labelled, chances), before)


def _line(fit: Fit, labelled: Labelled, axes: Floats) -> Logistic:
    report("Cross-validating the classifier")
    models, table = fit.models, gathered_rows(fit.table, labelled.rows)

    def scores_by(model: FactorModel) -> Floats:
        scores: Floats = table.rowwise(_times, axes.shape[1:], model, axes)
        return scores

    def hole_variances(fold: int, slopes: Floats) -> Floats:
        args = labelled.folds == fold, models.without(fold), axes @ slopes
        return np.concatenate(table.sum(_variances, *args))

    scores = scores_by(fit.model.factors)
    by_fold = [
        scores if models.are_one else scores_by(models.without(fold))
        for fold in range(models.folds.count)
    ]
    return cross_validated(labelled, scores, by_fold, hole_variances)


def _scores(labelled: Labelled, chances: Floats) -> tuple[float, float]:
    classes, shares = labelled.classes, labelled.shares
    in_folds = np.bincount(np.unique([classes, labelled.folds], axis=1)[0])
    if shares[: in_folds.size] @ (in_folds < 2) > 0.5:
        warn(
            "Most classes have only one row or group, so none is left to learn from when it is "
            "held out, and the scores are unknown. Give several samples of each class."
        )
        return np.nan, np.nan
    scores = chances.argmax(axis=1) == classes, -np.log(chances[np.arange(classes.size), classes])
    accuracy, log_loss = np.average(scores, axis=1, weights=labelled.weights).tolist()
    return accuracy, log_loss


def _labelled(fit: Fit, codes: Floats, room: float) -> Labelled:
    """A sample for less `room` lies within that for more."""
    rows = np.flatnonzero(~np.isnan(codes))
    counts = np.bincount(classes := codes[rows].astype(np.intp))
    chances = np.minimum(np.maximum(room / counts.sum(), room / counts.size / 4 / counts), 1)
    taken = uniform_hash(fit.settings.seed, "labelled", rows) < chances[classes]
    rows, classes = rows[taken], classes[taken]
    weights = chances.max() / chances[classes]
    if fit.learned.row_weights is not None:
        weights = weights * fit.learned.row_weights[rows] / fit.learned.row_weights[rows].max()
    folds = fit.folds.assign(rows)
    return Labelled(rows, classes, weights, folds, counts / counts.sum())


def _times(block: Block, model: FactorModel, axes: Floats) -> Floats:
    return infer(block, model).centred_times(axes)


def _variances(block: Block, held: Bools, model: FactorModel, slopes: Floats) -> list[Floats]:
    return [logit_variances(infer(block.take_rows(held[block.rows]), model), slopes)]
