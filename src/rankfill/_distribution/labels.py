"""The probability of each label, for the holes of a category.

Two estimates are blended. The normal law of the contrasts, taken at each class's own, is linear
discriminant analysis: sharp, and too sure where a table is far from normal. Their mean gives the
linear probabilities: steady, and never sharp. The mixtures of a local correction give a third.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from rankfill._base.types import Floats, Ints
from rankfill._factor.posterior import Posterior
from rankfill._table.kinds import Category, Coding
from rankfill._table.units import Units

# A linear probability stays above this part of its class's share.
_LEAST_RATIO = 0.05
# Evidence beyond this is rounding under an exact relation, or an outlier.
_MOST_EVIDENCE = 30.0


@dataclass(frozen=True)
class LabelBlend:
    """The weights of the kinds of evidence, and the errors that held-out labels showed."""

    discriminant: float = 0.5
    linear: float = 0.5
    local: float = 0.0
    wrong_share: float = np.nan
    baseline_wrong_share: float = np.nan
    """Of filling with the commonest label."""

    def probabilities(self, category: Category, evidence: Floats) -> Floats:
        """Return (n, labels), from the (3, n, classes) `evidence`."""
        logits = np.tensordot([self.discriminant, self.linear, self.local], evidence, 1)
        return category.by_label(special.softmax(np.log(category.class_shares) + logits, axis=1))


def label_evidence(
    posterior: Posterior,
    local_means: Floats | None,
    rows: Ints,
    category: Category,
    coding: Coding,
    units: Units,
) -> Floats:
    """Return (3, rows, classes) log likelihood ratios, for rows in which the category is a hole."""
    span, model = coding.span(category), posterior.model
    if not (units.modelled[span].all() and rows.size):
        return np.zeros((3, rows.size, category.class_shares.size))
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
    discriminant = np.maximum(discriminant, -_MOST_EVIDENCE)
    both = np.array([means, means if local_means is None else local_means[rows][:, columns]])
    ratios = category.memberships(both * scale + shift) / category.class_shares
    return np.array([discriminant, *np.log(np.maximum(ratios, _LEAST_RATIO))])


def _distances(points: Floats, means: Floats, covariances: Floats) -> Floats:
    """Return (n, points) squared Mahalanobis distances under n normal laws."""
    gaps = points.T - means[:, :, None]
    distances: Floats = (gaps * np.linalg.solve(covariances, gaps)).sum(axis=1)
    return distances
