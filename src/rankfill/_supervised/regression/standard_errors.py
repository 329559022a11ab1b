"""The standard errors of a regression's slopes, with the bias that shrinkage gives them.

Along an axis with the sum of squares s, ridge keeps h = s/(s + α) of a slope, and a dropped axis
keeps none. If true slopes have the variance τ², the mean squared error is h²σ²/s + (1 − h)²τ².
"""

from dataclasses import dataclass

import numpy as np

from rankfill._base.types import Floats
from rankfill._supervised.regression.ridge import Ridge


@dataclass(frozen=True, kw_only=True)
class HeldOutErrors:
    """What cross-validation adds to a fit's own residuals."""

    mean_square: float
    from_fills: float
    """The variance that is in no residual, since the fills were learned from the same rows."""
    design_effect: float
    """How many rows count as one, because those of a group have much the same error."""


def slope_errors(
    ridge: Ridge, k: int, alpha: float, axes: Floats, sizes: Floats, held_out: HeldOutErrors
) -> Floats:
    """Return (d,) for a fit on the first k `axes`, (d, m).

    If there were d axes, their rows would have the lengths `sizes`.
    """
    effect = held_out.design_effect
    squares, turn = ridge.spectrum(k)
    kept, products = squares / (squares + alpha), ridge.products[:k] @ turn
    residual = max(ridge.squares - float(np.sum(products**2 / squares * kept * (2 - kept))), 0.0)
    dof = max(ridge.most - effect * float(kept.sum()), 0.0)
    # Where the fit leaves almost no residual freedom, cross-validation makes up for it.
    borrowed = max(3 * effect - dof, 0.0)
    variance = (residual + borrowed * held_out.mean_square) / (dof + borrowed)
    variance = effect * (variance + held_out.from_fills)
    parts = (axes[:, :k] @ turn) ** 2
    dropped = sizes**2 - parts.sum(axis=1)
    lost = parts @ (1 - kept) ** 2 + np.where(dropped > 1e-12 * sizes**2, dropped, 0)
    errors: Floats = np.sqrt(
        variance * parts @ (kept**2 / squares) + _slope_variance(ridge, effect) * lost
    )
    return errors


def _slope_variance(ridge: Ridge, design_effect: float) -> float:
    """Return the τ² under which the targets are most likely."""
    squares, turn = ridge.spectrum(len(ridge.gram))
    if not (squares.size and ridge.most > 0 and ridge.squares > 0):
        return 0.0
    alphas = np.geomspace(1e-4 * squares.min(), 1e3 * squares.max(), 200)[:, None]
    explained = ((ridge.products @ turn) ** 2 / (squares + alphas)).sum(axis=1)
    variances = np.maximum(ridge.squares - explained, 1e-14 * ridge.squares) / ridge.most
    deviances = ridge.most / design_effect * np.log(variances)
    best = np.argmin(deviances + np.log1p(squares / alphas).sum(axis=1))
    return float(design_effect * variances[best] / alphas[best, 0])
