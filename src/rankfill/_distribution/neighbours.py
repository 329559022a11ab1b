"""Give each row of a table what its neighbours in time say of it.

That is a block's `evidence`, of shape (n, layers, modelled). A predictive law then reads it row
by row, so nothing else needs to know the order.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from rankfill._base.types import Floats
from rankfill._distribution.dynamics import Dynamics, Rows
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.predictive import Predictive, ask
from rankfill._distribution.timed import IS_SPIKE, MEAN, PATHS, ROW_WEIGHT, SPREAD
from rankfill._kernels.series import chained
from rankfill._table import Block, Observed, uniform_hash
from rankfill._table.timeline import Timeline, Window

# For a prediction, a hole takes its fill from the past if that leaves this share of its variance.
_CLEARLY_KNOWN = 0.5


def with_neighbours(
    table: Observed,
    timeline: Timeline,
    model: LowRankModel,
    n_paths: int = 0,
    seed: int = 0,
    *,
    keep: bool = False,
) -> Observed:
    """Return the table with its evidence. A causal model puts the clear fills into the holes.

    `keep` is for a table over which many passes will be made.
    """
    dynamics = model.dynamics
    assert dynamics is not None
    d = dynamics.by_column.shape[1]
    rows = table.rowwise(ask, (3, d), model, row_figures)
    windows = table.windows(timeline, dynamics.reach, dynamics.step)
    found = table.windowwise(
        _evidence, (PATHS + n_paths, d), rows, windows, dynamics, n_paths, seed
    )
    table = table.with_evidence(found, keep=keep)
    return table.apply(_with_past, model) if dynamics.is_causal else table


def row_figures(law: Predictive) -> Floats:
    """Return (n, 3, modelled) the last three fields of `Rows`. A limit stands in for its cell."""
    values = law.working.overlay(np.full((law.block.n_rows, law.working.n_columns), np.nan))
    spreads = law.spreads() * law.model.calibration.cells.rms
    return np.stack([values, law.means(), spreads**2 + 1e-20], axis=1)


def _evidence(
    figures: Floats, window: Window, dynamics: Dynamics, n_paths: int, seed: int
) -> Floats:
    rows = Rows(window.steps, *np.ascontiguousarray(figures.swapaxes(0, 1)))
    spikes = dynamics.spikes(rows)
    # What the row says of a cell that it holds is no second opinion.
    rows.variances[~np.isnan(rows.values)] = 1e30
    rows.values[spikes] = np.nan
    estimates, links = dynamics.estimates(rows)
    scales = dynamics.scales(rows)
    weights, means, variances = estimates.blended(scales[:3])
    found = np.empty((len(figures), PATHS + n_paths, figures.shape[2]))
    found[:, MEAN], found[:, SPREAD] = means, np.sqrt(variances * scales[3])
    found[:, ROW_WEIGHT], found[:, IS_SPIKE] = weights[0], spikes
    if dynamics.is_causal:
        found[:, MEAN][
            ~(np.isnan(rows.values) & (variances < _CLEARLY_KNOWN * rows.variances * scales[0]))
        ] = np.nan
    if n_paths:
        root, d = np.linalg.cholesky(dynamics.motions.correlation), figures.shape[2]
        # Columns err together as far as no observed one has told of their common move.
        common = np.minimum(variances / (estimates.variances[1] * scales[1]), 1)
        for number in range(n_paths):
            luck = uniform_hash(seed, f"path {number}", window.rows[:, None], np.arange(2 * d))
            shared, single = np.hsplit(special.ndtri(luck), 2)
            noise = np.sqrt(common) * (shared @ root.T) + np.sqrt(1 - common) * single
            found[:, PATHS + number] = chained(
                noise, np.ascontiguousarray(links * (1 - weights[0]))
            )
    return found


def _with_past(block: Block, model: LowRankModel) -> Block:
    """Put fills into the holes of numbers. The evidence keeps only their spreads."""
    assert block.evidence is not None
    coding, units, dense, evidence = (
        model.coding,
        model.units,
        block.to_dense(),
        block.evidence.copy(),
    )
    is_filled = ~np.isnan(evidence[:, MEAN]) & ~coding.are_contrasts[units.modelled]
    is_filled &= dense.mask[:, coding.sources[units.modelled]] == 0
    evidence[:, SPREAD] *= is_filled
    fills = coding.fills(
        coding.numbers(units.restore(np.nan_to_num(evidence[:, MEAN]))),
        coding.columns,
        0 * dense.values,
    )
    chosen = coding.numbers(units.widen(is_filled.astype(np.float64))) > 0
    values, mask = np.where(chosen, fills, dense.values), dense.mask + chosen
    return replace(dense, values=values, mask=mask, evidence=evidence)
