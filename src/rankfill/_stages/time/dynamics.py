"""How the modelled columns move in time, and what that says of the cells of consecutive rows.

A hole has three estimates: from its row alone, from its own series alone, and from both, by a
regression on other columns whose residual is a series too. They are blended by their precision.
"""

from dataclasses import dataclass, field, replace
from typing import Annotated, NamedTuple

import numpy as np
from scipy import special

from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.calibration import ErrorDistribution
from rankfill._distribution.model import LowRankModel, Part
from rankfill._distribution.predictive import Predictive, ask
from rankfill._distribution.standardized import Distribution, Draw
from rankfill._kernels.series import chained
from rankfill._stages.time.state_space import SHARPNESS, StateSpace, surprises
from rankfill._table import Block, Observed, uniform_hash
from rankfill._table.kinds import Category
from rankfill._table.timeline import Window
from rankfill._validation.contamination import LEAST_LIMIT

# Each sweep passes the fills of the columns on to their partners. A fourth changes little.
_SWEEPS = 3
# Gaps of up to these many rows, and longer ones, are calibrated apart.
GAP_CLASSES = (2, 8, 32)
# For a prediction, a hole takes its fill from the past if that leaves this share of its variance.
_CLEARLY_KNOWN = 0.5
# Interpolated indicators can be negative, and no label is impossible.
_LEAST_CHANCE = 0.01
# The layers of a block's evidence: the blend's mean and calibrated spread, the weight in it of the
# row alone, and 1 where a cell contradicts its neighbours. Standard normal paths for draws follow.
_MEAN, _SPREAD, _ROW_WEIGHT, _IS_SPIKE, _PATHS = range(5)


class Rows(NamedTuple):
    """Consecutive rows in working units. The tables are (n, modelled)."""

    steps: Floats
    """(n,) the time since the row before, in usual steps; infinite where a series begins."""
    values: Floats
    """NaN is a hole."""
    means: Floats
    variances: Floats
    """What each row alone says of its cells."""


class Estimates(NamedTuple):
    """From the row, the own series and both. Each is (3, ...)."""

    means: Floats
    variances: Floats

    def blended(self, scales: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the weights, the mean and the variance, once `scales` correct the variances."""
        variances = self.variances * scales
        weights = (variances.min(axis=0) / variances) ** SHARPNESS
        weights /= weights.sum(axis=0)
        mean = (weights * self.means).sum(axis=0)
        return weights, mean, (weights * (variances + (self.means - mean) ** 2)).sum(axis=0)


@dataclass(frozen=True, eq=False)
class Dynamics(Part):
    """The state-space models, with what held-out gaps have shown of them."""

    state_space: StateSpace
    step: float
    """The usual time between two rows."""
    reach: int
    """How many rows on either side matter to a fill."""
    is_causal: bool
    """Whether only earlier rows count."""
    column_factors: Annotated[Floats, "estimates modelled"]
    gap_factors: Annotated[Floats, "estimates gap_classes"]
    """And (4, classes) factors of the three estimates' variances, and the blend's."""
    limits: Annotated[Floats, "sides modelled"]
    """How far below and above its neighbours a cell is a spike; may be infinite."""
    errors: ErrorDistribution = field(default_factory=ErrorDistribution)

    def estimates(self, rows: Rows) -> tuple[Estimates, Floats]:
        """Return them for every cell, and (n, modelled) how each one's error runs on."""
        univariate = self.state_space.alone(rows.values, rows.steps, self.is_causal)
        both = self.state_space.together(
            rows.values, rows.steps, univariate, self.is_causal, _SWEEPS
        )
        means, variances = (
            np.array([rows.means, univariate[0], both[0]]),
            np.array([rows.variances, univariate[1], both[1]]),
        )
        return Estimates(means, variances), np.where(
            both[1] < univariate[1], both[2], univariate[2]
        )

    def scales(self, rows: Rows) -> Floats:
        """Return (4, n, modelled) those factors for each cell."""
        classes = gap_classes(np.isnan(rows.values), rows.steps, self.is_causal)
        return self.column_factors[:, None] * self.gap_factors[:, classes]

    def spikes(self, rows: Rows) -> Bools:
        """Tell which cells contradict their neighbours, with no cause in the other columns."""
        if not np.isfinite(self.limits).any():
            return np.zeros(rows.values.shape, bool)
        surprise, is_peak = surprises(self.state_space, rows.values, rows.steps)
        is_far: Bools = (surprise < -self.limits[0]) | (surprise > self.limits[1])
        return is_peak & is_far

    def with_context(
        self, table: Observed, model: LowRankModel, draws: range, seed: int, *, keep: bool = False
    ) -> Observed:
        """That is a block's `evidence`. With `keep`, a lazy table computes it only once."""
        if table.timeline is None:
            return table
        d, windows = self.limits.shape[1], table.windows(table.timeline, self.reach, self.step)
        rows = table.rowwise(ask, (3, d), model, row_figures)
        layers = table.windowwise(
            _evidence, (_PATHS + len(draws), d), rows, windows, self, len(draws), seed
        )
        table = table.with_evidence(layers, keep=keep)
        return table.apply(_with_past, model) if self.is_causal else table

    def wrap(self, below: Distribution) -> Distribution:
        if (evidence := below.block.evidence) is None:
            return below
        return (
            _Filtered(below, evidence)
            if self.is_causal
            else _Smoothed(below, evidence, self.errors)
        )

    def are_spikes(self, block: Block) -> Bools:
        """Tell, (n, modelled), which cells of a block with evidence are `spikes`."""
        assert block.evidence is not None
        return block.evidence[:, _IS_SPIKE] > 0

    def outliers(self, cells: Block, are_odd: Bools) -> Bools:
        """Return those, and the standardised cells that `are_odd` and far from their series."""
        assert cells.evidence is not None
        errors = np.abs(cells.zero_filled() - cells.evidence[:, _MEAN])
        return are_odd & (errors > LEAST_LIMIT * cells.evidence[:, _SPREAD]) | self.are_spikes(
            cells
        )


class _Filtered(Distribution):
    """The fills from earlier rows count as cells, but they are not exact."""

    def __init__(self, below: Distribution, evidence: Floats) -> None:
        super().__init__(below)
        self.past_variances = evidence[:, _SPREAD] ** 2

    def hole_variances(self, slopes: Floats) -> Floats:
        return self.below.hole_variances(slopes) + self.past_variances @ slopes**2


class _Smoothed(Distribution):
    """What the neighbours and the row say together takes the place of what the row says."""

    def __init__(self, below: Distribution, evidence: Floats, errors: ErrorDistribution) -> None:
        super().__init__(below)
        self.evidence, self.errors, self.rests_on_row = evidence, errors, False

    def means(self) -> Floats:
        return self.evidence[:, _MEAN].copy()

    def variances(self) -> Floats:
        return self.evidence[:, _SPREAD] ** 2

    def spreads(self) -> Floats:
        return self.evidence[:, _SPREAD]

    def class_probabilities(self, category: Category, rows: Ints) -> Floats:
        units, span, evidence = (
            self.model.units,
            self.model.coding.span(category),
            self.evidence[rows],
        )
        nearby = category.memberships(units.restore(evidence[:, _MEAN])[:, span]).clip(
            min=_LEAST_CHANCE
        )
        weights = units.widen(1 - evidence[:, _ROW_WEIGHT])[:, span].mean(axis=1, keepdims=True)
        of_row = self.below.class_probabilities(category, rows)
        return np.asarray(of_row + weights * (nearby / nearby.sum(axis=1, keepdims=True) - of_row))

    def drawn(self, draw: Draw, stretch: Floats) -> Floats:
        path = (
            self.means() + self.evidence[:, _PATHS + draw.number] * self.errors.rms * self.spreads()
        )
        if not self.working.has_bounds:
            return path
        return np.where(self.working.to_dense().are_bounded, self.below.drawn(draw, stretch), path)


def row_figures(rows: Predictive) -> Floats:
    """Return (n, 3, modelled) the last three fields of `Rows`. A limit stands in for its cell."""
    spreads = rows.spreads() * rows.model.calibration.cells.rms
    return np.stack([rows.working.nan_filled(), rows.means(), spreads**2 + 1e-20], axis=1)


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
    layers = np.empty((len(figures), _PATHS + n_paths, figures.shape[2]))
    layers[:, _MEAN], layers[:, _SPREAD] = means, np.sqrt(variances * scales[3])
    layers[:, _ROW_WEIGHT], layers[:, _IS_SPIKE] = weights[0], spikes
    if dynamics.is_causal:
        is_known = variances < _CLEARLY_KNOWN * rows.variances * scales[0]
        layers[:, _MEAN][~(np.isnan(rows.values) & is_known)] = np.nan
    if n_paths:
        root, d = np.linalg.cholesky(dynamics.state_space.correlation), figures.shape[2]
        # Columns err together as far as no observed one has told of their common move.
        common = np.minimum(variances / (estimates.variances[1] * scales[1]), 1)
        for number in range(n_paths):
            lots = uniform_hash(seed, f"path {number}", window.rows[:, None], np.arange(2 * d))
            shared, single = np.hsplit(special.ndtri(lots), 2)
            noise = np.sqrt(common) * (shared @ root.T) + np.sqrt(1 - common) * single
            layers[:, _PATHS + number] = chained(
                noise, np.ascontiguousarray(links * (1 - weights[0]))
            )
    return layers


def _with_past(block: Block, model: LowRankModel) -> Block:
    """Put fills into the holes of numbers. The evidence keeps only their spreads."""
    assert block.evidence is not None
    coding, dense, evidence = model.coding, block.to_dense(), block.evidence.copy()
    is_filled = (
        ~np.isnan(evidence[:, _MEAN]) & model.are_numbers & (dense.mask[:, model.sources] == 0)
    )
    evidence[:, _SPREAD] *= is_filled
    means = model.restored(np.nan_to_num(evidence[:, _MEAN]))
    fills = coding.fills(means, coding.columns, 0 * dense.values)
    chosen = coding.numbers(model.units.widen(is_filled.astype(np.float64))) > 0
    values, mask = np.where(chosen, fills, dense.values), dense.mask + chosen
    return replace(dense, values=values, mask=mask, evidence=evidence)


def gap_lengths(holes: Bools, steps: Floats, causal: bool = False) -> Ints:
    """Return the number of rows in each hole's gap or, if `causal`, in it so far."""
    places, begins = np.arange(len(holes))[:, None], np.isinf(steps)[:, None]
    before = np.maximum.accumulate(np.where(holes, np.where(begins, places - 1, -1), places))
    if causal:
        return np.asarray(places - before)
    after = np.where(holes, np.where(np.roll(begins, -1), places + 1, len(holes)), places)
    return np.asarray((np.minimum.accumulate(after[::-1])[::-1] - before - 1) * holes)


def gap_classes(holes: Bools, steps: Floats, causal: bool) -> Ints:
    """Return the class of each hole's gap."""
    return np.searchsorted(GAP_CLASSES, gap_lengths(holes, steps, causal))
