"""Loops that change a row's posterior one cell at a time, by updates of rank one.

Each takes compressed rows, (d, k) loadings, (d,) noise, and the rows' (n, k) scores and (n, k, k)
covariances, which it overwrites. The cells' values are less their columns' means.
"""

from math import erfc, exp, log, pi, sqrt

import numpy as np

from rankfill._base.types import Bools, Floats, Indices, Ints
from rankfill._kernels.compiling import inlined, kernel

# Expectation propagation ends when no cell's mean moves by this many standard deviations. It need
# not converge, so its passes are limited too.
_SETTLED, _MOST_PASSES = 1e-3, 12


@inlined
def _image(covariance: Floats, loadings: Floats, j: int, image: Floats) -> float:
    """Set `image` to S·w, and return w·S·w."""
    variance = 0.0
    for a in range(image.size):
        total = 0.0
        for b in range(image.size):
            total += covariance[a, b] * loadings[j, b]
        image[a] = total
        variance += total * loadings[j, a]
    return variance


@inlined
def _dot(loadings: Floats, j: int, vector: Floats) -> float:
    total = 0.0
    for a in range(vector.size):
        total += loadings[j, a] * vector[a]
    return total


@inlined
def _update(scores: Floats, covariance: Floats, image: Floats, step: float, gain: float) -> None:
    for a in range(image.size):
        scores[a] += step * image[a]
        factor = gain * image[a]
        for b in range(image.size):
            covariance[a, b] -= factor * image[b]


@kernel
def peel(
    starts: Ints,
    columns: Indices,
    values: Floats,
    loadings: Floats,
    noise: Floats,
    scores: Floats,
    covariances: Floats,
    may_go: Bools,
    most: float,
) -> Floats:
    """Return (2, cells) each cell's error given the other cells that stay, and its variance.

    Cells go one by one while any squared standard error is above `most`. Those that are far out go
    first, since a few of them can make all the others look outlying. A cell that has gone comes
    back if it fits again. At least half of a row stays.
    """
    left_out = np.empty((2, values.size))
    errors, variances = left_out[0], left_out[1]
    residual, leverage = np.empty(values.size), np.empty(values.size)
    stays, image = np.ones(values.size, np.bool_), np.empty(loadings.shape[1])
    for i in range(starts.size - 1):
        first, last, covariance = starts[i], starts[i + 1], covariances[i]
        for cell in range(first, last):
            residual[cell] = values[cell] - _dot(loadings, columns[cell], scores[i])
            leverage[cell] = _image(covariance, loadings, columns[cell], image)
        room = (last - first + 1) // 2
        for steps_left in range(last - first + 2, -1, -1):
            worst, best, highest, lowest = -1, -1, 0.0, 0.8 * most
            for cell in range(first, last):
                psi = noise[columns[cell]]
                rest = max(1 - leverage[cell] / psi, 1e-12) if stays[cell] else 1.0
                errors[cell] = residual[cell] / rest
                variances[cell] = psi / rest if stays[cell] else psi + leverage[cell]
                square = errors[cell] ** 2 / variances[cell]
                urgency = square * (most + values[cell] ** 2)
                if stays[cell] and square > most and urgency > highest and may_go[columns[cell]]:
                    worst, highest = cell, urgency
                if not stays[cell] and square < lowest:
                    best, lowest = cell, square
            chosen = worst if worst >= 0 and room > 0 else best
            if chosen < 0 or steps_left == 0:
                break
            # To take a cell out is to observe it again with the negative of its noise.
            sign, j = -1 if stays[chosen] else 1, columns[chosen]
            gain = 1 / (_image(covariance, loadings, j, image) + sign * noise[j])
            step, stays[chosen], room = gain * residual[chosen], not stays[chosen], room + sign
            _update(scores[i], covariance, image, step, gain)
            for cell in range(first, last):
                shared = _dot(loadings, columns[cell], image)
                residual[cell] -= step * shared
                leverage[cell] -= gain * shared * shared
    return left_out


@inlined
def _probit(distance: float, floor: float) -> tuple[float, float]:
    """Return the logarithm of floor + (1 − floor)·Φ(distance), and its derivative."""
    if distance < -25 and floor == 0:
        slope = -distance - 1 / distance + 2 / distance**3
        return -0.5 * distance**2 - log(sqrt(2 * pi) * slope), slope
    chance = floor + (1 - floor) * 0.5 * erfc(-distance / sqrt(2))
    return log(chance), (1 - floor) * exp(-0.5 * distance**2) / sqrt(2 * pi) / chance


@kernel
def propagate(
    starts: Ints,
    columns: Indices,
    limits: Floats,
    loadings: Floats,
    noise: Floats,
    scores: Floats,
    covariances: Floats,
    sides: Floats,
    softness: Floats,
) -> Floats:
    """Replace what bounded cells tell of w·z by normal factors: expectation propagation.

    Return (6, cells): each factor's precision, and that times its mean; the mean and the variance
    of w·z without the factor; the logarithm of the bound's chance under those; and what the factor
    has added to −ln det of the covariance.
    """
    sites, image = np.zeros((6, limits.size)), np.empty(loadings.shape[1])
    for i in range(starts.size - 1):
        for _ in range(_MOST_PASSES):
            moved = 0.0
            for cell in range(starts[i], starts[i + 1]):
                j, precision, information = columns[cell], sites[0, cell], sites[1, cell]
                variance = max(_image(covariances[i], loadings, j, image), 0.0)
                mean, rest = _dot(loadings, j, scores[i]), max(1 - precision * variance, 1e-9)
                prior_mean, prior = (mean - information * variance) / rest, variance / rest
                width = sqrt(prior + noise[j] + softness[cell] ** 2)
                side = 1.0 if sides[cell] > 0 else -1.0
                distance = side * (prior_mean - limits[cell]) / width
                log_chance, slope = _probit(distance, 1 - abs(sides[cell]))
                # A bound that may not hold can widen the posterior. Only its gradient is kept then.
                curvature = min(max(slope * (slope + distance), 0.0), 1.0) / width**2
                gradient = side * slope / width
                new = curvature / (1 - curvature * prior)
                sites[0, cell] = new
                sites[1, cell] = gradient + new * (prior_mean + prior * gradient)
                sites[2, cell], sites[3, cell], sites[4, cell] = prior_mean, prior, log_chance
                change = new - precision
                gain = 1 / (1 + change * variance)
                sites[5, cell] -= log(gain)
                step = gain * (sites[1, cell] - information - change * mean)
                _update(scores[i], covariances[i], image, step, gain * change)
                moved = max(moved, abs(step) * variance / width)
            if moved < _SETTLED:
                break
    return sites
