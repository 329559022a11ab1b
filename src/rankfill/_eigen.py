"""Top eigenvectors of a positive semidefinite operator whose every product is a pass."""

from collections.abc import Callable

import numpy as np

from rankfill._progress import report
from rankfill._types import Floats

_MOST_PASSES = 60


def top_eigenpairs(
    operator: Callable[[Floats], Floats], start: Floats, wanted: int, tol: float
) -> tuple[Floats, Floats]:
    """Run block Lanczos from the columns of `start`; return Ritz values and vectors, top first.

    It stops when the first `wanted` have residuals below `tol` times their own value.
    """
    d, width = start.shape
    basis = np.linalg.qr(start).Q
    images = operator(basis)
    for n_passes in range(1, _MOST_PASSES + 1):
        values, turn = np.linalg.eigh(basis.T @ images)
        kept = min(len(values), max(width, 8 * wanted, 128))
        values, turn = values[: -kept - 1 : -1], turn[:, : -kept - 1 : -1]
        basis, images = basis @ turn, images @ turn
        leading = slice(min(wanted + 8, kept))
        residuals = images[:, leading] - basis[:, leading] * values[leading]
        sizes = np.linalg.norm(residuals, axis=0)
        behind = sizes > np.maximum(tol * values[leading], 1e-13 * values[0])
        if kept == d or not behind[:wanted].any() or n_passes == _MOST_PASSES:
            break
        report("Components: pass %d", n_passes)
        new = np.linalg.qr(np.hstack([basis, residuals[:, behind] / sizes[behind]])).Q[:, kept:]
        basis, images = np.hstack([basis, new]), np.hstack([images, operator(new)])
    return np.maximum(values, 0.0), basis
