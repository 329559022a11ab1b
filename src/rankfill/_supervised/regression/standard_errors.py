"""The standard errors of a regression's slopes, with the bias that shrinkage gives them.

Along an axis with the sum of squares s, ridge keeps h = s/(s + α) of a slope, and a dropped axis
keeps none. If true slopes have the variance τ², the mean squared error is h²σ²/s + (1 − h)²τ².
With sampling weights, a sandwich estimate takes the place of the first term.
"""

import numpy as np

from rankfill._base.types import Floats
from rankfill._factor.fit.intraclass import intraclass_correlation
from rankfill._supervised.regression.leading_ridge import LeadingRidge
from rankfill._supervised.regression.moments import scores_of
from rankfill._supervised.regression.regress import Regression
from rankfill._table.inputs import gathered_rows
from rankfill._validation.fit import Fit

# Cross-validation makes the residual degrees of freedom up to this, where t has a variance.
_LEAST_DOF = 3


def slope_errors(fit: Fit, regression: Regression) -> Floats:
    """Return (t, expanded) those of the regression on components, in the table's units."""
    coding, units, pcr = fit.model.coding, fit.model.units, regression.pcr
    # Numbers are divided last, since the square of their scale may overflow.
    expansion = (coding.expansion / np.where(coding.are_contrasts, units.scale, 1)).tocsr()
    expansion, stretch = expansion[:, np.flatnonzero(units.modelled)], fit.stretch[0]
    divisors = coding.numbers(np.where(coding.are_contrasts, 1.0, units.scale))
    axes = expansion @ (stretch[:, None] * pcr.axes.vectors[:, : pcr.n_components])
    full_squares, efficiency, errors = expansion.power(2) @ stretch**2, fit.table.efficiency, []
    for target, alpha in enumerate(pcr.alphas):
        ridge, (effect, from_fills) = pcr.ridge(target), _inflation(fit, regression, target)
        path = ridge.path(pcr.n_components)
        kept, parts = path.shrinkage(alpha), (axes @ path.axes) ** 2
        dof = max(ridge.dof - effect * kept.sum(), 0.0)
        borrowed = max(_LEAST_DOF * effect - dof, 0.0)
        noise = (path.residual_squares(alpha) + borrowed * pcr.cv_squares[target]) / (
            dof + borrowed
        )
        dropped = full_squares - parts.sum(axis=1)
        lost = parts @ (1 - kept) ** 2 + np.where(dropped > 1e-12 * full_squares, dropped, 0)
        per_noise = parts @ (kept**2 / path.squares) / efficiency
        variances = noise * per_noise
        if fit.table.weights is not None:
            bread = axes @ (path.axes / (path.squares + alpha)) @ path.axes.T
            variances = (bread @ _meat(fit, regression, target) * bread).sum(axis=1)
        variances = effect * (variances + from_fills * per_noise)
        errors.append(np.sqrt(variances + _slope_variance(ridge, effect / efficiency) * lost))
    return np.array(
        errors * regression.predictor.units[:, None] / divisors[coding.expanded_sources]
    )


def _meat(fit: Fit, regression: Regression, target: int) -> Floats:
    """Return Σ w²e²zzᵀ over the scores z. The residuals e are held out, much as in HC3."""
    pcr, held, residuals = regression.pcr, regression.scored.held_out, regression.scored.residuals
    seen = ~(np.isnan(residuals) | held.are_dropped)[:, target]
    rows, multiples = held.rows[seen], held.multiples[seen]
    axes = fit.stretch[0][:, None] * pcr.axes.vectors[:, : pcr.n_components]
    scores = gathered_rows(fit.table, rows).rowwise(
        scores_of, axes.shape[1:], fit.model.factors, axes, fit.model.linear_bounds
    )
    scores -= np.average(scores, axis=0, weights=multiples) * fit.settings.center
    weights = fit.table.weights_of(rows)
    mean_weight = np.average(weights, weights=multiples / weights)
    squares = weights * multiples * (residuals[seen, target] / mean_weight) ** 2
    return np.asarray((scores.T * squares) @ scores)


def _inflation(fit: Fit, regression: Regression, target: int) -> tuple[float, float]:
    """Return the design effect of groups, and the variance that is in no residual.

    The second is there since the fills were learned from the same rows.
    """
    scored, weights = regression.scored, fit.learned.row_weights
    seen = scored.are_ordinary[:, target]
    groups = fit.folds.group_of(scored.held_out.rows[seen])
    correlation = intraclass_correlation(scored.residuals[seen, target], groups)
    effect = 1.0 if weights is None else 1 + (1 / weights.mean() - 1) * correlation
    from_holes = scored.hole_variances[scored.are_kept, target].mean()
    observed = fit.counts.mean() / fit.table.n_rows if fit.counts.size else 1.0
    return effect, min(from_holes, regression.pcr.cv_squares[target]) * (1 - observed) / observed


def _slope_variance(ridge: LeadingRidge, design_effect: float) -> float:
    """Return the τ² under which the targets are most likely."""
    path, n_rows = ridge.path(), ridge.dof / design_effect
    if not (path.squares.size and n_rows > 0 and path.total > 0):
        return 0.0
    alphas = np.geomspace(1e-4 * path.squares.min(), 1e3 * path.squares.max(), 200)
    best = alphas[path.deviances(alphas, n_rows).argmin()]
    return float(path.penalized_squares(best) / n_rows / best)
