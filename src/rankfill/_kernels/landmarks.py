"""Distances from filled rows to landmarks. The landmarks come as (columns, landmarks)."""

import numpy as np

from rankfill._base.types import Floats
from rankfill._kernels.compiling import kernel


@kernel
def landmark_distances(
    values: Floats, softness: Floats, landmarks: Floats, weights: Floats
) -> Floats:
    """Return (n, landmarks) Σ_j weight_j·√((value_j − landmark_j)² + softness_j)."""
    distances = np.zeros((len(values), landmarks.shape[1]))
    for i in range(len(values)):
        row = distances[i]
        for j in range(len(landmarks)):
            value, soft, weight, places = values[i, j], softness[i, j], weights[j], landmarks[j]
            for k in range(places.size):
                row[k] += weight * np.sqrt((value - places[k]) ** 2 + soft)
    return distances


@kernel
def knot_distances(values: Floats, softness: Floats, knots: Floats) -> Floats:
    """Return (n, columns·knots) such a root for each of the (columns, knots) places."""
    count = knots.shape[1]
    distances = np.empty((len(values), knots.size))
    for i in range(len(values)):
        for j in range(len(knots)):
            value, soft, row = values[i, j], softness[i, j], distances[i, j * count :]
            for k in range(count):
                row[k] = np.sqrt((value - knots[j, k]) ** 2 + soft)
    return distances


@kernel
def distance_slopes(values: Floats, softness: Floats, landmarks: Floats, factors: Floats) -> Floats:
    """Return (n, columns) the slopes of those roots, summed with (n, landmarks) `factors`."""
    slopes = np.empty(values.shape)
    for i in range(len(values)):
        row = factors[i]
        for j in range(len(landmarks)):
            value, soft, places, total = values[i, j], softness[i, j], landmarks[j], 0.0
            for k in range(places.size):
                step = value - places[k]
                total += row[k] * step / np.sqrt(step * step + soft)
            slopes[i, j] = total
    return slopes
