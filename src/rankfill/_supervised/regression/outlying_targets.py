"""Learn the slopes without the outlying targets, where that predicts all rows better.

Such targets may be true. Their mean then belongs in every prediction, so the intercept takes it
up. Only if held-out rows refute that, as they do for a lone typo, are the targets gone altogether.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from rankfill._base.scaling import binary_unit
from rankfill._base.types import Bools, Floats
from rankfill._distribution.calibration import ErrorDistribution
from rankfill._supervised.rare_labels import rows_of_far_labels
from rankfill._supervised.regression.predictor import Predictor
from rankfill._supervised.regression.scoring import Scored
from rankfill._supervised.regression.targets import Targets
from rankfill._supervised.training import Trained
from rankfill._table.cells import Cells
from rankfill._validation.comparison import LEAST_GAIN, Step
from rankfill._validation.fit import Fit

# A gross target can hide a lesser one.
_MOST_ROUNDS = 3
# A target is a true extreme on a curve if its row foretells this share of its way from the median.
_FORETOLD = 0.1


def without_outliers(regress: Callable[[Cells], Trained[Any]], targets: Targets) -> Trained[Any]:
    """Regress, and again without the outlying targets, while that is accepted for each target."""
    best, is_open = regress(Cells()), np.ones(len(targets.names), bool)
    steps: dict[int, Step] = {}
    for _ in range(_MOST_ROUNDS):
        held, suspects = best.held_out, _suspects(best.result.scored, best.fit) & is_open
        if not suspects.any():
            break
        places, columns = np.nonzero(suspects | held.are_dropped)
        trial, tried = regress(Cells(held.rows[places], columns)), {}
        for target in np.flatnonzero(suspects.any(axis=0)).tolist():
            name, ours = (
                targets.step_name("outlying targets", target),
                trial.held_out.of_target(target),
            )
            tried[target] = ours.compared_with(name, held.of_target(target), best.fit.folds)
            is_open[target] = tried[target].kept
        # One refusal spoils the trial, so the other targets are tried again.
        if is_kept := all(step.kept for step in tried.values()):
            best = trial
        steps = {target: step for target, step in tried.items() if step.kept == is_kept} | steps
    return replace(best, steps=[*best.steps, *steps.values()])


def _suspects(scored: Scored, fit: Fit) -> Bools:
    """Tell which targets are outlying, and neither dropped, explained by their rows nor few."""
    held = scored.held_out
    both = np.array([held.truth, held.predicted])
    truth, predicted = both - np.nanmedian(held.truth[scored.are_kept], axis=0)
    are_foretold = predicted * np.sign(truth) > _FORETOLD * np.abs(truth)
    suspects: Bools = scored.are_outlying & ~are_foretold & ~held.are_dropped
    # A fit spreads no more squared error over the other rows than these targets have themselves.
    squares = held.multiples[:, None] * np.nan_to_num(scored.residuals).clip(-1e100, 1e100) ** 2
    suspects &= (squares * suspects).sum(axis=0) > LEAST_GAIN * (squares * ~held.are_dropped).sum(0)
    suspects[np.isin(held.rows, rows_of_far_labels(fit, held.rows[suspects.any(axis=1)]))] = False
    return suspects


def restored(predictor: Predictor, scored: Scored, fit: Fit) -> tuple[Predictor, Floats]:
    """Put dropped targets back into the mean, the intervals and the held-out predictions."""
    held, folds, errors = scored.held_out, fit.folds, list(predictor.errors)
    shifts, predicted = predictor.shifts.copy(), held.predicted.copy()
    assigned, spreads = folds.assign(held.rows), predictor.spreads(scored.hole_variances)
    for target in np.unique(held.dropped.columns):
        truth, dropped = held.truth[:, target], held.are_dropped[:, target]
        misses = (held.multiples * (truth - predicted[:, target]))[dropped]
        shares = np.bincount(assigned[dropped], misses, folds.count) / (
            held.multiples @ ~np.isnan(truth)
        )
        # A fold's predictions take up only what the other folds' targets add.
        by_fold = (shares.sum() - shares) / (1 - 1 / folds.count)
        # The squared error falls by 2·shift·miss for each of them, and rises by shift² everywhere.
        unit = binary_unit(np.abs(shares).max())
        gain = 2 * (by_fold / unit) @ (shares / unit) - np.mean((by_fold / unit) ** 2)
        if keeps_mean := fit.settings.center and gain >= 0:
            shifts[target] += shares.sum()
            predicted[:, target] += by_fold[assigned]
        seen, usual = scored.are_kept & ~np.isnan(truth), errors[target].distribution.rms
        ratios = (truth - predicted[:, target])[seen] / spreads[seen, target].clip(min=1e-300)
        groups, weights = folds.group_of(held.rows[seen]), fit.raw.weights_of(held.rows[seen])
        wider = ErrorDistribution.of(ratios.clip(-1e100, 1e100), groups, weights, usual)
        wider = wider if keeps_mean else replace(wider, rms=usual)
        errors[target] = replace(errors[target], distribution=wider)
    return replace(predictor, shifts=shifts, errors=errors), predicted
