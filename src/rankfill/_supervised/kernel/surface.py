"""A curved function of the filled row: a broken line in each column, plus a kernel expansion.

Both are made of distances |x − c|. For a hole of variance v that is √((x − c)² + 2v/π), which is
its mean under a normal law at x = c and far from c. So a thin row is near to nothing in particular.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.predictive import Predictive
from rankfill._kernels.landmarks import distance_slopes, landmark_distances

_SOFTNESS = 2 / np.pi
# Slopes are averaged over steps of about a third of a standard deviation.
_SLOPE_SOFTNESS = 0.1


class Points(NamedTuple):
    """(n, columns) filled rows in working units, and the variances of their holes."""

    means: Floats
    variances: Floats

    def take(self, rows: Bools | Ints | slice) -> "Points":
        """Return some of the rows."""
        return Points(self.means[rows], self.variances[rows])


def filled_rows(law: Predictive) -> Floats:
    """Return the fields of `Points`, as (n, 2, modelled)."""
    cells = law.working.to_dense().exact()
    return np.stack([cells.overlay(law.means()), law.variances() * (1 - cells.mask)], axis=1)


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

    def by_column(self, squares: Floats) -> Floats:
        """Share out a square for each coordinate among the modelled columns."""
        shares = self.axes**2 / (self.axes**2).sum(axis=0)
        shared: Floats = shares @ squares[self.columns.size :]
        shared[self.columns] += squares[: self.columns.size]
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
        means, softness = np.clip(points.means, *self.ends), _SOFTNESS * points.variances
        bends = np.sqrt((means[:, :, None] - self.knots) ** 2 + softness[:, :, None])
        kernel = np.exp(-landmark_distances(means, softness, self.landmarks, self.weights))
        return np.hstack([means, bends.reshape(len(means), self.knots.size), kernel])

    def nearest(self, points: Points) -> Floats:
        """Return (n,) the distance of each filled row from its nearest landmark."""
        args = points.means, np.zeros_like(points.means), self.landmarks, self.weights
        distances: Floats = landmark_distances(*args).min(axis=1)
        return distances

    def steepness(self, points: Points, coefficients: Floats) -> Floats:
        """Return (coordinates,) mean squared slopes, summed over (functions, t) combinations."""
        means, softness = np.clip(points.means, *self.ends), _SOFTNESS * points.variances
        kernel = np.exp(-landmark_distances(means, softness, self.landmarks, self.weights))
        softness, steps = softness + _SLOPE_SOFTNESS, means[:, :, None] - self.knots
        signs, squares = steps / np.sqrt(steps**2 + softness[:, :, None]), 0 * self.weights
        for own in coefficients.T:
            lines, bends, peaks = np.split(own, np.cumsum([len(self.knots), self.knots.size]))
            slopes = lines + np.einsum("njk,jk->nj", signs, bends.reshape(self.knots.shape))
            slopes -= self.weights * distance_slopes(
                means, softness, self.landmarks, kernel * peaks
            )
            squares += (slopes**2).mean(axis=0)
        return squares


@dataclass(frozen=True, eq=False)
class Surface:
    """Has one output for a number, and a logit for each class. Its methods take coordinates."""

    coordinates: Coordinates
    basis: Basis
    coefficients: Annotated[Floats, "functions outputs"]
    intercepts: Annotated[Floats, "outputs"]
    steepness: Annotated[Floats, "coordinates"]

    @property
    def is_consistent(self) -> bool:
        """Whether the coordinates, the basis and the coefficients fit each other."""
        basis, columns = self.basis, self.coordinates.columns
        count, (d, scores) = basis.weights.size, self.coordinates.axes.shape
        return bool(
            columns.size + scores == count
            and np.isin(columns, np.arange(d)).all()
            and len(self.coefficients) == count + basis.knots.size + basis.landmarks.shape[1]
        )

    def values(self, points: Points) -> Floats:
        """Return (n, outputs)."""
        return self.basis.values(points) @ self.coefficients + self.intercepts

    def continued(self, points: Points, trends: Floats) -> Floats:
        """Return `values`, with (2, coordinates, outputs) slopes below and above the ends."""
        beyond = points.means - np.clip(points.means, *self.basis.ends)
        added: Floats = np.minimum(beyond, 0) @ trends[0] + np.maximum(beyond, 0) @ trends[1]
        return self.values(points) + added

    def hole_variances(self, points: Points) -> Floats:
        """Return (n,) roughly the variance that the holes give to the outputs, in sum."""
        return points.variances @ self.steepness

    def points(self, law: Predictive) -> Points:
        """Return the coordinates of a block's rows."""
        return self.coordinates.of(Points(*filled_rows(law).swapaxes(0, 1)))
