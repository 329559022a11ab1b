"""Whether a regression is better off without the cells and the targets that look wrong."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rankfill._model import LowRankModel, PredictiveLaw, ask
from rankfill._observed import Block, ColumnSummary, stack, uniform_hash
from rankfill._pipeline import Fit
from rankfill._regression.design import summarize_targets
from rankfill._regression.regression import Regression
from rankfill._regression.unusual import UnusualTargets
from rankfill._types import Floats, Ints
from rankfill._wrong_cells.limits import cell_limits
from rankfill._wrong_cells.stage import Screened

_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 50, 2000, 2**19
_RIDGES = np.geomspace(1e-9, 1, 19)
# Screening must lower the squared error by this share. Gross cells also spoil the fills, which the
# trial does not see, so they stay only if they lower it as much.
_CLEAR_GAIN = 0.02
_MOST_ROUNDS = 3


def screening_helps(screened: Screened, y: Floats, seed: int) -> bool:
    """Compare ridge regressions of a sample with and without its wrong cells, by leave-one-out."""
    if screened.screen is None or not screened.wrong.rows.size:
        return False
    table, coding = screened.raw.with_targets(y), screened.described.coding
    half = np.clip(_MOST_CELLS / coding.sources.size, _FEWEST_ROWS, _MOST_ROWS) / 2
    suspects = np.unique(screened.wrong.rows)
    parts = table.sum(_sampled, suspects, half / suspects.size, half / table.n_rows, seed)
    block = stack(parts).to_dense()
    targets = np.vstack([np.asarray(part.targets) for part in parts])
    model = LowRankModel.of_screen(screened.screen, coding)
    repaired = coding.support.fills(ask(block, model, PredictiveLaw.filled), coding.columns)
    wrong = screened.wrong.among(block)
    repaired[wrong] = ask(block, model, PredictiveLaw.denoised)[wrong]
    errors = []
    for rows in (repaired, block.overlay(repaired.copy())):
        working = coding.encode(replace(block, values=rows, mask=0 * rows + 1, bounds=None))
        errors.append(sum(_left_out_error(working.values, target) for target in targets.T))
    return bool(errors[0] < errors[1] * (1 + _CLEAR_GAIN * (1 if screened.spoilt.any() else -1)))


def _sampled(
    block: Block, suspects: Ints, of_suspects: float, of_all: float, seed: int
) -> list[Block]:
    assert block.targets is not None
    chances = of_all + of_suspects * np.isin(block.rows, suspects)
    taken = uniform_hash(seed, "screening", block.rows) < chances
    return [block.take_rows(taken & ~np.isnan(block.targets).all(axis=1)).to_sparse()]


def _left_out_error(rows: Floats, target: Floats) -> float:
    """Return the least mean squared error of any ridge, over the target's variance."""
    if (seen := ~np.isnan(target)).sum() < 3:
        return 1.0
    both = np.column_stack([rows, target])[seen]
    both /= np.abs(both).max(axis=0).clip(min=1e-300)
    both = (both - both.mean(axis=0)) / both.std(axis=0).clip(min=1e-12)
    left, sizes, _ = np.linalg.svd(both[:, :-1], full_matrices=False)
    kept = sizes**2 / (sizes**2 + _RIDGES[:, None] * both.size)
    errors = both[:, -1] - (kept * (both[:, -1] @ left)) @ left.T
    rest = (1 - 1 / len(both) - kept @ (left**2).T).clip(min=1e-12)
    return float(np.mean((errors / rest) ** 2, axis=1).min())


def regress_robustly(
    regress: Callable[[Fit, ColumnSummary], Regression], y: Floats, fit: Fit, targets: ColumnSummary
) -> Regression:
    """Regress, and again without the targets that are wrong, while that helps the others."""
    regression = regress(fit, targets)
    dropped = UnusualTargets()
    for _ in range(_MOST_ROUNDS):
        if not (wrong := _wrong_targets(regression)).rows.size:
            break
        fewer = _without(y, dropped.joined(wrong))
        trial_fit = replace(fit, table=fit.table.with_targets(fewer))
        trial = regress(trial_fit, summarize_targets(trial_fit.table))
        if not _is_better(trial, regression):
            break
        regression, dropped = trial, dropped.joined(wrong)
    return replace(regression, unusual=regression.unusual.joined(dropped))


def _wrong_targets(regression: Regression) -> UnusualTargets:
    """They are judged as cells are, so that a long tail is not taken for wrong."""
    far, distances = regression.unusual, regression.cv_distances
    if not far.rows.size:
        return far
    seen = np.isfinite(distances)
    limits = cell_limits(distances[seen], np.nonzero(seen)[1], seen.sum(axis=0))
    return far.take(far.distances > limits[(far.observed > far.predicted) * 1, far.targets])


def _without(y: Floats, wrong: UnusualTargets) -> Floats:
    fewer = np.array(y, dtype=np.float64)
    fewer[wrong.rows, wrong.targets] = np.nan
    return fewer


def _is_better(trial: Regression, old: Regression) -> bool:
    """Compare the held-out errors on the targets that both have."""
    _, ours, theirs = np.intersect1d(trial.cv_rows, old.cv_rows, return_indices=True)
    truth, units = trial.cv_observed[ours], old.cv_rmse.clip(min=1e-300)
    errors = truth - trial.cv_predicted[ours], truth - old.cv_predicted[theirs]
    new, before = (np.nansum((each / units) ** 2) for each in errors)
    return bool(new < (1 - _CLEAR_GAIN) * before)
