"""How far hidden cells support the local correction, column by column."""

import numpy as np

from rankfill._base.types import Floats
from rankfill._distribution.local import blended_variances
from rankfill._factor.fit.score import is_clearly_better
from rankfill._factor.model import FactorModel
from rankfill._table.folds import Folds
from rankfill._validation.hidden_cells import FEWEST_ERRORS, Errors, HiddenCells

# How much the columns' best weights are taken to differ, and the lead that is not chance.
_SPREAD, _CLEAR_LEAD = 0.25, 1.5
# A column with less noise than this share of its variance is in an exact relation.
_EXACT = 1e-3
_LEAST_SCATTERED = 0.5


def local_weights(
    hidden: HiddenCells, model: FactorModel, counts: Floats, folds: Folds, *, is_asked: bool
) -> Floats:
    """Return (d,) weights; zeros unless the correction clearly helps, or `is_asked` for."""
    cells, d = hidden.errors, counts.size
    if cells.error.size < FEWEST_ERRORS or not cells.shift.any():
        return np.zeros(d)
    # A few gross errors must not decide.
    importance = hidden.weights(_LEAST_SCATTERED)
    importance /= 1 + (cells.error**2 + cells.shift**2) / (16 * cells.marginal)
    products, squares = importance * cells.error * cells.shift, importance * cells.shift**2
    common = float(np.clip(products.sum() / squares.sum(), 0, 1))
    groups = np.unique(folds.group_of(cells.row.astype(np.intp)), return_inverse=True)[1]
    gains = np.bincount(groups, 2 * products - common * squares).astype(np.float64)
    if not (common and (is_asked or is_clearly_better(gains, 0 * gains, _CLEAR_LEAD))):
        return np.zeros(d)

    # Fills keep an exact relation only if all its columns have one weight.
    pools = np.where(model.noise < _EXACT * model.marginal_variance, d, np.arange(d))
    places = pools[cells.column.astype(np.intp)]

    def total(figures: Floats) -> Floats:
        return np.bincount(places, figures, d + 1).astype(np.float64)

    sizes = total(squares) + 1e-100
    own = total(products) / sizes
    residuals = cells.error - own.clip(0, 1)[places] * cells.shift
    variances = total((importance * cells.shift * residuals) ** 2) / sizes**2
    trust = (
        _SPREAD**2 / (_SPREAD**2 + variances) * (1 - 1 / total(np.ones(places.size)).clip(min=1))
    )
    # The mixtures know little of a column with few cells, and few of those can be hidden.
    priors = common * np.append(counts**2 / (counts**2 + d**2), 1)
    weights: Floats = (priors + trust * (own - priors)).clip(0, 1)[pools]
    return weights


def corrected(cells: Errors, weights: Floats) -> Errors:
    """Return the errors that the corrected fills make."""
    own = weights[cells.column.astype(np.intp)]
    variance = blended_variances(cells.variance, cells.local_variance, cells.shift, own)
    return cells._replace(
        error=cells.error - own * cells.shift,
        variance=variance,
        marginal=np.maximum(cells.marginal, variance),
    )
