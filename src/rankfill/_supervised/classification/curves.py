"""Logits that are a surface over the filled row, blended with the linear ones' probabilities."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from rankfill._base.types import Floats
from rankfill._distribution.predictive import Predictive
from rankfill._pipeline import Fit
from rankfill._supervised.classification.confidence import Confidence
from rankfill._supervised.classification.penalties import Labelled, cross_validated
from rankfill._supervised.kernel.fold_features import (
    BLENDS,
    chosen_blend,
    fold_features,
    held_out_blends,
)
from rankfill._supervised.kernel.surface import Points, Surface
from rankfill._supervised.kernel.trends import trends_of
from rankfill._table import Observed

# The later features vary so little that the penalty leaves them almost no part.
_MOST_FEATURES = 256


@dataclass(frozen=True, eq=False)
class ClassCurve:
    """A surface of logits, and its share of the probabilities."""

    surface: Surface
    confidence: Confidence
    weight: float
    trends: Annotated[Floats, "sides coordinates outputs"]
    """For `Surface.continued`."""

    def probabilities(self, law: Predictive) -> Floats:
        """Return its own, (n, classes)."""
        surface, points = self.surface, self.surface.points(law)
        logits = surface.continued(points, self.trends)
        return np.exp(self.confidence.logits(logits, _variances(surface, points)))


def class_curve(
    fit: Fit, raw: Observed, labelled: Labelled, linear: Floats, *, insists: bool
) -> tuple[ClassCurve, Floats] | None:
    """Return a curve if it helps the (n, classes) held-out probabilities, and their blend."""
    models, classes, folds = fit.models, labelled.classes, labelled.folds
    truth = np.eye(labelled.shares.size)[classes]
    found = fold_features(fit, raw, labelled.rows, truth, labelled.weights)

    def hole_variances(fold: int, slopes: Floats) -> Floats:
        features, points, held = found[fold]
        return _variances(
            features.surface(_centred(slopes), 0 * slopes.sum(axis=0)), points.take(held)
        )

    *by_fold, scores = (features.of(points, _MOST_FEATURES) for features, points, _ in found)
    logistic = cross_validated(labelled, scores, by_fold, hole_variances)
    steps = np.exp(logistic.held_out) - linear
    own, own_steps = (linear * truth).sum(axis=1), (steps * truth).sum(axis=1)
    losses = -labelled.weights * np.log((own + BLENDS[:, None] * own_steps).clip(min=1e-300))
    best = chosen_blend(losses, models.folds.group_of(labelled.rows), insists=insists)
    if not best:
        return None
    coefficients = _centred(logistic.coefficients)
    surface = found[-1].features.surface(coefficients[:-1], coefficients[-1])
    trends = trends_of(surface, found[-1].features.examples)
    curve = ClassCurve(surface, logistic.confidence, float(BLENDS[best]), trends)
    return curve, linear + held_out_blends(losses, folds)[:, None] * steps


def _centred(coefficients: Floats) -> Floats:
    centred: Floats = coefficients - coefficients.mean(axis=1, keepdims=True)
    return centred


def _variances(surface: Surface, points: Points) -> Floats:
    """As `logit_variances` does for a line."""
    return 2 * surface.hole_variances(points) / (surface.intercepts.size - 1)
