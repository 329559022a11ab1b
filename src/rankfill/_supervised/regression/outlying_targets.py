"""Learn the slopes without the targets that look wrong, where that predicts all rows better.

Such targets may be true. Their mean then belongs in every prediction, so the intercept takes it
up. Only if held-out rows refute that, as they do for a lone typo, are the targets gone altogether.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from rankfill._base.scaling import binary_unit
from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.calibration import ErrorDistribution
from rankfill._pipeline import Fit
from rankfill._stages.outliers.limits import cell_limits
from rankfill._supervised.regression.design import summarize_targets
from rankfill._supervised.regression.regression import Regression
from rankfill._supervised.regression.scores import rescored
from rankfill._supervised.regression.unusual import UnusualTargets
from rankfill._table import ColumnSummary
from rankfill._table.cells import Cells
from rankfill._table.folds import Folds

# A gross target can hide a lesser one.
_MOST_ROUNDS = 3
# A target is a true extreme on a curve if its row foretells this share of its way from the median.
_FORETOLD = 0.1


def regress_robustly(
    regress: Callable[[Fit, ColumnSummary], Regression],
    y: Any,
    fit: Fit,
    targets: ColumnSummary,
    explained: Callable[[Ints], Ints],
) -> Regression:
    """Regress, and again without the targets that look wrong, while that is accepted.

    Of some rows with such targets, `explained` returns those that are known to be right.
    """
    best = latest = regress(fit, targets)
    dropped, is_open = UnusualTargets(), np.ones(targets.count.size, bool)
    folds, center = fit.folds, fit.settings.center
    for _ in range(_MOST_ROUNDS):
        wrong = _wrong_targets(latest)
        wrong = wrong.take(~np.isin(wrong.rows, explained(np.unique(wrong.rows))))
        if not (wrong := wrong.take(is_open[wrong.targets])).rows.size:
            break
        fewer, tried = np.array(y, dtype=np.float64), dropped.joined(wrong)
        fewer[tried.rows, tried.targets] = np.nan
        trial_fit = replace(fit, table=fit.table.with_targets(fewer))
        trial = regress(trial_fit, summarize_targets(trial_fit.table))
        counted = _on_all_rows(trial, tried, targets.count, folds, center=center)
        helps = _are_better(counted, best, folds)
        if helps[wrong.targets].all():
            best, latest, dropped = counted, trial, tried
        is_open &= helps
    return best


def _wrong_targets(regression: Regression) -> UnusualTargets:
    """They are judged as cells are, so that a long tail is not taken for wrong."""
    far, distances = regression.unusual, regression.cv_distances
    if not far.rows.size:
        return far
    seen = np.isfinite(distances)
    limits = cell_limits(distances[seen], np.nonzero(seen)[1], seen.sum(axis=0))
    targets, places = np.unique(far.targets, return_inverse=True)
    middles = np.nanmedian(regression.cv_observed[:, targets], axis=0)[places]
    is_foretold = (far.predicted - middles) / (far.observed - middles + 1e-300) > _FORETOLD
    is_far = far.distances > limits[(far.observed > far.predicted) * 1, far.targets]
    return far.take(is_far & ~is_foretold)


def _on_all_rows(
    trial: Regression, dropped: UnusualTargets, counts: Floats, folds: Folds, *, center: bool
) -> Regression:
    """Put the `dropped` targets back into a trial's mean, its intervals and its scores."""
    rows = trial.cv_rows
    here = np.isin(dropped.rows, rows)
    cells = np.searchsorted(rows, dropped.rows[here]), dropped.targets[here]
    observed, guesses = trial.cv_observed.copy(), dropped.predicted.copy()
    observed[cells], guesses[here] = dropped.observed[here], trial.cv_predicted[cells]
    sums = np.zeros((folds.count, counts.size))
    np.add.at(sums, (folds.assign(dropped.rows), dropped.targets), dropped.observed - guesses)
    # A fold's predictions take up only what the other folds' targets add.
    by_fold = (sums.sum(axis=0) - sums) / (counts * (1 - 1 / folds.count))
    # So the squared error falls by 2·shift·miss for each of them, and rises by shift² in all rows.
    units, groups = binary_unit(np.abs(sums).max(axis=0)), folds.group_of(rows)
    gains = 2 * (by_fold / units * sums / units).sum(axis=0)
    keeps_mean = center & (gains >= counts * ((by_fold / units) ** 2).mean(axis=0))
    by_fold, shifts = by_fold * keeps_mean, sums.sum(axis=0) / counts * keeps_mean
    predicted, errors = trial.cv_predicted + by_fold[folds.assign(rows)], list(trial.errors)
    for target in np.unique(dropped.targets):
        misses = observed[:, target] - predicted[:, target]
        ratios = misses / trial.cv_spreads[:, target].clip(min=1e-300)
        seen, usual = np.isfinite(ratios), errors[target].law.rms
        law = ErrorDistribution.of(ratios[seen].clip(-1e100, 1e100), groups[seen], usual_rms=usual)
        errors[target] = replace(
            errors[target], law=law if keeps_mean[target] else replace(law, rms=usual)
        )
    far = trial.unusual.joined(replace(dropped, predicted=guesses))
    curves = zip(trial.curves, shifts.tolist(), strict=True)
    counted = replace(
        trial,
        at_mean=trial.at_mean + shifts,
        curves=[curve and replace(curve, shift=curve.shift + shift) for curve, shift in curves],
        errors=errors,
        cv_observed=observed,
        cv_predicted=predicted,
        unusual=replace(
            far, predicted=far.predicted + by_fold[folds.assign(far.rows), far.targets]
        ),
        dropped=Cells(dropped.rows, dropped.targets),
    )
    return rescored(counted, counts)


def _are_better(trial: Regression, old: Regression, folds: Folds) -> Bools:
    """Compare each target's held-out errors."""
    pairs = ((own.held_out.of_target(t) for own in (trial, old)) for t in range(len(old.errors)))
    return np.array([ours.is_better_than(theirs, folds) for ours, theirs in pairs])
