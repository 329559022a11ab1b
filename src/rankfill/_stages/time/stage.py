"""Learn the dynamics from stretches of a table, and check them on gaps."""

from dataclasses import replace
from operator import attrgetter

import numpy as np
from scipy import stats

from rankfill._base.progress import report
from rankfill._base.types import Bools, Floats
from rankfill._distribution.model import LowRankModel
from rankfill._stages.time.dynamics import Dynamics
from rankfill._stages.time.gaps import gap_lengths
from rankfill._stages.time.horizon import Horizon
from rankfill._stages.time.panel import Panel
from rankfill._stages.time.sample import MOST_COLUMNS, Sample
from rankfill._stages.time.seasons import Seasons
from rankfill._stages.time.state_space import learn_state_space, surprises
from rankfill._stages.time.trials import Trials, rows_of
from rankfill._stages.time.validation import validated, warn_of_weak_fills
from rankfill._table import Block
from rankfill._table.sampling import row_budget
from rankfill._validation.contamination import cell_limits
from rankfill._validation.fit import Fit

# A long table is learned from so many stretches.
_STRETCHES = 16
# So many cycles show a season's pattern.
_CYCLES = 12
# The rows on either side that a smoother sees. Further ones add nothing but in the longest gaps.
_LEAST_REACH, _MOST_REACH = 256, 16_384
# The level of Kendall's test for steps that grow or shrink with a series.
_BY_CHANCE = 0.01


def check_spread_against_level(fit: Fit) -> Fit:
    """Rule a transform out for a series whose steps are alike at all levels.

    A random walk is often skewed by chance, and a logarithm would make its steps uneven.
    """
    timeline, d = fit.raw.timeline, fit.raw.n_columns
    if timeline is None or fit.settings.goal == "prediction" or d > MOST_COLUMNS:
        return fit
    sample = _sample(fit)
    halves = sample.values(fit.cleaned) / 2
    series, varies = np.cumsum(np.isinf(sample.window.steps)), np.zeros(d, bool)
    for j, column in enumerate(halves.T):
        seen = np.flatnonzero(~np.isnan(column))
        old, new = column[np.array([seen[:-1], seen[1:]])[:, np.diff(series[seen]) == 0]]
        if old.size > 2:
            varies[j] = stats.kendalltau(old + new, np.abs(new - old)).pvalue < _BY_CHANCE
    return replace(fit, may_transform=fit.may_transform & varies)


def model_time(fit: Fit) -> Fit:
    """Add how the columns move in time, if the rows have an order. A predictor is causal."""
    timeline, model, d = fit.raw.timeline, fit.model, fit.counts.size
    if timeline is None or not d:
        return fit
    report("Learning how the columns move in time")
    if d > MOST_COLUMNS:
        raise ValueError(
            f"Time order is for up to {MOST_COLUMNS:,} columns, and there are {d:,}. Use fewer "
            "columns, or leave the time out."
        )
    seasons, is_causal = model.part(Seasons), fit.settings.goal == "prediction"
    longest = max(seasons.periods) if seasons else 0.0
    table = (sample := _sample(fit, longest)).gathered(fit.cleaned)
    given = rows_of(sample, table, model)
    holes, window, step = np.isnan(given.values), sample.window, timeline.usual_step
    reach = max(_LEAST_REACH, int(_CYCLES * longest))
    dynamics, values = (
        Dynamics.of(
            learn_state_space(
                given.values, window.steps, seasons.starts if seasons else [None] * d
            ),
            Horizon.of(holes, window, step, fit.settings.counts_rows),
            min(reach + 2 * int(gap_lengths(holes, window.steps).max()), _MOST_REACH),
            is_causal,
        ),
        given.values,
    )
    if seasons:
        fit = fit.with_part(replace(seasons, starts=[]))
    if fit.robust_columns is not None and not is_causal:
        checked = fit.robust_columns & model.coding.are_measured & ~model.coding.support.has_levels
        dynamics, values = _without_spikes(dynamics, values, window.steps, checked[model.sources])
    if not is_causal:
        dynamics = replace(dynamics, panel=Panel.of(values, window, step, None))
    fit, dynamics = validated(Trials(fit, dynamics, sample, table, values), given)
    warn_of_weak_fills(fit, dynamics, holes, window)
    if not (is_causal and fit.has_holes):
        return fit
    table = dynamics.with_context(fit.cleaned, fit.model, range(0), 0, keep=True)
    table = table.apply(_working, model)
    table = replace(table, n_columns=d, has_bounds=fit.table.has_bounds)
    return replace(fit, table=table, counts=table.sum(attrgetter("column_counts")))


def _working(block: Block, model: LowRankModel) -> Block:
    return model.working_rows(replace(block, evidence=None), cleans=False)


def _sample(fit: Fit, longest_period: float = 0.0) -> Sample:
    """A season takes fewer and longer stretches."""
    d, length = fit.counts.size, int(_CYCLES * longest_period)
    n_rows = max(int(row_budget(d)), min(length, int(row_budget(1))))
    return Sample.of(fit, n_rows, int(np.clip(n_rows // max(length, 1), 1, _STRETCHES)))


def _without_spikes(
    dynamics: Dynamics, values: Floats, steps: Floats, checked: Bools
) -> tuple[Dynamics, Floats]:
    """Set the limits for spikes, and learn again without those, which made the series rough."""
    kept = values
    for _ in range(2):
        # A spike is measured among all cells, and its neighbours without it.
        errors = surprises(dynamics.state_space, values, steps)[0]
        if kept is not values:
            errors = np.where(
                np.isnan(kept), errors, surprises(dynamics.state_space, kept, steps)[0]
            )
        seen = ~np.isnan(errors)
        limits = cell_limits(errors[seen], np.nonzero(seen)[1], seen.sum(axis=0))
        dynamics = replace(dynamics, limits=np.where(checked, limits, np.inf))
        if not (spikes := dynamics.spikes(values, steps)).any():
            return dynamics, values
        kept = np.where(spikes, np.nan, values)
        dynamics = replace(dynamics, state_space=dynamics.state_space.relearned(kept, steps))
    return dynamics, kept
