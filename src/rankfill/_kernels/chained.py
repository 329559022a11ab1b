"""The steps of a chained equation. A sweep takes them for each column, often on few rows."""

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._kernels.compiling import kernel


@kernel
def scaled(
    values: Floats, low: float, high: float, centre: float, width: float, moments: Floats
) -> Floats:
    """Return (n, scales) the clipped values and their asinh, standardised by the moments."""
    features = np.empty((values.size, moments.shape[1]))
    for i in range(values.size):
        held = min(max(values[i], low), high)
        features[i, 0] = (held - moments[0, 0]) / moments[1, 0]
        if moments.shape[1] > 1:
            features[i, 1] = (np.arcsinh((held - centre) / width) - moments[0, 1]) / moments[1, 1]
    return features


@kernel
def gathered_design(
    features: Floats,
    scores: Floats,
    axes: Floats,
    rows: Ints,
    predictors: Ints,
    first: int,
    stop: int,
    n_scores: int,
) -> Floats:
    """Return a 1, the `predictors`, and the leading scores less the part of features first:stop."""
    p = predictors.size
    design = np.ones((rows.size, 1 + p + n_scores))
    for i in range(rows.size):
        for a in range(p):
            design[i, 1 + a] = features[rows[i], predictors[a]]
        for k in range(n_scores):
            score = scores[rows[i], k]
            for f in range(first, stop):
                score -= features[rows[i], f] * axes[f, k]
            design[i, 1 + p + k] = score
    return design


@kernel
def put_features(
    features: Floats, scores: Floats, axes: Floats, rows: Ints, first: int, new: Floats
) -> None:
    """Write some rows' `new` features from the place `first` on, and keep their scores in step."""
    for i in range(rows.size):
        for a in range(new.shape[1]):
            change = new[i, a] - features[rows[i], first + a]
            features[rows[i], first + a] = new[i, a]
            for k in range(scores.shape[1]):
                scores[rows[i], k] += change * axes[first + a, k]


@kernel
def least_squares(design: Floats, response: Floats, weights: Floats, penalty: float) -> Floats:
    """Return weighted ridge slopes, and then the weighted sum of squared residuals."""
    n, p = design.shape
    system = np.zeros((p, p + 1))
    for i in range(n):
        for a in range(p):
            weighted = weights[i] * design[i, a]
            system[a, p] += weighted * response[i]
            for b in range(p):
                system[a, b] += weighted * design[i, b]
    for a in range(p):
        system[a, a] += penalty
    # A positive definite system needs no pivoting.
    for a in range(p):
        for b in range(a + 1, p):
            factor = system[b, a] / system[a, a]
            for c in range(a, p + 1):
                system[b, c] -= factor * system[a, c]
    result = np.zeros(p + 1)
    for a in range(p - 1, -1, -1):
        rest = system[a, p]
        for b in range(a + 1, p):
            rest -= system[a, b] * result[b]
        result[a] = rest / system[a, a]
    for i in range(n):
        residual = response[i]
        for a in range(p):
            residual -= design[i, a] * result[a]
        result[p] += weights[i] * residual**2
    return result
