"""Learn the dynamics from stretches of a table, and check them on gaps."""

from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy import stats

from rankfill._base.progress import report
from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.predictive import ask
from rankfill._stages.time.calibration import HeldOut, calibrated, hidden_gaps
from rankfill._stages.time.dynamics import (
    GAP_CLASSES,
    Dynamics,
    Rows,
    gap_classes,
    gap_lengths,
    row_figures,
)
from rankfill._stages.time.sample import MOST_COLUMNS, Sample
from rankfill._stages.time.seasons import Seasons
from rankfill._stages.time.state_space import learn_state_space, surprises
from rankfill._table import Block, Observed
from rankfill._table.cells import Cells
from rankfill._table.sampling import row_budget
from rankfill._validation.comparison import Step
from rankfill._validation.contamination import cell_limits
from rankfill._validation.fill_error import ErrorMetric, FillError
from rankfill._validation.fit import Fit
from rankfill._validation.hidden_cells import FEWEST_ERRORS

# A long table is learned from so many stretches.
_STRETCHES = 16
# So many cycles show a season's pattern.
_CYCLES = 12
# Each trial hides other gaps and fits again, until so many have been measured.
_ENOUGH_GAPS, _MOST_TRIALS = 600, 4
# The rows on either side that a smoother sees. Further ones add nothing but in the longest gaps.
_LEAST_REACH, _MOST_REACH = 256, 16_384
# The level of Kendall's test for steps that grow or shrink with a series.
_BY_CHANCE = 0.01


class _Scored(NamedTuple):
    """Held-out cells in standardised units, with weights that give each column its real share."""

    columns: Ints
    truth: Floats
    means: Floats
    variances: Floats
    weights: Floats

    def error(self, metric: ErrorMetric) -> FillError:
        if not (numbers := metric.model.are_numbers[self.columns]).any():
            return FillError()
        squares = metric.squares(*(field[numbers] for field in self[:4]))  # type: ignore[arg-type]
        return FillError(*np.sqrt(np.average(squares, 1, self.weights[numbers])).tolist())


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
    seasons = model.part(Seasons)
    longest = max(seasons.periods) if seasons else 0.0
    sample = _sample(fit, longest)
    given, steps, is_causal = (
        _rows(sample, sample.gathered(fit.cleaned), model).values,
        sample.window.steps,
        fit.settings.goal == "prediction",
    )
    reach = max(_LEAST_REACH, int(_CYCLES * longest))
    reach = min(reach + 2 * int(gap_lengths(np.isnan(given), steps).max()), _MOST_REACH)
    state_space = learn_state_space(given, steps, seasons.starts if seasons else [None] * d)
    if seasons:
        fit = fit.with_part(replace(seasons, starts=[]))
    neutral = np.ones((4, d)), np.ones((4, len(GAP_CLASSES) + 1)), np.full((2, d), np.inf)
    dynamics, values = (
        Dynamics(state_space, timeline.usual_step, reach, is_causal, *neutral),
        given,
    )
    if fit.robust_columns is not None and not is_causal:
        checked = fit.robust_columns & model.coding.are_measured & ~model.coding.support.has_levels
        dynamics, values = _without_spikes(dynamics, given, steps, checked[model.sources])
    i, j = np.nonzero(np.isnan(values) & ~np.isnan(given))
    n_spikes = np.bincount(model.sources[j], minlength=fit.n_outliers.size)
    held, error, gain = _held_out(dynamics, sample, values, fit), FillError(), np.nan
    if held.truth.size >= FEWEST_ERRORS:
        dynamics, means, variances = calibrated(dynamics, held)
        gain = 1 - np.sum((held.truth - means) ** 2) / np.sum((held.truth - held.means[0]) ** 2)
        like = held.are_copies if held.are_copies.sum() >= FEWEST_ERRORS else held.columns >= 0
        columns, n_holes = held.columns[like], np.isnan(values).sum(axis=0) + 1e-3
        weights = n_holes[columns] / np.bincount(columns)[columns]
        gaps = columns, held.truth[like], means[like], variances[like], weights
        # A hole can hide a spike too, which would be filled from its neighbours.
        suggested = dynamics.state_space.alone(values, steps, False)[0] if i.size else values
        shares = (np.bincount(columns, weights, d) / np.isfinite(given).sum(axis=0).clip(min=1))[j]
        spikes = j, given[i, j], suggested[i, j], 0 * shares, shares
        scored = _Scored._make(map(np.concatenate, zip(gaps, spikes, strict=True)))
        error = fit.metric.with_outliers(scored.error)
    fit = replace(fit, fill_error=error, n_outliers=fit.n_outliers + n_spikes)
    fit = fit.with_part(dynamics).tried(Step("time order", float(gain), True))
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


def _rows(
    sample: Sample, table: Observed, model: LowRankModel, hidden: Bools | None = None
) -> Rows:
    """`hidden` marks cells of the gathered `table`, in the window's rows."""
    if hidden is not None:
        table = table.apply(_without, hidden[np.argsort(sample.places)])
    figures = table.rowwise(ask, (3, model.factors.noise.size), model, row_figures)
    return Rows(sample.window.steps, *np.ascontiguousarray(figures[sample.places].swapaxes(0, 1)))


def _without(block: Block, hidden: Bools) -> Block:
    return block.without(*np.nonzero(hidden[block.rows]))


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
        if not (spikes := dynamics.spikes(Rows(steps, values, values, values))).any():
            return dynamics, values
        kept = np.where(spikes, np.nan, values)
        dynamics = replace(dynamics, state_space=dynamics.state_space.relearned(kept, steps))
    return dynamics, kept


def _held_out(dynamics: Dynamics, sample: Sample, values: Floats, fit: Fit) -> HeldOut:
    """Hide gaps, learn everything again without them, and estimate them; a few times if small."""
    steps, sources, n_gaps = sample.window.steps, fit.model.sources, 0
    rng = np.random.default_rng(fit.folds.seed)
    table = sample.gathered(fit.cleaned)
    trials: list[HeldOut] = []
    # The contrasts of a category are hidden together.
    _, firsts, of_source = np.unique(sources, return_index=True, return_inverse=True)
    while len(trials) < _MOST_TRIALS and n_gaps < _ENOUGH_GAPS:
        hidden, copies = (
            marks[:, of_source] for marks in hidden_gaps(np.isnan(values[:, firsts]), steps, rng)
        )
        in_table = np.zeros((len(values), fit.raw.n_columns), bool)
        in_table[:, sources] = hidden
        i, j = np.nonzero(hidden)
        order = np.argsort(places := sample.window.rows[i], kind="stable")
        without_gaps = fit.model_of(fit.table.apply(Cells(places[order], j[order]).removed))
        rows = _rows(sample, table, without_gaps, in_table)._replace(
            values=np.where(hidden, np.nan, values)
        )
        state_space = dynamics.state_space.relearned(rows.values, steps)
        estimates = replace(dynamics, state_space=state_space).estimates(rows)[0]
        holes = np.isnan(rows.values)
        begun = i - gap_lengths(holes, steps, causal=True)[i, j]
        distinct, gaps = np.unique(begun * len(sources) + j, return_inverse=True)
        classes = gap_classes(holes, steps, dynamics.is_causal)[i, j]
        means, variances = (figure[:, i, j] for figure in estimates)
        trials.append(
            HeldOut(means, variances, values[i, j], j, classes, n_gaps + gaps, copies[i, j])
        )
        n_gaps += distinct.size
    return HeldOut(*(np.concatenate(parts, axis=-1) for parts in zip(*trials, strict=True)))
