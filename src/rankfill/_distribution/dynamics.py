"""How the modelled columns move in time, and what that says of the cells of consecutive rows.

A hole has three estimates: from its row alone, from its own series alone, and from both, by a
regression on other columns whose residual is a series too. They are blended by their precision.
"""

from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.calibration import ErrorDistribution
from rankfill._kernels.series import borrowed, follow

SWEEPS = 3
# The three estimates share much of their error, so the best deserves more than its precision.
_SHARPNESS = 2
# Gaps of up to these many rows, and longer ones, are calibrated apart.
GAP_CLASSES = (2, 8, 32)


class Rows(NamedTuple):
    """Consecutive rows in working units. The tables are (n, modelled)."""

    steps: Floats
    """(n,) the time since the row before, in usual steps; infinite where a series begins."""
    values: Floats
    """NaN is a hole."""
    means: Floats
    variances: Floats
    """What each row alone says of its cells."""


@dataclass(frozen=True, eq=False)
class StateSpace:
    """The series of the columns, and those of their residuals."""

    own: Annotated[Floats, "modelled motion"]
    residual: Annotated[Floats, "modelled motion"]
    """As the kernels take them."""
    partners: Annotated[Ints, "modelled partners"]
    slopes: Annotated[Floats, "modelled partners"]
    """Each column's regression on others."""
    doubts: Annotated[Floats, "modelled"]
    """What the uncertain slopes add to an error, over the own series' variance."""
    correlation: Annotated[Floats, "modelled modelled"]
    """Of the errors of the own series."""

    def alone(self, values: Floats, steps: Floats, causal: bool) -> Floats:
        """Return (3, n, modelled) what `follow` finds in each column by itself."""
        return alone(values, steps, self.own, causal)

    def together(
        self, values: Floats, steps: Floats, own: Floats, causal: bool, sweeps: int
    ) -> Floats:
        """Return the same from the regressions, which start from the `own` fills."""
        holes, found = np.isnan(values), np.empty(own.shape)
        filled, spreads = np.where(holes, own[0], values), np.sqrt(own[1]) * holes
        for sweep in range(sweeps):
            # Only fills are passed on, so a column without holes waits for the last sweep.
            for j in np.flatnonzero(holes.any(axis=0) | (sweep == sweeps - 1)):
                partners = self.partners[j].astype(np.int32)
                args = (
                    partners,
                    self.slopes[j].copy(),
                    np.require(self.correlation, requirements=("C", "W")),
                )
                offset, extra = borrowed(filled, spreads, *args)
                mean, variance, link = follow(
                    values[:, j] - offset, extra, steps, self.residual[j].copy(), causal
                )
                extra += self.doubts[j] * own[1, :, j]
                mean, variance, rows = mean + offset, variance + extra, holes[:, j]
                # The partners' errors run on as the column's own would.
                found[:, :, j] = mean, variance, link + extra / variance * (own[2, :, j] - link)
                share = 1 / (1 + (variance[rows] / own[1, rows, j]) ** _SHARPNESS)
                filled[rows, j] = own[0, rows, j] + share * (mean[rows] - own[0, rows, j])
                spreads[rows, j] = np.sqrt(np.minimum(variance[rows], own[1, rows, j]))
        return found


def alone(values: Floats, steps: Floats, motions: Floats, causal: bool) -> Floats:
    """Follow each column of (n, d) values with its row of `motions`."""
    found, none = np.empty((3, *values.shape)), np.zeros(len(values))
    for j, motion in enumerate(motions):
        found[:, :, j] = follow(values[:, j].copy(), none, steps, motion.copy(), causal)
    return found


class Estimates(NamedTuple):
    """From the row, the own series and both. Each is (3, ...)."""

    means: Floats
    variances: Floats

    def blended(self, scales: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the weights, the mean and the variance, once `scales` correct the variances."""
        variances = self.variances * scales
        weights = (variances.min(axis=0) / variances) ** _SHARPNESS
        weights /= weights.sum(axis=0)
        mean = (weights * self.means).sum(axis=0)
        return weights, mean, (weights * (variances + (self.means - mean) ** 2)).sum(axis=0)


@dataclass(frozen=True, eq=False)
class Dynamics:
    """The motions, with what held-out gaps have shown of them."""

    motions: StateSpace
    step: float
    """The usual time between two rows."""
    reach: int
    """How many rows on either side matter to a fill."""
    is_causal: bool
    """Whether only earlier rows count."""
    by_column: Annotated[Floats, "estimates modelled"]
    by_gap: Annotated[Floats, "estimates gap_classes"]
    """And (4, classes) factors of the three estimates' variances, and the blend's."""
    limits: Annotated[Floats, "sides modelled"]
    """How far below and above its neighbours a cell is wrong; may be infinite."""
    errors: ErrorDistribution = field(default_factory=ErrorDistribution)

    def estimates(self, rows: Rows) -> tuple[Estimates, Floats]:
        """Return them for every cell, and (n, modelled) how each one's error runs on."""
        own = self.motions.alone(rows.values, rows.steps, self.is_causal)
        both = self.motions.together(rows.values, rows.steps, own, self.is_causal, SWEEPS)
        means, variances = (
            np.array([rows.means, own[0], both[0]]),
            np.array([rows.variances, own[1], both[1]]),
        )
        return Estimates(means, variances), np.where(both[1] < own[1], both[2], own[2])

    def scales(self, rows: Rows) -> Floats:
        """Return (4, n, modelled) those factors for each cell."""
        classes = gap_classes(np.isnan(rows.values), rows.steps, self.is_causal)
        return self.by_column[:, None] * self.by_gap[:, classes]

    def spikes(self, rows: Rows) -> Bools:
        """Tell which cells contradict their neighbours, with no cause in the other columns."""
        if not np.isfinite(self.limits).any():
            return np.zeros(rows.values.shape, bool)
        surprise, is_peak = surprises(self.motions, rows.values, rows.steps)
        is_far: Bools = (surprise < -self.limits[0]) | (surprise > self.limits[1])
        return is_peak & is_far


def surprises(motions: StateSpace, values: Floats, steps: Floats) -> tuple[Floats, Bools]:
    """Return each cell's lesser error in standard deviations, and whether it is a lone peak."""
    own = motions.alone(values, steps, False)
    both = motions.together(values, steps, own, False, 1)
    errors = values - own[0]
    first, second = errors / np.sqrt(own[1]), (values - both[0]) / np.sqrt(both[1])
    is_peak, series = np.zeros(values.shape, bool), np.cumsum(np.isinf(steps))
    for j in range(values.shape[1]):
        seen = np.flatnonzero(~np.isnan(values[:, j]))
        cells, size, middle = values[seen, j], np.abs(first[seen, j]), seen[1:-1]
        # Either side of a step is a surprise too, and so are a spike's own neighbours.
        rises = (cells[1:-1] - np.array([cells[:-2], cells[2:]])) * np.sign(errors[middle, j])
        stands_out = (rises > np.abs(errors[middle, j]) / 2).all(axis=0)
        is_largest = size[1:-1] >= np.maximum(size[:-2], size[2:])
        is_peak[middle, j] = stands_out & is_largest & (series[seen[:-2]] == series[seen[2:]])
    return np.where(np.abs(first) < np.abs(second), first, second), is_peak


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
