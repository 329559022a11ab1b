"""Leading eigenvectors of a symmetric operator, whose every product may be a pass over a table."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from rankfill._base.types import Floats

Operator = Callable[[Floats], Floats]
"""Multiplies (d, m) columns."""

# Rounding can keep a residual above its tolerance for ever.
_MOST_PRODUCTS = 500


def orthonormal(vectors: Floats) -> Floats:
    """Return an orthonormal basis of the columns."""
    basis: Floats = linalg.qr(vectors, mode="economic", check_finite=False)[0]
    return basis


def ritz_pairs(basis: Floats, images: Floats) -> tuple[Floats, Floats]:
    """Return the Ritz values of an orthonormal basis, falling, and their vectors in its terms."""
    values, rotation = np.linalg.eigh(basis.T @ images)
    return values[::-1], np.ascontiguousarray(rotation[:, ::-1])


def subspace_iteration(operator: Operator, vectors: Floats, steps: int) -> Floats:
    """Return the last of `steps` products, each with an orthonormal basis of the one before."""
    for _ in range(steps):
        vectors = operator(orthonormal(vectors))
    return vectors


def top_eigenpairs(
    operator: Operator, start: Floats, wanted: int, tol: float, floor: float = 1e-13
) -> tuple[Floats, Floats]:
    """Run block Lanczos from the columns of `start`; return as many Ritz pairs, top first.

    It stops when the first `wanted` have residuals below `tol` times their own value, or `floor`
    times the largest. Unlike ARPACK it multiplies a block at a time, and it accepts a zero matrix
    and a start that is already an eigenvector.
    """
    d, width = start.shape
    basis = orthonormal(start)
    images = operator(basis)
    for _ in range(_MOST_PRODUCTS):
        values, rotation = ritz_pairs(basis, images)
        leading = rotation[:, : wanted + 8][:, :width]
        residuals = images @ leading - basis @ (leading * values[: leading.shape[1]])
        sizes = np.linalg.norm(residuals, axis=0)
        behind = sizes > np.maximum(tol * values[: sizes.size], floor * np.abs(values).max())
        if values.size == d or not behind[:wanted].any():
            break
        if values.size > max(width + 4 * sizes.size, 12 * (wanted + 3)):
            kept = rotation[:, : width + 2 * sizes.size]
            basis, images = basis @ kept, images @ kept
        new = residuals[:, behind][:, : d - basis.shape[1]]
        for _ in range(2):
            new = orthonormal(new - basis @ (basis.T @ new))
        basis, images = np.hstack([basis, new]), np.hstack([images, operator(new)])
    else:
        values, rotation = ritz_pairs(basis, images)
    return values[:width], basis @ rotation[:, :width]


def fix_signs(components: Floats) -> Floats:
    """Make each row's largest entry positive, as scikit-learn's PCA does."""
    peaks = components[np.arange(len(components)), np.abs(components).argmax(axis=1)]
    # Adding zero turns −0 into 0.
    return components * np.where(peaks < 0, -1.0, 1.0)[:, None] + 0.0
