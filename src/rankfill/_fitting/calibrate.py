"""Measure a model's errors on held-out cells of held-out rows."""

from dataclasses import dataclass

import numpy as np

from rankfill._fitting.folds import Folds, fold_of
from rankfill._model import Calibration, ErrorLaw, FactorModel, RatioLaw
from rankfill._model.calibration import row_factors
from rankfill._model.diagnostics import Statistic, row_statistics
from rankfill._observed import Block, uniform_hash
from rankfill._types import Floats

_HIDDEN_SHARE = 0.1
_ENOUGH_ROWS, _MOST_ROWS = 300, 4000
_ENOUGH_ERRORS, _MOST_ERRORS = 3000, 50_000
_FEWEST_ERRORS = 10
_ROW_EFFECTS = (0.0, 0.25, 0.5, 0.75, 0.9)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """What held-out data show. Errors are in units of each column's `size`."""

    calibration: Calibration
    rmse: float = np.nan
    baseline_rmse: float = np.nan
    """Of filling with the column means."""


@dataclass(frozen=True, eq=False)
class _Plan:
    """Which rows and cells of each fold to use."""

    n_folds: int
    seed: int
    row_share: float
    hidden_share: float
    rounds: int
    """Each round hides other cells of the same rows."""


def uncalibrated() -> HeldOut:
    """Return the Gaussian laws, for a table with nothing to hold out."""
    return HeldOut(Calibration(ErrorLaw.of(np.zeros(0)), 0.0, RatioLaw(), RatioLaw()))


def calibrate(folds: Folds, counts: Floats, means: Floats, sizes: Floats) -> HeldOut:
    """Use as many folds as it takes. The last three are the standardised columns' own, (d,)."""
    n = folds.table.n_rows
    used = min(folds.count, -(-_ENOUGH_ROWS * folds.count // n))
    row_share = min(1.0, _MOST_ROWS * folds.count / n)
    n_cells = counts.sum() * row_share * used / folds.count
    hidden_share = min(_HIDDEN_SHARE, _MOST_ERRORS / n_cells)
    rounds = int(min(np.ceil(_ENOUGH_ERRORS / (hidden_share * n_cells)), 1 / _HIDDEN_SHARE))
    plan = _Plan(folds.count, folds.seed, row_share, hidden_share, rounds)
    found = [folds.table.sum(_measure, folds.model(fold), fold, plan) for fold in range(used)]
    cells = np.hstack([part for of_fold in found for part in of_fold[0]])
    if cells.shape[1] < _FEWEST_ERRORS:
        return uncalibrated()
    t2, residual = np.concatenate([part for of_fold in found for part in of_fold[1]], axis=2)

    column, value, error, variance, blank, misfit, spare = cells
    best = np.inf
    for candidate in _ROW_EFFECTS:
        expected = np.minimum(variance * row_factors(candidate, misfit, spare), blank)
        ratios = error / np.sqrt(expected)
        # The Laplace likelihood, since a few gross errors would decide the Gaussian one.
        loss = np.log(np.mean(np.abs(ratios)) + 1e-300) + 0.5 * np.mean(np.log(expected))
        if loss < best:
            best, effect, law = loss, candidate, ErrorLaw.of(ratios)
    j = column.astype(np.intp)
    return HeldOut(
        Calibration(law, effect, _ratio_law(Statistic(*t2)), _ratio_law(Statistic(*residual))),
        float(np.sqrt(np.mean((error / sizes[j]) ** 2))),
        float(np.sqrt(np.mean(((value - means[j]) / sizes[j]) ** 2))),
    )


def _ratio_law(statistic: Statistic) -> RatioLaw:
    telling = statistic.mean > 0.5
    return RatioLaw.of(statistic.value[telling] / statistic.mean[telling], statistic.dof[telling])


def _measure(
    block: Block, model: FactorModel, fold: int, plan: _Plan
) -> tuple[list[Floats], list[Floats]]:
    """Return seven figures for each hidden cell, and the two statistics of each row."""
    chosen = fold_of(block.rows, plan.n_folds, plan.seed) == fold
    chosen &= uniform_hash(plan.seed, "calibration rows", block.rows) < plan.row_share
    block = block.take_rows(chosen)
    columns = block.by_column(np.arange(block.n_columns))
    luck = uniform_hash(plan.seed, "calibration cells", block.by_row(block.rows), columns)
    turns = (luck / plan.hidden_share).astype(np.intp)
    cells = []
    for turn in range(plan.rounds):
        hidden = block.keep(turns == turn).to_sparse()
        posterior = model.infer(block.keep(turns != turn))
        figures = [
            hidden.columns,
            hidden.values,
            hidden.values - hidden.sampled_product(posterior.scores, model.weights),
            posterior.variances(hidden),
            hidden.by_column(model.blank_variance),
            hidden.by_row(posterior.misfit),
            hidden.by_row(posterior.spare_cells),
        ]
        cells.append(np.array(figures, dtype=np.float64))
    return cells, [np.array(row_statistics(model.infer(block)))]
