"""Measure the fills of angles on copies of their real gaps, and size their intervals."""

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.angles import AngleErrors, angle_figures
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.predictive import ask
from rankfill._table import Block
from rankfill._table.cells import Cells
from rankfill._table.kinds.angles import turned
from rankfill._table.sampling import row_budget
from rankfill._validation.fit import Fit
from rankfill._validation.hidden_cells import ENOUGH_ERRORS, FEWEST_ERRORS

# A trial gives this share of the rows more holes.
_HIDDEN, _MOST_TRIALS = 0.1, 4
_FACTORS = np.geomspace(1 / 4, 4, 101)


def measure_angles(fit: Fit) -> Fit:
    """Give other rows the holes of those that lack an angle, and fill them by a new fit."""
    angles, n, timeline = fit.model.coding.angles, fit.raw.n_rows, fit.raw.timeline
    angles = angles[fit.described.summary.count[angles] > 0]
    if fit.settings.goal != "imputation" or not (angles.size and fit.counts.size):
        return fit
    order, lacks = np.arange(n) if timeline is None else timeline.order, np.zeros(n, bool)
    lacks[np.concatenate(fit.raw.sum(_lacking, angles))] = True
    rng, trials = np.random.default_rng(fit.folds.seed), []
    size = min(_HIDDEN * n, row_budget(fit.raw.n_columns))
    for _ in range(min(int(ENOUGH_ERRORS / size) + 1, _MOST_TRIALS)):
        donors, rows = order[_copies(lacks[order], size, timeline is not None, rng)]
        trials.append(_trial(fit, donors, rows, angles[:0] if lacks.any() else angles))
    errors, baseline, deviations, weights = np.hstack(trials)
    if np.count_nonzero(~np.isnan(errors)) < FEWEST_ERRORS:
        return fit
    factors = np.array(list(map(_factor, errors.T, deviations.T)))
    rmse, baseline_rmse = (
        float((np.nansum(weights * each**2) / weights[~np.isnan(each)].sum()) ** 0.5)
        for each in (errors, baseline)
    )
    return fit.with_part(AngleErrors(factors, rmse, baseline_rmse))


def _factor(errors: Floats, deviations: Floats) -> float:
    """Match the mean cosine of the errors, which is exp(−σ²/2). Few errors count for less."""
    errors, deviations = np.radians([errors, deviations])[:, ~np.isnan(errors)]
    misses = (np.exp(-(np.outer(_FACTORS, deviations) ** 2) / 2) - np.cos(errors)).sum(axis=1)
    return float(_FACTORS[np.abs(misses).argmin()] ** (errors.size / (errors.size + FEWEST_ERRORS)))


def _lacking(block: Block, angles: Ints) -> list[Ints]:
    cells = block.take_columns(np.isin(np.arange(block.n_columns), angles))
    return [block.rows[cells.row_counts < angles.size]]


def _copies(lacks: Bools, size: float, in_runs: bool, rng: np.random.Generator) -> Ints:
    """Return (2, about `size`) the places of random gaps, and random places for their copies."""
    if not (places := np.flatnonzero(lacks)).size:
        return rng.integers(lacks.size, size=(2, int(np.ceil(size))))
    firsts = np.flatnonzero((np.diff(places, prepend=-2) > 1) | (not in_runs))
    lengths = np.diff(firsts, append=places.size)
    chosen = rng.integers(firsts.size, size=int(np.ceil(size / lengths.mean())))
    starts, lengths = places[firsts[chosen]], lengths[chosen]
    within = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    copies = rng.integers(lacks.size - lengths + 1)
    return np.asarray(np.repeat([starts, copies], lengths, axis=1) + within)


def _trial(fit: Fit, donors: Ints, rows: Ints, always: Ints) -> Floats:
    """Return (4, rows, angles) the errors of the model and of the mean direction, σ and weights.

    The rows get their donors' holes, and those of the columns that are `always` hidden.
    """
    rows, firsts = np.unique(rows, return_index=True)
    wanted, sources = np.union1d(donors, rows), fit.model.sources
    values = np.vstack(fit.cleaned.sum(_of_rows, wanted))
    holes = np.isnan(values[np.searchsorted(wanted, donors[firsts])])
    holes[:, always] = True
    values = values[np.searchsorted(wanted, rows)]
    holes &= ~np.isnan(values)
    (i, j), (k, working) = np.nonzero(holes), np.nonzero(holes[:, sources])
    model = fit.model_of(fit.table.apply(Cells(rows[k], working).removed))
    table, angles = (
        model.with_context(fit.raw.apply(Cells(rows[i], j).removed)),
        model.coding.angles,
    )
    fills, deviations, _ = np.vstack(table.sum(_figures, rows, model)).swapaxes(0, 1)
    truth = np.where(holes, values, np.nan)[:, angles]
    weights = np.broadcast_to(fit.raw.weights_of(rows)[:, None], truth.shape)
    return np.array([turned(truth, fills), turned(truth, model.mean[angles]), deviations, weights])


def _of_rows(block: Block, rows: Ints) -> list[Floats]:
    return [block.take_rows(np.flatnonzero(np.isin(block.rows, rows))).nan_filled()]


def _figures(block: Block, rows: Ints, model: LowRankModel) -> list[Floats]:
    if not (places := np.flatnonzero(np.isin(block.rows, rows))).size:
        return []
    return [ask(block.take_rows(places), model, angle_figures)]
