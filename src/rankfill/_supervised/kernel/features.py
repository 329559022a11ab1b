"""Learn the basis of a kernel regression: which columns matter, and where the rows lie.

A ridge regression is fitted a few times, and each gives the columns their weights in the next by
its slopes, as in the recursive feature machines of Radhakrishnan and others (2024). The prior is a
sum of three kernels: a linear one, Brownian motion in each column, and Laplace's on all columns.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from rankfill._base.types import Bools, Floats, Ints
from rankfill._numerics.clusters import even_clusters
from rankfill._numerics.ridge import RidgePath
from rankfill._supervised.kernel.basis import Basis, Coordinates, Points
from rankfill._supervised.loss import PENALTIES
from rankfill._table.sampling import QUICK, row_budget

MARGIN = 1.0
"""In standard deviations: how far beyond the rows the shape of a basis is believed."""
# These bound the basis at about a thousand functions, since a fit's time grows as their cube.
MOST_COORDINATES, _KNOTS, _MOST_LANDMARKS = 64, 8, 400
# Of a wider table, so many coordinates are principal scores. So many bins rank the other columns.
_SCORES, _BINS = 16, 5
# The first two kernels' variances, against Laplace's.
_LINEAR, _ADDITIVE = 0.1, 0.3
# Each round that weights the columns costs a fit. It takes the rows that a basis may hold at once.
_ROUNDS, _ROWS_AT_ONCE = 2, int(row_budget(MOST_COORDINATES, 2 * QUICK))
# No column's weight falls below this share of the mean one, so that it can come back.
_LEAST_RELEVANCE = 0.1
# The cost of a degree of freedom after Kim and Gu (2004), against a fit through every row.
_DOF_COST = 1.4
# A smaller share of the largest eigenvalue, or of the least penalty, would only amplify rounding.
_NEGLIGIBLE = 1e-6


@dataclass(frozen=True, eq=False)
class KernelFeatures:
    """Uncorrelated combinations of a basis, in which the prior is a plain ridge penalty."""

    coordinates: Coordinates
    basis: Basis
    points: Points
    """All labelled rows, in those coordinates."""
    examples: Points
    """Some of the rows that they were learned from."""
    centre: Floats
    rotation: Floats
    """(functions, m)"""
    least_squares: tuple[RidgePath, Floats]
    """The ridge path of those rows, whose weights sum to 1, and its intercepts."""

    def of(self, rows: Bools | slice, count: int | None = None) -> Floats:
        """Return (rows, count) the first features."""
        points, rotation = self.points.take(rows), self.rotation[:, :count]
        features = np.empty((len(points.means), rotation.shape[1]))
        for first in range(0, len(features), _ROWS_AT_ONCE):
            part = slice(first, first + _ROWS_AT_ONCE)
            features[part] = (self.basis.values(points.take(part)) - self.centre) @ rotation
        return features


def learn_features(
    rows: Points, training: Ints, targets: Floats, weights: Floats, seed: int
) -> KernelFeatures:
    """Learn from `training` places among filled rows, whose (n, t) targets have unit size."""
    rng = np.random.default_rng([seed, 2])
    few = np.sort(rng.permutation(training)[:_ROWS_AT_ONCE])
    coordinates = screened(rows.means[few], targets[few], rng, MOST_COORDINATES)
    points = coordinates.of(rows)

    def fitted(basis: Basis, places: Ints) -> KernelFeatures:
        examples = points.take(places[:: 1 + places.size // _ROWS_AT_ONCE])
        parts = _decomposed(basis, points.take(places), targets[places], weights[places])
        return KernelFeatures(coordinates, basis, points, examples, *parts)

    means = points.means[training]
    basis = Basis(
        ends=np.array([means.min(axis=0) - MARGIN, means.max(axis=0) + MARGIN]),
        knots=np.quantile(means, (np.arange(_KNOTS) + 0.5) / _KNOTS, axis=0).T,
        landmarks=np.empty((means.shape[1], 0)),
        weights=np.ones(means.shape[1]),
    )
    for left in reversed(range(_ROUNDS)):
        trial = fitted(basis, few)
        # Generalised cross-validation overlooks groups, so it only serves the columns' weights.
        path, falling = trial.least_squares[0], PENALTIES[::-1]
        slopes = path.slopes(falling[path.gcv_errors(falling, few.size, _DOF_COST).argmin()])
        relevance = np.sqrt(basis.squared_slopes(trial.examples, trial.rotation @ slopes))
        relevance = relevance / (relevance.mean() or 1) + _LEAST_RELEVANCE
        basis = _with_landmarks(basis, points.means[few] if left else means, relevance, rng)
    return fitted(basis, training)


def screened(rows: Floats, targets: Floats, rng: np.random.Generator, most: int) -> Coordinates:
    """Take all columns or, of too many, those whose quantiles say most of the targets."""
    n, d = rows.shape
    if d <= most:
        return Coordinates(np.arange(d), np.empty((d, 0)))
    from sklearn.utils.extmath import randomized_svd

    bins = rows.argsort(axis=0, kind="stable").argsort(axis=0) * _BINS // n
    targets = targets - targets.mean(axis=0)
    gains = sum((((bins == place).T @ targets) ** 2).sum(axis=1) for place in range(_BINS))
    centred = (rows - rows.mean(axis=0)) / np.sqrt(n)
    _, sizes, axes = randomized_svd(centred, _SCORES, random_state=int(rng.integers(2**31)))
    real = sizes > _NEGLIGIBLE * sizes[0]
    best = np.argsort(-np.asarray(gains), kind="stable")[: most - _SCORES]
    return Coordinates(np.sort(best), axes[real].T / sizes[real])


def _with_landmarks(
    basis: Basis, rows: Floats, relevance: Floats, rng: np.random.Generator
) -> Basis:
    """The weights are scaled so that two landmarks are typically one unit from each other."""
    clusters = even_clusters(rows * np.sqrt(relevance), _MOST_LANDMARKS, rng)
    centres = np.array([rows[members].mean(axis=0) for members in clusters])
    basis = replace(basis, landmarks=centres.T.copy(), weights=relevance)
    distances = basis.distances(centres)
    typical = np.median(distances[distances > 0]) if distances.any() else relevance.sum()
    return replace(basis, weights=relevance / typical)


def _decomposed(
    basis: Basis, points: Points, targets: Floats, weights: Floats
) -> tuple[Floats, Floats, tuple[RidgePath, Floats]]:
    """Return the last three fields of `KernelFeatures`."""
    weights, whitening = weights / weights.sum(), _whitening(basis)
    level, size = weights @ targets, whitening.size
    gram, products, centre = np.zeros((size, size)), np.zeros((size, level.size)), np.zeros(size)
    for first in range(0, len(targets), _ROWS_AT_ONCE):
        part = slice(first, first + _ROWS_AT_ONCE)
        roots = np.sqrt(weights[part])
        values = basis.values(points.take(part)) * roots[:, None]
        gram += values.T @ values
        products += (values.T * roots) @ (targets[part] - level)
        centre += roots @ values
    gram = whitening.transposed_times(whitening.transposed_times(gram - np.outer(centre, centre)).T)
    products = whitening.transposed_times(products)
    path = RidgePath.of_sums(gram, products, np.sum(weights @ (targets - level) ** 2))
    m = int(np.sum(path.squares[: len(targets)] > _NEGLIGIBLE * PENALTIES[0]))
    along_axes = RidgePath(path.squares[:m], np.eye(m), path.products[:m], path.total)
    return centre, whitening.times(path.axes[:, :m]), (along_axes, level)


class _Whitening(NamedTuple):
    """A (functions, m) matrix of two diagonal blocks."""

    additive: sparse.csr_array
    kernels: Floats

    @property
    def size(self) -> int:
        return int(self.additive.shape[0]) + len(self.kernels)

    def times(self, right: Floats) -> Floats:
        first, last = np.split(right, [self.additive.shape[1]])
        return np.vstack([self.additive @ first, self.kernels @ last])

    def transposed_times(self, right: Floats) -> Floats:
        return _Whitening(self.additive.T, self.kernels.T).times(right)


def _whitening(basis: Basis) -> _Whitening:
    """With these combinations of the functions, each part is Nyström's form of its kernel."""
    shares, centring = basis.weights / basis.weights.sum(), np.eye(_KNOTS) - 1 / _KNOTS
    splines = [
        _inverse_root(-centring @ np.abs(knots - knots[:, None]) @ centring)
        * np.sqrt(_ADDITIVE * share)
        for knots, share in zip(basis.knots, shares, strict=True)
    ]
    kernels = _inverse_root(np.exp(-basis.distances(basis.landmarks.T)))
    additive = linalg.block_diag(np.diag(np.sqrt(_LINEAR * shares)), *splines)
    return _Whitening(sparse.csr_array(additive), kernels)


def _inverse_root(kernel: Floats) -> Floats:
    values, vectors = np.linalg.eigh(kernel)
    real = values > _NEGLIGIBLE * values.max(initial=1)
    root: Floats = vectors[:, real] / np.sqrt(values[real])
    return root
