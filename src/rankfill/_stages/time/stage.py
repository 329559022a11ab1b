"""The stage as a whole: learn the dynamics from stretches of a table, and check them on gaps."""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from rankfill._base.progress import report
from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.dynamics import (
    GAP_CLASSES,
    Dynamics,
    Rows,
    StateSpace,
    gap_classes,
    gap_lengths,
    surprises,
)
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.neighbours import row_figures
from rankfill._distribution.predictive import ask
from rankfill._stages.outliers.limits import cell_limits
from rankfill._stages.time.calibration import HeldOut, calibrated
from rankfill._stages.time.gaps import hidden_gaps
from rankfill._stages.time.motions import learn_motions
from rankfill._table import Block, Observed
from rankfill._table.inputs import gathered_rows
from rankfill._table.timeline import Timeline, Window
from rankfill._validation.fill_error import ErrorMetric, FillError

_MOST_COLUMNS = 2000
# A long table is learned from so many stretches, which have about so many cells in all.
_STRETCHES, _SAMPLE_CELLS, _FEWEST_ROWS, _MOST_ROWS = 16, 2**18, 1000, 16_000
_ENOUGH_GAPS, _MOST_TRIALS, _FEWEST_HIDDEN = 600, 4, 10
_LEAST_REACH, _MOST_REACH = 256, 16_384

# Gives the model without some cells, by their rows and modelled columns.
Relearn = Callable[[Ints, Ints], LowRankModel]


class Checked(NamedTuple):
    """The held-out cells that are like the real holes, in working units."""

    columns: Ints
    truth: Floats
    means: Floats
    variances: Floats
    weights: Floats
    """They give each column its share of the real holes."""


class Spikes(NamedTuple):
    """The lone peaks that are set aside in the fit's sample."""

    columns: Ints
    truth: Floats
    means: Floats
    """What their neighbours suggest."""
    shares: Floats
    """Of their columns' cells, for each one."""


def learn_dynamics(
    table: Observed,
    timeline: Timeline,
    model: LowRankModel,
    relearn: Relearn,
    *,
    causal: bool,
    seed: int,
) -> tuple[Dynamics, Checked | None, Spikes]:
    """Learn from a table in its own units, whose rows the `model` already describes."""
    report("Learning how the columns move in time")
    d, step = model.factors.noise.size, timeline.usual_step
    if d > _MOST_COLUMNS:
        raise ValueError(
            f"Time order is for up to {_MOST_COLUMNS:,} columns, and there are {d:,}. Use fewer "
            "columns, or leave the time out."
        )
    sample = _Sample.of(table, timeline.window(_places(table.n_rows, d), step))
    values, steps = sample.rows(model).values, sample.window.steps
    motions, limits = learn_motions(values, steps), np.full((2, d), np.inf)
    longest = int(gap_lengths(np.isnan(values), steps).max())
    reach = min(_LEAST_REACH + 2 * longest, _MOST_REACH)
    ones = np.ones((4, d)), np.ones((4, len(GAP_CLASSES) + 1))
    dynamics = Dynamics(motions, step, reach, causal, *ones, limits)
    given = values
    if model.screens and not causal:
        dynamics, values = _screened(dynamics, values, steps, model)
    i, j = np.nonzero(np.isnan(values) & ~np.isnan(given))
    suggested = dynamics.motions.alone(values, steps, False)[0] if i.size else values
    spikes = Spikes(j, given[i, j], suggested[i, j], 1 / np.isfinite(given).sum(axis=0)[j])
    held = _held_out(dynamics, sample, values, model, relearn, np.random.default_rng(seed))
    if held.truth.size < _FEWEST_HIDDEN:
        return dynamics, None, spikes
    dynamics, means, variances = calibrated(dynamics, held)
    like = held.are_copies if held.are_copies.sum() >= _FEWEST_HIDDEN else held.columns >= 0
    columns, n_holes = held.columns[like], np.isnan(values).sum(axis=0) + 1e-3
    weights = n_holes[columns] / np.bincount(columns)[columns]
    checked = Checked(columns, held.truth[like], means[like], variances[like], weights)
    return dynamics, checked, spikes


def error_in_gaps(checked: Checked, spikes: Spikes, yardstick: ErrorMetric) -> FillError:
    """Return the error of the numbers, in the table's own units. A hole can hide a spike too."""
    totals = np.bincount(checked.columns, checked.weights, minlength=yardstick.counts.size)
    more = *spikes[:3], 0 * spikes.means, spikes.shares * totals[spikes.columns]
    checked = Checked._make(map(np.concatenate, zip(checked, more, strict=True)))
    columns, truth, means, variances, weights = (
        own[yardstick.are_numbers[checked.columns]] for own in checked
    )
    if not columns.size:
        return FillError()
    cells = SimpleNamespace(column=columns, value=truth, error=truth - means, variance=variances)
    return FillError(*np.sqrt(yardstick.squares(cells) @ weights / weights.sum()).tolist())  # type: ignore[arg-type]


def _places(n: int, d: int) -> Ints:
    size = int(np.clip(_SAMPLE_CELLS // d, _FEWEST_ROWS, _MOST_ROWS))
    if n <= size:
        return np.arange(n)
    length = size // _STRETCHES
    return (
        np.linspace(0, n - length, _STRETCHES).astype(np.intp)[:, None] + np.arange(length)
    ).ravel()


class _Sample(NamedTuple):
    table: Observed
    window: Window
    places: Ints
    """Of the window's rows in `table`."""

    @classmethod
    def of(cls, table: Observed, window: Window) -> "_Sample":
        rising = np.sort(window.rows)
        return cls(gathered_rows(table, rising), window, np.searchsorted(rising, window.rows))

    def rows(self, model: LowRankModel, hidden: Bools | None = None) -> Rows:
        """`hidden` marks cells of the table's columns, in the window's rows."""
        table = (
            self.table
            if hidden is None
            else self.table.apply(_without, hidden[np.argsort(self.places)])
        )
        figures = table.rowwise(ask, (3, model.factors.noise.size), model, row_figures)
        return Rows(self.window.steps, *np.ascontiguousarray(figures[self.places].swapaxes(0, 1)))


def _without(block: Block, hidden: Bools) -> Block:
    return block.without(*np.nonzero(hidden[block.rows]))


def _screened(
    dynamics: Dynamics, values: Floats, steps: Floats, model: LowRankModel
) -> tuple[Dynamics, Floats]:
    """Set the limits for spikes, and learn again without those, which made the series rough."""
    coding, kept = model.coding, values
    judged = coding.are_measured & ~coding.support.has_levels
    if model.screen:
        # A column's second state is data, even where it lasts for one row.
        judged &= np.isnan(model.screen.states).all(axis=(1, 2))
    judged = judged[coding.sources[model.units.modelled]]
    for _ in range(2):
        # A spike is measured among all cells, and its neighbours without it.
        errors = surprises(dynamics.motions, values, steps)[0]
        if kept is not values:
            errors = np.where(np.isnan(kept), errors, surprises(dynamics.motions, kept, steps)[0])
        seen = ~np.isnan(errors)
        limits = cell_limits(errors[seen], np.nonzero(seen)[1], seen.sum(axis=0))
        dynamics = replace(dynamics, limits=np.where(judged, limits, np.inf))
        if not (spikes := dynamics.spikes(Rows(steps, values, values, values))).any():
            return dynamics, values
        kept = np.where(spikes, np.nan, values)
        dynamics = replace(dynamics, motions=learn_motions(kept, steps, dynamics.motions))
    return dynamics, kept


def _held_out(
    dynamics: Dynamics,
    sample: _Sample,
    values: Floats,
    model: LowRankModel,
    relearn: Relearn,
    rng: np.random.Generator,
) -> HeldOut:
    """Hide gaps, learn everything again without them, and estimate them; a few times if small."""
    steps, coding, n_gaps = sample.window.steps, model.coding, 0
    found: list[HeldOut] = []
    sources = coding.sources[model.units.modelled]
    # The contrasts of a category are hidden together.
    _, firsts, of_source = np.unique(sources, return_index=True, return_inverse=True)
    while len(found) < _MOST_TRIALS and n_gaps < _ENOUGH_GAPS:
        hidden, copies = (
            own[:, of_source] for own in hidden_gaps(np.isnan(values[:, firsts]), steps, rng)
        )
        in_table = np.zeros((len(values), coding.columns.size), bool)
        in_table[:, sources] = hidden
        i, j = np.nonzero(hidden)
        blind = relearn(sample.window.rows[i], j)
        rows = sample.rows(blind, in_table)._replace(values=np.where(hidden, np.nan, values))
        motions: StateSpace = learn_motions(rows.values, steps, dynamics.motions)
        estimates = replace(dynamics, motions=motions).estimates(rows)[0]
        holes = np.isnan(rows.values)
        begun = i - gap_lengths(holes, steps, causal=True)[i, j]
        distinct, gaps = np.unique(begun * len(sources) + j, return_inverse=True)
        classes = gap_classes(holes, steps, dynamics.is_causal)[i, j]
        means, variances = (own[:, i, j] for own in estimates)
        found.append(
            HeldOut(means, variances, values[i, j], j, classes, n_gaps + gaps, copies[i, j])
        )
        n_gaps += distinct.size
    return HeldOut(*(np.concatenate(parts, axis=-1) for parts in zip(*found, strict=True)))
