"""The probability of each label, for the holes of a category.

Two estimates are blended. The normal density of the contrasts, taken at each class's own, is linear
discriminant analysis: sharp, and too sure where a table is far from normal. Their mean gives the
linear probabilities: steady, and never sharp.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from rankfill._base.types import Floats, Ints
from rankfill._factor.posterior import Posterior
from rankfill._table.kinds import Category, Coding
from rankfill._table.units import Units

# A linear probability can be negative, so it stays above this part of its class's share.
_LEAST_RATIO = 0.05
# Evidence beyond this is rounding under an exact relation, or an outlier.
_MOST_EVIDENCE = 30.0


@dataclass(frozen=True)
class LabelBlend:
    """The weights of the two estimates, and the errors that held-out labels showed."""

    discriminant: float = 0.5
    linear: float = 0.5
    error_rate: float = np.nan
    baseline_error_rate: float = np.nan
    """Of filling with the commonest label."""

    def probabilities(self, category: Category, evidence: Floats) -> Floats:
        """Return (n, classes), from the (2, n, classes) `evidence`."""
        logits = np.tensordot([self.discriminant, self.linear], evidence, 1)
        return np.asarray(special.softmax(np.log(category.class_shares) + logits, axis=1))


def label_evidence(
    posterior: Posterior, rows: Ints, category: Category, coding: Coding, units: Units
) -> Floats:
    """Return (2, rows, classes) log likelihood ratios, for rows in which the category is a hole."""
    span, model = coding.span(category), posterior.model
    if not (units.modelled[span].all() and rows.size):
        return np.zeros((2, rows.size, category.class_shares.size))
    columns = np.count_nonzero(units.modelled[: span.start]) + np.arange(span.stop - span.start)
    weights, shift, scale = model.weights[columns], units.shift[span], units.scale[span]
    points, means = (category.contrasts - shift) / scale, posterior.scores[rows] @ weights.T
    loadings, unique = weights[:, :-1], np.diag(model.unique_variance[columns])
    before = _distances(
        points,
        (weights @ np.append(model.score_mean, 1))[None],
        (loadings @ model.score_covariance @ loadings.T + unique)[None],
    )
    after = _distances(points, means, posterior.hole_covariances(rows, columns))
    discriminant, known = (before - after) / 2, slice(category.n_modelled)
    discriminant -= special.logsumexp(discriminant[:, known], 1, category.class_shares[known], True)
    discriminant[:, known.stop :] = 0
    linear = _log_ratios(category, means * scale + shift)
    return np.array([np.maximum(discriminant, -_MOST_EVIDENCE), linear])


def linear_evidence(means: Floats, category: Category, coding: Coding, units: Units) -> Floats:
    """Return the second of those, (n, classes), from any (n, modelled) means."""
    return _log_ratios(category, units.restore(means)[:, coding.span(category)])


def _log_ratios(category: Category, contrasts: Floats) -> Floats:
    return np.log(np.maximum(category.memberships(contrasts) / category.class_shares, _LEAST_RATIO))


def _distances(points: Floats, means: Floats, covariances: Floats) -> Floats:
    """Return (n, points) squared Mahalanobis distances under n normal distributions."""
    gaps = points.T - means[:, :, None]
    distances: Floats = (gaps * np.linalg.solve(covariances, gaps)).sum(axis=1)
    return distances
