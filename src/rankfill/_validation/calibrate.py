"""Measure a model's errors on held-out cells of held-out rows."""

from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import numpy as np

from rankfill._model import Calibration, ErrorLaw, FactorModel, RatioLaw, infer
from rankfill._model.calibration import row_factors
from rankfill._model.diagnostics import Statistic, row_statistics
from rankfill._observed import Block, uniform_hash
from rankfill._observed.table import combine
from rankfill._types import Bools, Floats
from rankfill._validation.fold_models import FoldModels
from rankfill._validation.folds import Folds

_HIDDEN_SHARE = 0.1
_ENOUGH_ROWS, _MOST_ROWS = 300, 4000
_ENOUGH_ERRORS, _MOST_ERRORS = 3000, 50_000
_FEWEST_ERRORS = 10
_LENDERS, _BORROWINGS, _FEWEST_BORROWERS = 48, 8, 6
_FEWEST_BORROWED = 100
_COVER = 0.85
_ROW_EFFECTS = (0.0, 0.25, 0.5, 0.75, 0.9)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """What held-out data show. Errors are in units of each column's `size`."""

    calibration: Calibration = field(default_factory=Calibration)
    rmse: float = np.nan
    baseline_rmse: float = np.nan
    """Of filling with the column means."""


@dataclass(frozen=True, eq=False)
class _Plan:
    """Which rows and cells of each fold to use."""

    folds: Folds
    row_share: float
    hidden_share: float
    rounds: int
    """Each round hides other cells of the same rows."""
    masks: Floats
    """(lenders, d) the cells of some rows that have holes."""


class _Measured(NamedTuple):
    scattered: list[Floats]
    """Errors on single cells, hidden at random."""
    borrowed: list[Floats]
    """Errors on the cells that are hidden when a row is given another row's holes."""
    rows: list[Floats]


def calibrate(models: FoldModels, counts: Floats, means: Floats, sizes: Floats) -> HeldOut:
    """Use as many folds as it takes. The last three are the standardised columns' own, (d,)."""
    table, folds, n = models.table, models.folds, models.table.n_rows
    used = min(folds.count, -(-_ENOUGH_ROWS * folds.count // n))
    row_share = min(1.0, _MOST_ROWS * folds.count / n)
    n_cells = counts.sum() * row_share * used / folds.count
    hidden_share = min(_HIDDEN_SHARE, _MOST_ERRORS / n_cells)
    rounds = int(min(np.ceil(_ENOUGH_ERRORS / (hidden_share * n_cells)), 1 / _HIDDEN_SHARE))
    masks = np.vstack(table.sum(_lent_holes, folds.seed, _LENDERS / n))
    plan = _Plan(folds, row_share, hidden_share, rounds, masks)
    by_fold = (table.sum(_measure, models.without(fold), fold, plan) for fold in range(used))
    found = reduce(combine, by_fold)
    cells = np.hstack(found.scattered)
    # A missing block is much harder to fill than single cells, so real holes are the better test.
    borrowed = np.hstack([cells[:, :0], *found.borrowed])
    if np.unique(borrowed[0]).size >= _FEWEST_BORROWERS and borrowed.shape[1] >= _FEWEST_BORROWED:
        cells = borrowed
    if cells.shape[1] < _FEWEST_ERRORS:
        return HeldOut()
    t2, residual = np.concatenate(found.rows, axis=2)

    _, column, value, error, variance, marginal, chi_square, dof = cells
    best = np.inf
    for candidate in _ROW_EFFECTS:
        expected = np.minimum(variance * row_factors(candidate, chi_square, dof), marginal)
        ratios = error / np.sqrt(expected)
        # The Laplace likelihood, since a few gross errors would decide the Gaussian one.
        loss = np.log(np.mean(np.abs(ratios)) + 1e-300) + 0.5 * np.mean(np.log(expected))
        if loss < best:
            best, effect, law = loss, candidate, ErrorLaw.of(ratios)
    j = column.astype(np.intp)
    # A hidden cell must be left out of its column's mean too.
    from_mean = np.where(counts[j] > 1, (value - means[j]) / (1 - 1 / counts[j].clip(min=2)), value)
    return HeldOut(
        Calibration(law, effect, _ratio_law(Statistic(*t2)), _ratio_law(Statistic(*residual))),
        float(np.sqrt(np.mean((error / sizes[j]) ** 2))),
        float(np.sqrt(np.mean((from_mean / sizes[j]) ** 2))),
    )


def _ratio_law(statistic: Statistic) -> RatioLaw:
    telling = statistic.mean > 0.5
    return RatioLaw.of(statistic.value[telling] / statistic.mean[telling], statistic.dof[telling])


def _lent_holes(block: Block, seed: int, share: float) -> list[Floats]:
    """Return the masks of a share of the rows, less those that are complete or empty."""
    counts = block.row_counts
    chosen = uniform_hash(seed, "lenders", block.rows) < share
    lenders = block.take_rows(chosen & (counts > 0) & (counts < block.n_columns))
    return [lenders.with_values(lenders.mask).zero_filled()]


def _measure(block: Block, model: FactorModel, fold: int, plan: _Plan) -> _Measured:
    seed = plan.folds.seed
    chosen = plan.folds.assign(block.rows) == fold
    chosen &= uniform_hash(seed, "calibration rows", block.rows) < plan.row_share
    block = block.take_rows(chosen)
    luck = _luck(block, seed)
    turns = (luck / plan.hidden_share).astype(np.intp)
    scattered = [_errors(block, model, turns == turn, True) for turn in range(plan.rounds)]
    borrowed = []
    if len(plan.masks):
        # A row can stand in for another only if it has nearly all the cells that the other has.
        covers = block.times(block.mask, plan.masks.T) >= _COVER * plan.masks.sum(axis=1)
        first = (uniform_hash(seed, "borrowers", block.rows) * len(plan.masks)).astype(np.intp)
        for turn in range(min(_BORROWINGS, len(plan.masks))):
            lender = (first + turn) % len(plan.masks)
            able = covers[np.arange(block.n_rows), lender]
            if able.any():
                part = block.take_rows(able)
                columns = part.by_column(np.arange(part.n_columns))
                hidden = plan.masks[part.by_row(lender[able]), columns] == 0
                scored = _luck(part, seed + turn) < plan.hidden_share / _HIDDEN_SHARE
                borrowed.append(_errors(part, model, hidden, scored))
    return _Measured(scattered, borrowed, [np.array(row_statistics(infer(block, model)))])


def _luck(block: Block, seed: int) -> Floats:
    columns = block.by_column(np.arange(block.n_columns))
    return uniform_hash(seed, "calibration cells", block.by_row(block.rows), columns)


def _errors(block: Block, model: FactorModel, hidden: Bools, scored: Bools | bool) -> Floats:
    """Hide some cells, and return eight figures for each of them that is `scored`."""
    cells = block.keep(hidden & scored).to_sparse()
    posterior = infer(block.keep(~hidden), model)
    figures = [
        cells.by_row(cells.rows),
        cells.columns,
        cells.values,
        cells.values - cells.sampled_product(posterior.scores, model.weights),
        posterior.variances(cells),
        cells.by_column(model.marginal_variance),
        cells.by_row(posterior.chi_square),
        cells.by_row(posterior.residual_dof),
    ]
    return np.array(figures, dtype=np.float64)
