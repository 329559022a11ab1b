"""How the modelled columns move in time, and what that says of the cells of consecutive rows.

A hole has three estimates: from its row alone, from its own series alone, and from both, by a
regression on other columns whose residual is a series too. In a panel the other units give a
fourth. They are blended by their precision.
"""

from dataclasses import dataclass, field, replace
from typing import Annotated, NamedTuple, Self

import numpy as np
from scipy import special

from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.calibration import ErrorDistribution, wandering
from rankfill._distribution.model import LowRankModel, Part
from rankfill._distribution.predictive import Predictive, ask
from rankfill._distribution.standardized import Distribution, Draw
from rankfill._kernels.series import chained
from rankfill._stages.time.gaps import GAP_CLASSES, gap_classes
from rankfill._stages.time.horizon import Horizon, grown
from rankfill._stages.time.panel import UNKNOWN, Panel, Pool
from rankfill._stages.time.sample import Sample
from rankfill._stages.time.state_space import SHARPNESS, StateSpace, surprises
from rankfill._table import Block, Observed, uniform_hash
from rankfill._table.kinds import Category
from rankfill._table.timeline import Window
from rankfill._validation.contamination import LEAST_LIMIT

# The number of estimates without other units.
ALONE = 3
# Each sweep passes the fills of the columns on to their partners. A fourth changes little.
_SWEEPS = 3
# A panel's donors are whole units with about so many cells and rows, or else a few long units.
_DONOR_CELLS, _DONOR_ROWS = 2**22, 2**15
# For a prediction, a hole takes its fill from the past if that leaves this share of its variance.
_CLEARLY_KNOWN = 0.5
# Interpolated indicators can be negative, and no label is impossible.
_LEAST_CHANCE = 0.01
# The layers of a block's evidence: the blend's mean and calibrated spread, the weight in it of the
# row alone, and 1 where a cell contradicts its neighbours. Standard normal paths for draws follow.
_MEAN, _SPREAD, _ROW_WEIGHT, _IS_SPIKE, _PATHS = range(5)
# A prediction has no use for that weight, and keeps there how far ahead of the fit its row is.
_AHEAD = _ROW_WEIGHT


class Rows(NamedTuple):
    """Consecutive rows in working units. The tables are (n, modelled)."""

    window: Window
    values: Floats
    """NaN is a hole."""
    means: Floats
    variances: Floats
    """What each row alone says of its cells."""

    @classmethod
    def of(cls, figures: Floats, window: Window) -> Self:
        """From `row_figures` in the window's order."""
        return cls(window, *np.ascontiguousarray(figures.swapaxes(0, 1)))

    @property
    def steps(self) -> Floats:
        """(n,) the time since the row before, in usual steps; infinite where a series begins."""
        return self.window.steps


class Estimates(NamedTuple):
    """From the row, the own series, both, and any other units. Each is (estimates, ...)."""

    means: Floats
    variances: Floats

    def blended(self, scales: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the weights, the mean and the variance, once `scales` correct the variances."""
        variances = self.variances * scales
        # A panel's estimate holds the own series already, so a compromise has still less to add.
        sharpness = SHARPNESS if len(variances) == ALONE else 3 * SHARPNESS
        weights = (variances.min(axis=0) / variances) ** sharpness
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
    """Factors of each estimate's variance, and last of the blend's."""
    growth: Annotated[Floats, "estimates modelled"]
    """Of the same variances, with the distance that `horizon` measures."""
    limits: Annotated[Floats, "sides modelled"]
    """How far below and above its neighbours a cell is a spike; may be infinite."""
    horizon: Horizon | None
    """Files of format 2 lack it."""
    panel: Panel | None = None
    errors: ErrorDistribution = field(default_factory=ErrorDistribution)

    @classmethod
    def of(cls, state_space: StateSpace, horizon: Horizon, reach: int, is_causal: bool) -> Self:
        """Return them as they are before any trial."""
        d, step = len(state_space.univariate), horizon.step
        ones = np.ones((ALONE + 1, d))
        factors = ones, np.ones((ALONE + 1, len(GAP_CLASSES) + 1)), 0 * ones
        return cls(state_space, step, reach, is_causal, *factors, np.full((2, d), np.inf), horizon)

    def relearned(self, rows: Rows) -> Self:
        """Learn again from much the same rows."""
        assert self.horizon
        holes, counts_rows = np.isnan(rows.values), self.horizon.counts_rows
        return replace(
            self,
            state_space=self.state_space.relearned(rows.values, rows.steps),
            horizon=Horizon.of(holes, rows.window, self.step, counts_rows),
            panel=self.panel and Panel.of(rows.values, rows.window, self.step, self.panel),
        )

    def pools(self, rows: Rows) -> list[Pool]:
        """Return the donors that some rows hold."""
        return self.panel.pools(rows.values, rows.window, self.step) if self.panel else []

    def estimates(self, rows: Rows, pools: list[Pool]) -> tuple[Estimates, Floats]:
        """Return them for every cell, and (n, modelled) how each one's error runs on."""
        own = self.state_space.alone(rows.values, rows.steps, self.is_causal)
        found = [
            own,
            self.state_space.together(rows.values, rows.steps, own, self.is_causal, _SWEEPS),
        ]
        if self.panel:
            found.append(self.panel.follow(rows.values, rows.window, pools))
        least, links = own[1:]
        for _, variances, its_links in found[1:]:
            least, links = (
                np.minimum(variances, least),
                np.where(variances < least, its_links, links),
            )
        means = np.array([rows.means, *(each[0] for each in found)])
        return Estimates(means, np.array([rows.variances, *(each[1] for each in found)])), links

    def scales(self, rows: Rows) -> Floats:
        """Return (estimates + 1, n, modelled) those factors for each cell."""
        holes = np.isnan(rows.values)
        classes = gap_classes(holes, rows.steps, self.is_causal)
        scales = self.column_factors[:, None] * self.gap_factors[:, classes]
        if self.panel and holes.size:
            # Gaps within a series say nothing of one that has no cell at all.
            firsts = np.flatnonzero(np.isinf(rows.steps))
            is_empty = np.logical_and.reduceat(holes, firsts)[np.cumsum(np.isinf(rows.steps)) - 1]
            scales[:, is_empty] = scales[:, is_empty].clip(min=1)
        return scales

    def blended(self, rows: Rows, estimates: Estimates) -> tuple[Floats, Floats, Floats, Floats]:
        """Return what `Estimates.blended` does, and all the `scales` with their growth."""
        scales, reach = self.scales(rows), None
        if self.horizon and self.growth.any():
            reach = wandering(
                self.horizon.depths(np.isnan(rows.values), rows.window, self.is_causal)
            )
            scales[:-1] *= grown(estimates.variances * scales[:-1], self.growth[:-1, None], reach)
        weights, means, variances = estimates.blended(scales[:-1])
        if reach is not None:
            scales[-1] *= grown(variances * scales[-1], self.growth[-1], reach)
        return weights, means, variances, scales

    def spikes(self, values: Floats, steps: Floats) -> Bools:
        """Tell which cells contradict their neighbours, with no cause in the other columns."""
        if not np.isfinite(self.limits).any():
            return np.zeros(values.shape, bool)
        surprise, is_peak = surprises(self.state_space, values, steps)
        is_far: Bools = (surprise < -self.limits[0]) | (surprise > self.limits[1])
        return is_peak & is_far

    def evidence(self, rows: Rows, pools: list[Pool], n_paths: int, seed: int) -> Floats:
        """Return (n, layers, modelled) that of some rows, which are changed."""
        spikes, (n, d) = self.spikes(rows.values, rows.steps), rows.values.shape
        # What the row says of a cell that it holds is no second opinion.
        rows.variances[~np.isnan(rows.values)] = UNKNOWN
        rows.values[spikes] = np.nan
        estimates, links = self.estimates(rows, pools)
        weights, means, variances, scales = self.blended(rows, estimates)
        layers = np.empty((n, _PATHS + n_paths, d))
        layers[:, _MEAN], layers[:, _SPREAD] = means, np.sqrt(variances * scales[-1])
        layers[:, _ROW_WEIGHT], layers[:, _IS_SPIKE] = weights[0], spikes
        if self.is_causal:
            is_known = variances < _CLEARLY_KNOWN * rows.variances * scales[0]
            layers[:, _MEAN][~(np.isnan(rows.values) & is_known)] = np.nan
            layers[:, _AHEAD] = (
                self.horizon.of_rows(rows.window.times)[:, None] if self.horizon else 0
            )
        if n_paths:
            root = np.linalg.cholesky(self.state_space.correlation)
            # Columns err together as far as no observed one has told of their common move.
            common = np.minimum(variances / (estimates.variances[1] * scales[1]), 1)
            # The row's error is new in each row, but for the part that has grown with the distance.
            usual = self.column_factors[0] * self.gap_factors[0].max()
            fresh = np.minimum(usual / scales[0], 1) if self.horizon else 1
            links = np.ascontiguousarray(links * (1 - weights[0] * fresh))
            for number in range(n_paths):
                lots = uniform_hash(
                    seed, f"path {number}", rows.window.rows[:, None], np.arange(2 * d)
                )
                shared, single = np.hsplit(special.ndtri(lots), 2)
                noise = np.sqrt(common) * (shared @ root.T) + np.sqrt(1 - common) * single
                layers[:, _PATHS + number] = chained(noise, links)
        return layers

    def with_context(
        self, table: Observed, model: LowRankModel, draws: range, seed: int, *, keep: bool = False
    ) -> Observed:
        """That is a block's `evidence`. With `keep`, a lazy table computes it only once."""
        if table.timeline is None:
            return table
        d, windows = self.limits.shape[1], table.windows(table.timeline, self.reach, self.step)
        rows, pools = table.rowwise(ask, (3, d), model, row_figures), []
        if self.panel and table.timeline.begins.sum() > 1:
            donors = Sample.of_units(table.timeline, min(_DONOR_CELLS // d, _DONOR_ROWS), self.step)
            known = Rows.of(
                np.asarray(rows[np.sort(donors.window.rows)])[donors.places], donors.window
            )
            known.values[self.spikes(known.values, known.steps)] = np.nan
            pools = self.pools(known)
        layers = table.windowwise(
            _evidence, (_PATHS + len(draws), d), rows, windows, self, pools, len(draws), seed
        )
        table = table.with_evidence(layers, keep=keep)
        return table.apply(_with_past, model) if self.is_causal else table

    def wrap(self, below: Distribution) -> Distribution:
        if (evidence := below.block.evidence) is None:
            return below
        return _Filtered(below, evidence) if self.is_causal else _Smoothed(below, evidence, self)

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
        self.past_variances, self.ahead = evidence[:, _SPREAD] ** 2, evidence[:, _AHEAD, 0]

    def horizons(self) -> Floats:
        return self.ahead

    def hole_variances(self, slopes: Floats) -> Floats:
        return self.below.hole_variances(slopes) + self.past_variances @ slopes**2


class _Smoothed(Distribution):
    """What the neighbours and the row say together takes the place of what the row says."""

    def __init__(self, below: Distribution, evidence: Floats, dynamics: Dynamics) -> None:
        super().__init__(below)
        self.evidence, self.errors, self.rests_on_row = evidence, dynamics.errors, False
        self.most_variance = 1.0 if dynamics.horizon else np.inf

    def means(self) -> Floats:
        return self.evidence[:, _MEAN].copy()

    def variances(self) -> Floats:
        # They raise the mean of a logarithm's column, and ignorance is no reason to fill in more.
        return np.minimum(self.evidence[:, _SPREAD] ** 2, self.most_variance)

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
    figures: Floats, window: Window, dynamics: Dynamics, pools: list[Pool], n_paths: int, seed: int
) -> Floats:
    return dynamics.evidence(Rows.of(figures, window), pools, n_paths, seed)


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
