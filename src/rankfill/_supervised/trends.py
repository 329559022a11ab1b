"""Tell by forward validation whether the trend of a date goes on after the dates of the fit."""

from dataclasses import replace
from typing import Any

import numpy as np

from rankfill._base.types import Floats
from rankfill._supervised.linear_trial import LinearTrial, Ridge
from rankfill._table.inputs import gathered_rows
from rankfill._table.kinds.dates import Calendar
from rankfill._validation.comparison import Step, compare
from rankfill._validation.fit import Fit

# The first origin shows a weak trend best, and the second one that has lately levelled off.
_ORIGINS = 0.5, 0.75


def with_steady_trends(fit: Fit, y: Any, *, are_classes: bool) -> Fit:
    """Try each trend that is one of dates, and that no placeholder lies beyond."""
    coding, dates = fit.model.coding, []
    for date in coding.dates:
        is_plain = date.since is None and fit.described.summary.high[date.column] <= date.last
        if is_plain and fit.model.units.modelled[coding.firsts[date.column]]:
            step = _forward_step(fit, date, y, are_classes)
            fit, date = fit.tried(step), replace(date, goes_on=step.kept)
        dates.append(date)
    return replace(fit, model=replace(fit.model, coding=replace(coding, dates=dates)))


def _forward_step(fit: Fit, date: Calendar, y: Any, are_classes: bool) -> Step:
    """Compare a line that goes on from an origin with one that stays where it is there."""
    trend = fit.model.coding.firsts[[date.column]]
    trial = LinearTrial.of(fit, y, are_classes=are_classes, without=trend)
    places = gathered_rows(fit.raw, trial.rows).rowwise(date.places, ())
    weights, times = trial.weights * ~np.isnan(places), date.trend(places)[:, None]
    # The other columns' slopes come from all rows, since a part may be too short for a cycle.
    slopes = Ridge(np.hstack([trial.scores, times]), weights).slopes(trial.targets)
    partial = trial.targets - trial.scores @ slopes[:-1]

    def after(origin: Floats) -> Step:
        later = times[:, 0] > origin
        line = Ridge(times, weights * ~later)
        errors, rises = partial - line.fitted(partial), (times - origin) * line.slopes(partial)
        flat, on = trial.losses(errors + rises)[later], trial.losses(errors)[later]
        name = f"trend of {fit.raw.name(date.column)} goes on"
        return compare(name, flat, on, fit.folds.group_of(trial.rows[later]))

    first, second = map(after, date.trend(np.array(_ORIGINS)))
    return replace(first, kept=first.kept and second.gain > 0)
