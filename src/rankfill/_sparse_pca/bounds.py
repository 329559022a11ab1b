"""Upper bounds on the variance of a sparse unit vector, valid for indefinite matrices too."""

import numpy as np
from scipy.linalg import eigvalsh

from rankfill._base.types import Floats
from rankfill._numerics.covariance.operators import Factored, Symmetric

# The largest matrix whose whole spectrum is computed. An iterative estimate is no bound.
_SPECTRUM_LIMIT = 2500


def upper_bounds(cov: Symmetric, most: int) -> Floats:
    """Return, for s = 1 … `most`, a value that no unit vector with s non-zeros exceeds."""
    diagonal = np.sort(cov.diagonal)[::-1][:most]
    sizes = np.arange(1, most + 1)
    gershgorin, energy = _row_bounds(cov, most)
    # Split off the diagonal: what is left has zero trace, which limits its top eigenvalue.
    frobenius = diagonal[0] + np.sqrt(energy * (sizes - 1) / sizes)
    bounds: Floats = np.minimum(gershgorin, frobenius)
    spectrum = _spectrum_range(cov)
    if spectrum is not None:
        low, high = spectrum
        # cov − low·I is positive semidefinite, so a block's trace bounds its top eigenvalue.
        bounds = np.minimum(bounds, np.minimum(high, np.cumsum(diagonal - low) + low))
    return bounds


def _row_bounds(cov: Symmetric, most: int) -> tuple[Floats, Floats]:
    """Return Gershgorin's bound and a bound on the off-diagonal sum of squares, for each size."""
    gershgorin = np.full(most, -np.inf)
    strongest, heaviest = np.zeros(most), np.zeros(cov.size)
    for index, rows in cov.chunks(np.arange(cov.size)):
        np.abs(rows, out=rows)
        rows[np.arange(len(index)), index] = 0.0
        rows.partition(-most, axis=1)
        top = np.sort(rows[:, -most:], axis=1)[:, ::-1]
        top = np.hstack([np.zeros((len(index), 1)), top[:, : most - 1]])
        sums = top.cumsum(axis=1) + cov.diagonal[index, None]
        gershgorin = np.maximum(gershgorin, sums.max(axis=0))
        squares = np.square(top).cumsum(axis=1)
        heaviest[index] = squares[:, -1]
        strongest = np.maximum(strongest, squares.max(axis=0))
    by_size = strongest * np.arange(1, most + 1)
    return gershgorin, np.minimum(by_size, np.sort(heaviest)[::-1][:most].cumsum())


def _spectrum_range(cov: Symmetric) -> tuple[float, float] | None:
    """Return an interval that holds every eigenvalue, if one can be had cheaply."""
    if isinstance(cov, Factored) and len(cov.factor) < min(cov.size, _SPECTRUM_LIMIT):
        top = eigvalsh(cov.factor @ cov.factor.T)[-1]
        return float(cov.extra.min()), float(top + cov.extra.max())
    if cov.size > _SPECTRUM_LIMIT:
        return None
    values = eigvalsh(cov.array(), check_finite=False)
    return float(values[0]), float(values[-1])
