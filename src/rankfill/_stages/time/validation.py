"""Check the dynamics on hidden gaps and ends, and say how good their fills are."""

from dataclasses import replace

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._base.warn import warn
from rankfill._stages.time.calibration import HeldOut, calibrated, usual_variance, with_growth
from rankfill._stages.time.dynamics import ALONE, Dynamics, Rows
from rankfill._stages.time.fill_error import LONGEST_TESTED, Scored
from rankfill._stages.time.gaps import distances
from rankfill._stages.time.trials import Trials, like_real_holes
from rankfill._table.columns import listed_columns
from rankfill._table.timeline import Window
from rankfill._validation.comparison import Step, compare
from rankfill._validation.fill_error import FillError
from rankfill._validation.fit import Fit
from rankfill._validation.hidden_cells import FEWEST_ERRORS

# Holes are deep beyond this share of their column's record. So many sets of columns then lose ends.
_DEEP, _ROUNDS_OF_ENDS = 0.1, 4
# Fills with this share of the error of column means are no better than those.
_LIKE_MEANS = 0.95


def validated(trials: Trials, given: Rows) -> tuple[Fit, Dynamics]:
    """Calibrate the dynamics, and return the fit with them and with the errors of their fills."""
    fit, dynamics, holes = trials.fit, trials.dynamics, np.isnan(trials.values)
    assert dynamics.horizon
    depths = dynamics.horizon.depths(holes, given.window, False)
    is_open = np.isinf(distances(holes, given.window)).any(axis=0)
    # To move such holes among the known cells would make them easier.
    are_far = (depths > _DEEP) | (is_open & (depths > 0))
    n_spikes = (holes & ~np.isnan(given.values)).sum(axis=0)
    n_outliers = fit.n_outliers + np.bincount(fit.model.sources, n_spikes, fit.n_outliers.size)
    fit = replace(fit, fill_error=FillError(), n_outliers=n_outliers)
    of_gaps = trials.of_gaps(holes & ~are_far)
    held, gain, label_errors = HeldOut.joined([t.held for t in of_gaps]), np.nan, [np.nan, np.nan]
    if held.truth.size >= FEWEST_ERRORS:
        dynamics, means, variances = calibrated(replace(dynamics, panel=None), held.of_first(ALONE))
        if trials.dynamics.panel:
            with_units = calibrated(trials.dynamics, held)
            losses = (held.truth - means) ** 2, (held.truth - with_units[1]) ** 2
            fit = fit.tried(step := compare("other units", *losses, held.gaps))
            dynamics, means, variances = with_units if step.kept else (dynamics, means, variances)
        gain = 1 - np.sum((held.truth - means) ** 2) / np.sum((held.truth - held.means[0]) ** 2)
        expected, dynamics = _with_ends(replace(trials, dynamics=dynamics), depths.max(axis=0))
        like = like_real_holes(held.are_copies)
        gaps = held.columns[like], held.truth[like], means[like], variances[like]
        scored = _scored(
            replace(trials, dynamics=expected), given, gaps, held.weights[like], depths * are_far
        )
        fit = replace(fit, fill_error=fit.metric.with_outliers(scored.error))
        if fit.model.coding.categories and not dynamics.is_causal:
            label_errors = trials.label_errors(of_gaps, dynamics)
    else:
        dynamics = replace(dynamics, panel=None)
    labels = replace(
        fit.model.labels, error_rate=label_errors[0], baseline_error_rate=label_errors[1]
    )
    fit = replace(fit, model=replace(fit.model, labels=labels))
    return fit.with_part(dynamics).tried(Step("time order", float(gain), True)), dynamics


def _with_ends(trials: Trials, depths: Floats) -> list[Dynamics]:
    """Without deep holes, new rows may still have some, unless the record is very long."""
    dynamics, is_whole = trials.dynamics, len(trials.values) == trials.fit.raw.n_rows
    n_rounds = _ROUNDS_OF_ENDS if depths.max() > _DEEP else int(is_whole and not dynamics.is_causal)
    if not (
        ends := [t.held for t in trials.of_ends(depths, n_rounds if is_whole else min(n_rounds, 1))]
    ):
        return [dynamics, dynamics]
    return with_growth(dynamics, HeldOut.joined(ends))


def _scored(
    trials: Trials,
    given: Rows,
    gaps: tuple[Ints, Floats, Floats, Floats],
    sampling: Floats,
    depths: Floats,
) -> Scored:
    """Let hidden cells stand for the holes, but for those with `depths`, which the model knows."""
    dynamics, values, columns = trials.dynamics, trials.values, gaps[0]
    of_rows, d = trials.fit.raw.weights_of(given.window.rows), values.shape[1]
    n_holes = of_rows @ (np.isnan(values) & (depths == 0)) + 1e-3
    weights = n_holes[columns] * sampling / np.bincount(columns, sampling)[columns]
    parts = [Scored(*gaps, weights, 0 * weights)]
    i, j = np.nonzero(np.isnan(values) & ~np.isnan(given.values))
    if i.size:
        # A hole can hide a spike too, which would be filled from its neighbours.
        suggested = dynamics.state_space.alone(values, given.steps, False)[0][i, j]
        shares = (
            np.bincount(columns, weights, d) / np.isfinite(given.values).sum(axis=0).clip(min=1)
        )[j] * of_rows[i]
        parts.append(Scored(j, given.values[i, j], suggested, 0 * shares, shares, 0 * shares))
    i, j = np.nonzero(depths)
    if i.size:
        rows = given._replace(values=values)
        estimates = dynamics.estimates(rows, dynamics.pools(rows))[0]
        _, means, variances, scales = dynamics.blended(rows, estimates)
        variances *= scales[-1] * usual_variance(dynamics.errors)
        parts.append(Scored.expected(j, means[i, j], variances[i, j], of_rows[i], depths[i, j]))
    return Scored.joined(*parts)


def warn_of_weak_fills(fit: Fit, dynamics: Dynamics, holes: Bools, window: Window) -> None:
    """Say if the error is unknown, or no less than that of column means."""
    error = fit.fill_error
    rmse, of_means = (
        [error.rmse, error.baseline_rmse]
        if error.without_outliers is None
        else error.without_outliers
    )
    if error.unknown_share and dynamics.horizon:
        untested = dynamics.horizon.depths(holes, window, False).max(axis=0) > LONGEST_TESTED
        names = listed_columns(
            fit.raw, np.isin(fit.model.coding.columns, fit.model.sources[untested])
        )
        warn(
            f"Column(s) {names} have a gap too long to be imitated among their known values, so "
            "the imputation error is unknown. Relations between series often fail over such a "
            "time. Go by the intervals there, or leave those rows out."
        )
    elif holes.any() and rmse > _LIKE_MEANS * of_means:
        warn(
            "Neither the other columns nor the neighbours in time say much of a missing value, so "
            "it is filled with little more than column means."
        )
