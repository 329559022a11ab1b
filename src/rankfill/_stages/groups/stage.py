"""Find the columns that are constant within groups, and try random intercepts on the others."""

from dataclasses import replace

import numpy as np

from rankfill._base.progress import report
from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.blend import Blend
from rankfill._distribution.calibration import ErrorDistribution
from rankfill._distribution.model import LowRankModel
from rankfill._stages.groups.constants import GroupConstants, constant_columns
from rankfill._stages.groups.covariates import left_out
from rankfill._stages.groups.effects import GroupEffects
from rankfill._stages.groups.intercepts import Cells, RandomIntercepts
from rankfill._stages.groups.pooling import Pooling
from rankfill._table import Block, Observed
from rankfill._table.groups import of_several_rows
from rankfill._table.inputs import gathered_rows
from rankfill._table.sampling import THOROUGH, row_budget, sampled_groups
from rankfill._validation.comparison import LEAST_GAIN, Step, compare
from rankfill._validation.fit import Fit
from rankfill._validation.hidden_cells import FEWEST_ERRORS
from rankfill._validation.nested import nested_choice

STEP = "group effects"
# The candidates for a column: its row alone, and intercepts without and with pooled means.
_ALONE, _PLAIN, _SHIFTED = range(3)


def model_groups(fit: Fit) -> Fit:
    """Only the imputer runs this, on the groups that the user gave. With time, those are series."""
    given, d = fit.settings.groups.given, fit.counts.size
    if given is None or fit.settings.goal != "imputation" or fit.raw.timeline is not None:
        return fit
    fit = fit.tried(Step(STEP, np.nan, False))
    if not d:
        return fit
    report("Learning what the rows of a group share")
    budget = min(row_budget(fit.counts.sum() / fit.raw.n_rows), row_budget(d, THOROUGH))
    rows = sampled_groups(of_several_rows(given), budget, fit.folds.seed)
    groups = np.unique(given[rows], return_inverse=True)[1]
    table: Observed = replace(gathered_rows(fit.cleaned, rows), groups=groups)
    constant = constant_columns(table.gather(STEP), groups)
    if constant.any():
        constants = GroupConstants(constant)
        fit = fit.with_part(constants).tried(Step("constants within groups", np.nan, True))
        table = constants.with_context(table, fit.model, range(0), 0)
    # Where a hole is itself evidence of a low value, the observed cells misstate a group's mean.
    return fit if fit.settings.is_mnar else _with_effects(fit, table, rows, constant)


def _with_effects(fit: Fit, table: Observed, rows: Ints, constant: Bools) -> Fit:
    model, groups = fit.model, table.groups
    assert groups is not None
    tried = (constant | (_companions(table, groups) >= FEWEST_ERRORS))[model.sources]
    if not tried.any():
        return fit
    by_hiding = model.coding.are_coded | (fit.cleaned_described.summary.bounded > 0)
    by_hiding |= model.part(Blend) is not None
    figures = table.rowwise(left_out, (3, int(tried.sum())), model, tried, by_hiding)
    cells, are_constant = Cells(*figures.swapaxes(0, 1)), constant[model.sources[tried]]
    pooling = Pooling.of(tried, cells.values, groups, are_constant)
    pooled = pooling.means(table, model)[groups]
    shifts = table.rowwise(_shifts, (tried.size,), model, pooling, pooled)[:, tried]
    # Where a row predicts its cell closely, the noise of the pooled means can do harm.
    shifted, folds = cells._replace(means=cells.means + shifts), fit.folds.assign(rows)
    moments = np.array(
        [
            cells[1:],
            *(_cross_fitted(each, groups, folds, are_constant) for each in (cells, shifted)),
        ]
    )
    losses = np.array([_losses(fit, tried, cells.values, *each) for each in moments])
    weights = fit.raw.weights_of(rows)
    choices, step = _chosen(
        fit, losses * np.outer(weights, ~are_constant), model.sources[tried], rows
    )
    fit, kept = fit.tried(step), (choices != _ALONE) | are_constant
    if not kept.any():
        return fit
    i, j = np.nonzero(~np.isnan(cells.values) & (choices != _ALONE) & model.are_numbers[tried])
    means, variances = moments[choices[j], :, i, j].T
    errors = ErrorDistribution.of(
        (cells.values[i, j] - means) / np.sqrt(variances), groups[i], weights[i]
    )
    are_shifted, chosen = choices == _SHIFTED, tried.copy()
    final = cells._replace(means=cells.means + shifts * are_shifted)
    intercepts, chosen[tried] = RandomIntercepts.of(final, groups, are_constant), kept
    intercepts = replace(intercepts, usual=intercepts.usual / _optimism(fit)[tried]).take(kept)
    return fit.with_part(
        GroupEffects(chosen, by_hiding, intercepts, errors, pooling, are_shifted[kept])
    )


def _shifts(block: Block, model: LowRankModel, pooling: Pooling, means: Floats) -> Floats:
    return pooling.shifts(model.working_rows(block), model, means[block.rows])


def _chosen(fit: Fit, losses: Floats, sources: Ints, rows: Ints) -> tuple[Ints, Step]:
    """Choose a candidate for each column by (candidates, n, tried) losses, and judge that."""
    folds = fit.folds.assign(rows)

    def best(seen: Bools) -> Ints:
        # The contrasts of a category go together.
        totals = np.array([np.bincount(sources, each)[sources] for each in losses[:, seen].sum(1)])
        totals[_ALONE] *= 1 - LEAST_GAIN
        return np.asarray(totals.argmin(axis=0))

    *of_folds, choices = nested_choice(best, folds, fit.folds.count)
    nested = np.take_along_axis(losses, np.array(of_folds)[None, folds], axis=0)[0]
    step = compare(STEP, losses[_ALONE].sum(axis=1), nested.sum(axis=1), fit.folds.group_of(rows))
    return np.where(step.kept, choices, _ALONE), step


def _companions(table: Observed, groups: Ints) -> Ints:
    """Return (d,) how many cells a column has beyond the first of each group."""
    cells, d = table.gather(STEP).exact(), table.n_columns
    firsts = np.unique(cells.by_row(groups) * d + cells.columns) % d
    return np.bincount(cells.columns, minlength=d) - np.bincount(firsts, minlength=d)


def _cross_fitted(cells: Cells, groups: Ints, folds: Ints, are_constant: Bools) -> Floats:
    """Return (2, n, k) each cell's mean and variance, by parameters from other folds' groups."""
    moments = np.array(cells[1:])
    for fold in np.unique(folds):
        if not (inside := folds == fold).all():
            training, held_out = (Cells(*(each[r] for each in cells)) for r in (~inside, inside))
            model = RandomIntercepts.of(training, groups[~inside], are_constant)
            moments[:, inside] = model.leave_one_out(held_out, groups[inside])
    return moments


def _losses(fit: Fit, tried: Bools, values: Floats, means: Floats, variances: Floats) -> Floats:
    """Return (n, tried) squared errors: in the table's units, or shared out among contrasts."""
    model, columns = fit.model, np.flatnonzero(tried)
    losses = np.nan_to_num(values - means) ** 2 / np.bincount(model.sources)[model.sources[tried]]
    i, j = np.nonzero(~np.isnan(values) & model.are_numbers[tried])
    centres = model.factors.weights[columns[j], -1]
    moments = values[i, j] + centres, means[i, j] + centres, variances[i, j]
    losses[i, j] = fit.metric.squares(columns[j], *moments)[0]
    return losses


def _optimism(fit: Fit) -> Floats:
    """Return (modelled,) a new cell's squared error over that of a cell which the fit saw.

    This is Akaike's final prediction error. The folds' errors would include unseen groups' effects.
    """
    leverages: Floats = np.minimum(fit.model.factors.weights.shape[1] / fit.counts.clip(min=1), 0.5)
    return (1 + leverages) / (1 - leverages)
