"""How far hidden cells support an expert, column by column: stacking with shrunken weights."""

import numpy as np

from rankfill._base.types import Floats
from rankfill._distribution.blend import blended_variances
from rankfill._validation.comparison import Step, compare
from rankfill._validation.fold_models import FoldModels, Proposal
from rankfill._validation.hidden_cells import FEWEST_ERRORS, Errors, HiddenCells

# The prior's standard deviation of a column's best weight about the common one.
_SPREAD = 0.25
# A column with less noise than this share of its variance is in an exact relation.
_EXACT = 1e-3
# Scattered cells cover all columns, which the donors' holes may not, so they count this much.
_LEAST_SCATTERED = 0.5


def blend_weights(
    hidden: HiddenCells, means: Floats, proposal: Proposal, models: FoldModels, counts: Floats
) -> tuple[Floats, Step]:
    """Return (d,) weights for an expert with these `means` of the hidden cells; 0 unless kept."""
    cells, model, d = hidden.errors, models.model, counts.size
    shifts = means - (cells.value - cells.error)
    if cells.error.size < FEWEST_ERRORS or not shifts.any():
        return np.zeros(d), Step(proposal.name, np.nan, False)
    # A few gross errors must not decide, so those beyond four standard deviations count less.
    importance = hidden.weights(_LEAST_SCATTERED)
    importance /= 1 + (cells.error**2 + shifts**2) / (16 * cells.marginal)
    products, squares = importance * cells.error * shifts, importance * shifts**2
    common = float(np.clip(products.sum() / squares.sum(), 0, 1))
    losses = importance * cells.error**2, importance * (cells.error - common * shifts) ** 2
    step = compare(proposal.name, *losses, models.folds.group_of(cells.row.astype(np.intp)))
    if not (step.kept or (proposal.is_asked_for and common)):
        return np.zeros(d), step
    # Fills keep an exact relation only if all its columns have one weight.
    pools = np.where(model.noise < _EXACT * model.marginal_variance, d, np.arange(d))
    places = pools[cells.column.astype(np.intp)]

    def total(figures: Floats) -> Floats:
        return np.bincount(places, figures, d + 1).astype(np.float64)

    sizes = total(squares) + 1e-100
    best = total(products) / sizes
    residuals = cells.error - best.clip(0, 1)[places] * shifts
    variances = total((importance * shifts * residuals) ** 2) / sizes**2
    trust = _SPREAD**2 / (_SPREAD**2 + variances)
    trust *= 1 - 1 / total(np.ones(places.size)).clip(min=1)
    # An expert knows little of a column with few cells, and few of those can be hidden.
    priors = common * np.append(counts**2 / (counts**2 + d**2), 1)
    return (priors + trust * (best - priors)).clip(0, 1)[pools], Step(step.name, step.gain, True)


def blended_errors(cells: Errors, means: Floats, variances: Floats, weights: Floats) -> Errors:
    """Return the errors that the fills make once an expert is blended in with (d,) weights."""
    weights, shifts = weights[cells.column.astype(np.intp)], means - (cells.value - cells.error)
    variance = blended_variances(cells.variance, variances, shifts, weights)
    return cells._replace(
        error=cells.error - weights * shifts,
        variance=variance,
        marginal=np.maximum(cells.marginal, variance),
    )
