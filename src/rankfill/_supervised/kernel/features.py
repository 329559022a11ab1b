"""Learn the basis of a surface: which columns matter, and where the rows lie.

A ridge regression is fitted a few times, and each gives the columns their weights in the next by
its slopes, as in the recursive feature machines of Radhakrishnan and others (2024). The prior is a
sum of three kernels: a linear one, Brownian motion in each column, and Laplace's on all columns.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from rankfill._base.types import Floats
from rankfill._kernels.landmarks import landmark_distances
from rankfill._numerics.clusters import even_clusters
from rankfill._supervised.kernel.surface import Basis, Coordinates, Points, Surface

RIDGES = np.geomspace(1e-7, 1, 22)
"""For each unit of the rows' weight."""
MARGIN = 1.0
"""In standard deviations: how far beyond the rows the shape of a basis is believed."""
_MOST_COORDINATES, _SCORES, _KNOTS, _BINS, _MOST_LANDMARKS = 64, 16, 8, 5, 400
# The first two kernels' variances, against Laplace's.
_LINEAR, _ADDITIVE = 0.1, 0.3
_ROUNDS, _ROWS_IN_A_ROUND, _ROWS_AT_ONCE = 2, 2000, 2000
# No column's weight falls below this share of the mean one, so that it can come back.
_LEAST_RELEVANCE = 0.1
_NEGLIGIBLE = 1e-6


@dataclass(frozen=True, eq=False)
class Features:
    """Uncorrelated combinations of a basis, in which the prior is a plain ridge penalty."""

    coordinates: Coordinates
    basis: Basis
    centre: Floats
    turn: Floats
    """(functions, m)"""
    squares: Floats
    """(m,) falling, as means over the training rows."""
    products: Floats
    """(m, t) their covariances with the targets."""
    level: Floats
    """(t,) the targets' means."""
    examples: Points
    """Some of the training rows."""

    def of(self, points: Points, count: int | None = None) -> Floats:
        """Return (n, count) the first features of some rows."""
        return (self.basis.values(points) - self.centre) @ self.turn[:, :count]

    def slopes(self, ridge: float) -> Floats:
        """Return (m, t) the ridge regression of the targets."""
        return self.products / (self.squares + ridge)[:, None]

    def surface(self, slopes: Floats, level: Floats) -> Surface:
        """Return the function with these slopes on the first features."""
        coefficients = self.turn[:, : len(slopes)] @ slopes
        steepness = self.basis.steepness(self.examples, coefficients)
        intercepts = level - self.centre @ coefficients
        return Surface(self.coordinates, self.basis, coefficients, intercepts, steepness)


def learn_features(rows: Points, targets: Floats, weights: Floats, seed: int) -> Features:
    """Learn from filled rows, with (n, t) targets of about unit size."""
    rng = np.random.default_rng([seed, 2])
    few = np.sort(rng.permutation(len(targets))[:_ROWS_IN_A_ROUND])
    coordinates = _coordinates(rows.take(few), targets[few], rng)
    points = coordinates.of(rows)
    relevance = np.ones(points.means.shape[1])
    basis = Basis(
        ends=np.array([points.means.min(axis=0) - MARGIN, points.means.max(axis=0) + MARGIN]),
        knots=np.quantile(points.means, (np.arange(_KNOTS) + 0.5) / _KNOTS, axis=0).T,
        landmarks=np.empty((relevance.size, 0)),
        weights=relevance,
    )
    for left in reversed(range(_ROUNDS)):
        trial = _features(coordinates, basis, points.take(few), targets[few], weights[few])
        ridge = _ridge_by_gcv(trial, targets[few], weights[few])
        relevance = np.sqrt(trial.surface(trial.slopes(ridge), trial.level).steepness)
        relevance = relevance / (relevance.mean() or 1) + _LEAST_RELEVANCE
        basis = _with_landmarks(basis, points.means[few] if left else points.means, relevance, rng)
    return _features(coordinates, basis, points, targets, weights)


def _coordinates(rows: Points, targets: Floats, rng: np.random.Generator) -> Coordinates:
    """Take all columns or, of too many, those whose quantiles say most of the targets."""
    n, d = rows.means.shape
    if d <= _MOST_COORDINATES:
        return Coordinates(np.arange(d), np.empty((d, 0)))
    from sklearn.utils.extmath import randomized_svd

    bins = rows.means.argsort(axis=0, kind="stable").argsort(axis=0) * _BINS // n
    targets = targets - targets.mean(axis=0)
    gains = sum((((bins == own).T @ targets) ** 2).sum(axis=1) for own in range(_BINS))
    centred = (rows.means - rows.means.mean(axis=0)) / np.sqrt(n)
    _, sizes, axes = randomized_svd(centred, _SCORES, random_state=int(rng.integers(2**31)))
    real = sizes > _NEGLIGIBLE * sizes[0]
    best = np.argsort(-np.asarray(gains), kind="stable")[: _MOST_COORDINATES - _SCORES]
    return Coordinates(np.sort(best), axes[real].T / sizes[real])


def _with_landmarks(
    basis: Basis, rows: Floats, relevance: Floats, rng: np.random.Generator
) -> Basis:
    """The weights are scaled so that two landmarks are typically one unit apart."""
    clusters = even_clusters(rows * np.sqrt(relevance), _MOST_LANDMARKS, rng)
    centres = np.array([rows[own].mean(axis=0) for own in clusters])
    apart = _between(centres.T, relevance)
    typical = np.median(apart[apart > 0]) if apart.any() else relevance.sum()
    return replace(basis, landmarks=centres.T.copy(), weights=relevance / typical)


def _between(landmarks: Floats, weights: Floats) -> Floats:
    centres = landmarks.T.copy()
    return landmark_distances(centres, np.zeros_like(centres), landmarks.copy(), weights)


def _features(
    coordinates: Coordinates, basis: Basis, points: Points, targets: Floats, weights: Floats
) -> Features:
    weights, whitening = weights / weights.sum(), _whitening(basis)
    level, size = weights @ targets, len(whitening)
    gram, products, centre = np.zeros((size, size)), np.zeros((size, level.size)), np.zeros(size)
    for first in range(0, len(targets), _ROWS_AT_ONCE):
        part = slice(first, first + _ROWS_AT_ONCE)
        roots = np.sqrt(weights[part])
        values = basis.values(points.take(part)) * roots[:, None]
        gram += values.T @ values
        products += (values.T * roots) @ (targets[part] - level)
        centre += roots @ values
    squares, vectors = np.linalg.eigh(whitening.T @ (gram - np.outer(centre, centre)) @ whitening)
    kept = np.flatnonzero(squares > _NEGLIGIBLE * RIDGES[0])[::-1][: len(targets)]
    turn, step = whitening @ vectors[:, kept], 1 + len(targets) // _ROWS_IN_A_ROUND
    examples = points.take(slice(None, None, step))
    return Features(
        coordinates, basis, centre, turn, squares[kept], turn.T @ products, level, examples
    )


def _whitening(basis: Basis) -> Floats:
    """Return (functions, m): with these combinations, each part is Nyström's form of its kernel."""
    shares, centring = basis.weights / basis.weights.sum(), np.eye(_KNOTS) - 1 / _KNOTS
    bends = [
        _inverse_root(-centring @ np.abs(knots - knots[:, None]) @ centring)
        * np.sqrt(_ADDITIVE * share)
        for knots, share in zip(basis.knots, shares, strict=True)
    ]
    peaks = _inverse_root(np.exp(-_between(basis.landmarks, basis.weights)))
    whitening: Floats = linalg.block_diag(np.diag(np.sqrt(_LINEAR * shares)), *bends, peaks)
    return whitening


def _inverse_root(kernel: Floats) -> Floats:
    values, vectors = np.linalg.eigh(kernel)
    real = values > _NEGLIGIBLE * values.max(initial=1)
    root: Floats = vectors[:, real] / np.sqrt(values[real])
    return root


def _ridge_by_gcv(features: Features, targets: Floats, weights: Floats) -> float:
    """Generalised cross-validation overlooks groups, so it only serves the columns' weights."""
    total = np.average(((targets - features.level) ** 2).sum(axis=1), weights=weights)
    kept = features.squares / (features.squares + RIDGES[:, None])
    errors = total - (kept * (2 - kept)) @ ((features.products**2).sum(axis=1) / features.squares)
    # The factor 1.4 of Kim and Gu (2004) guards against a fit that passes through every row.
    free = 1 - (1 + 1.4 * kept.sum(axis=1)) / len(targets)
    scores = np.where(free > 0, errors.clip(min=0) / free.clip(min=1e-9) ** 2, np.inf)
    return float(RIDGES[::-1][scores[::-1].argmin()])
