"""The functions of a filled row that kernel regression combines: linear splines, and kernels.

Both are made of distances |x − c|. For a normal hole of variance v that is √((x − c)² + 2v/π),
which is its mean at x = c and far from c. So a row with many holes is near to no landmark.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from scipy import special

from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.predictive import Predictive
from rankfill._kernels import plain
from rankfill._kernels.landmarks import distance_slopes, knot_distances, landmark_distances

# A variance, so that slopes are averaged over about a third of a standard deviation.
_SLOPE_SMOOTHING = 0.1


class Points(NamedTuple):
    """(n, columns) filled rows in working units, and the variances of their holes."""

    means: Floats
    variances: Floats

    def take(self, rows: Bools | Ints | slice) -> "Points":
        """Return some of the rows."""
        return Points(self.means[rows], self.variances[rows])


def filled_rows(rows: Predictive) -> Floats:
    """Return the fields of `Points`, as (n, 2, modelled)."""
    return rows.fills


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Some of the modelled columns, and then principal scores that stand for the others."""

    columns: Annotated[Ints, "chosen"]
    axes: Annotated[Floats, "modelled summaries"]

    def of(self, rows: Points) -> Points:
        """Return the rows in these coordinates."""
        return Points(
            np.hstack([rows.means[:, self.columns], rows.means @ self.axes]),
            np.hstack([rows.variances[:, self.columns], rows.variances @ self.axes**2]),
        )

    def by_column(self, parts: Floats) -> Floats:
        """Share (..., coordinates) parts out among the modelled columns, by squared weights."""
        shares = self.axes**2 / (self.axes**2).sum(axis=0)
        shared: Floats = parts[..., self.columns.size :] @ shares.T
        shared[..., self.columns] += parts[..., : self.columns.size]
        return shared


@dataclass(frozen=True, eq=False)
class Basis:
    """The coordinates, their distances to knots, and exp(−distance) to each landmark."""

    ends: Annotated[Floats, "sides coordinates"]
    """Beyond these, every function is flat."""
    knots: Annotated[Floats, "coordinates knots"]
    landmarks: Annotated[Floats, "coordinates landmarks"]
    """Each is the mean of several rows."""
    weights: Annotated[Floats, "coordinates"]
    """In the distance to a landmark."""

    def values(self, points: Points) -> Floats:
        """Return (n, functions)."""
        means, offsets, kernels = self._terms(points)
        splines = knot_distances(plain(means), plain(offsets), plain(self.knots))
        return np.hstack([means, splines, kernels])

    def distances(self, rows: Floats) -> Floats:
        """Return (n, landmarks) those of some rows that are known exactly."""
        rows = np.ascontiguousarray(rows)
        return landmark_distances(rows, np.zeros_like(rows), self.landmarks, self.weights)

    def squared_slopes(self, points: Points, coefficients: Floats) -> Floats:
        """Return (coordinates,) their means, summed over (functions, t) combinations."""
        means, offsets, kernels = self._terms(points)
        offsets, steps = offsets + _SLOPE_SMOOTHING, means[:, :, None] - self.knots
        signs, squares = steps / np.sqrt(steps**2 + offsets[:, :, None]), 0 * self.weights
        for output in coefficients.T:
            linear, splines, peaks = np.split(output, np.cumsum([len(self.knots), self.knots.size]))
            slopes = linear + np.einsum("njk,jk->nj", signs, splines.reshape(self.knots.shape))
            slopes -= self.weights * distance_slopes(
                means, offsets, self.landmarks, kernels * peaks
            )
            squares += (slopes**2).mean(axis=0)
        return squares

    def parts(self, points: Points, origin: Points, coefficients: Floats) -> Floats:
        """Return (n, coordinates, t) what each adds to some combinations, against one `origin`.

        A kernel is a product over the coordinates, so its change is shared as its logarithm's is.
        """
        count = len(self.knots)
        linear, splines, peaks = np.split(coefficients, np.cumsum([count, self.knots.size]))
        splines = splines.reshape(count, -1, linear.shape[1])
        (means, offsets, kernels), (mean, offset, at_origin) = map(self._terms, (points, origin))
        logs = np.log(kernels.clip(min=1e-300) / at_origin.clip(min=1e-300))
        slopes, parts = at_origin * special.exprel(logs), (means - mean)[..., None] * linear
        for j in range(count):
            places = np.append(self.knots[j], self.landmarks[j])
            steps = np.sqrt((means[:, [j]] - places) ** 2 + offsets[:, [j]])
            steps -= np.sqrt((mean[0, j] - places) ** 2 + offset[0, j])
            to_knots, to_landmarks = np.hsplit(steps, [self.knots.shape[1]])
            parts[:, j] += to_knots @ splines[j] - self.weights[j] * (to_landmarks * slopes) @ peaks
        return parts

    def _terms(self, points: Points) -> tuple[Floats, Floats, Floats]:
        """Return the rows within the ends, what holes add to squared distances, and the kernels."""
        means, offsets = np.clip(points.means, *self.ends), 2 / np.pi * points.variances
        distances = landmark_distances(means, offsets, self.landmarks, self.weights)
        return means, offsets, np.exp(np.negative(distances, out=distances), out=distances)
