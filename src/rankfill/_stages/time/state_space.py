"""A state-space model of each column, and its regression on others, by maximum likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._kernels import plain, run_in_order
from rankfill._kernels.series import borrowed
from rankfill._numerics.ridge import RidgePath
from rankfill._stages.time.series import COLD, WARM, Series

# The three estimates share much of their error, so the best deserves more than its precision.
SHARPNESS = 2
# The columns that one is regressed on, and how often its slopes and its series are fitted in turn.
_MOST_PARTNERS, _ROUNDS = 64, 2
# The degrees of freedom of a regression, as a share of its rows.
_MOST_USED = 0.25
# For columns of unit length: from next to no shrinkage to all.
_RIDGES = np.geomspace(1e-4, 1e5, 37)


@dataclass(frozen=True, eq=False)
class StateSpace:
    """The series of the columns, and those of their residuals."""

    univariate: list[Series]
    residual: list[Series]
    partners: Annotated[Ints, "modelled partners"]
    slopes: Annotated[Floats, "modelled partners"]
    """Each column's regression on others."""
    slope_variances: Annotated[Floats, "modelled"]
    """What the uncertain slopes add to an error, over the own series' variance."""
    correlation: Annotated[Floats, "modelled modelled"]
    """Of the errors of the own series."""

    @property
    def is_consistent(self) -> bool:
        """Whether each column has its two series."""
        return len(self.univariate) == len(self.residual) == len(self.partners)

    def relearned(self, values: Floats, steps: Floats) -> "StateSpace":
        """Learn again from much the same values."""
        return learn_state_space(values, steps, self.univariate, self.residual)

    def alone(self, values: Floats, steps: Floats, causal: bool) -> Floats:
        """Return (3, n, modelled) what `follow` finds in each column by itself."""
        return alone(values, steps, self.univariate, causal)

    def together(
        self, values: Floats, steps: Floats, univariate: Floats, causal: bool, sweeps: int
    ) -> Floats:
        """Return the same from the regressions, which start from the `univariate` fills."""
        if not self.partners.size:
            return univariate
        holes, smoothed = np.isnan(values), np.empty(univariate.shape)
        filled, spreads = np.where(holes, univariate[0], values), np.sqrt(univariate[1]) * holes
        for sweep in range(sweeps):
            # Only fills are passed on, so a column without holes waits for the last sweep.
            for j in np.flatnonzero(holes.any(axis=0) | (sweep == sweeps - 1)):
                partners = self.partners[j].astype(np.int32)
                args = (
                    partners,
                    self.slopes[j].copy(),
                    plain(self.correlation),
                )
                offset, extra = borrowed(filled, spreads, *args)
                mean, variance, link = self.residual[j].follow(
                    values[:, j] - offset, extra, steps, causal
                )
                extra += self.slope_variances[j] * univariate[1, :, j]
                mean, variance, rows = mean + offset, variance + extra, holes[:, j]
                # The partners' errors run on as the column's own would.
                smoothed[:, :, j] = (
                    mean,
                    variance,
                    link + extra / variance * (univariate[2, :, j] - link),
                )
                share = 1 / (1 + (variance[rows] / univariate[1, rows, j]) ** SHARPNESS)
                filled[rows, j] = univariate[0, rows, j] + share * (
                    mean[rows] - univariate[0, rows, j]
                )
                spreads[rows, j] = np.sqrt(np.minimum(variance[rows], univariate[1, rows, j]))
        return smoothed


def alone(values: Floats, steps: Floats, series: list[Series], causal: bool) -> Floats:
    """Follow each column of (n, d) values with its series."""
    smoothed, none = np.empty((3, *values.shape)), np.zeros(len(values))
    for j, each in enumerate(series):
        smoothed[:, :, j] = each.follow(values[:, j].copy(), none, steps, causal)
    return smoothed


def surprises(state_space: StateSpace, values: Floats, steps: Floats) -> tuple[Floats, Bools]:
    """Return each cell's lesser error in standard deviations, and whether it is a lone peak."""
    univariate = state_space.alone(values, steps, False)
    both = state_space.together(values, steps, univariate, False, 1)
    errors = values - univariate[0]
    first, second = errors / np.sqrt(univariate[1]), (values - both[0]) / np.sqrt(both[1])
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


def learn_state_space(
    values: Floats, steps: Floats, starts: Sequence[Series | None], residuals: Sequence[Series] = ()
) -> StateSpace:
    """Learn from (n, d) consecutive rows, in which NaN is a hole.

    A column has a season if its start has one, and so has its residual.
    """
    n, d = values.shape
    columns, none, holes = np.ascontiguousarray(values.T), np.zeros(n), np.isnan(values)

    def of_column(j: int) -> Series:
        return Series.of(columns[j], none, steps, starts[j])

    univariate = list(run_in_order(of_column, range(d)))
    means, variances, _ = alone(values, steps, univariate, False)
    correlation = _correlation(np.nan_to_num((values - means) / np.sqrt(variances)), ~holes)
    filled, spreads = np.where(holes, means, values), np.sqrt(variances) * holes
    partners = _partners(correlation, filled)

    def regression(j: int) -> tuple[Series, Floats, float]:
        if d == 1:
            return univariate[j], np.zeros(0), 0.0
        table = np.column_stack([filled[:, partners[j]], filled[:, j]])
        series, extra = univariate[j], none
        is_warm = bool(residuals and series.harmonics)
        series = residuals[j] if is_warm else series
        for _ in range(1 if is_warm else _ROUNDS):
            slopes, slope_variance = _slopes(
                series.whitened(table, columns[j], extra, steps),
                n - holes[:, j].sum(),
            )
            offset, extra = borrowed(
                filled, spreads, partners[j].astype(np.int32), slopes, correlation
            )
            updates = WARM if is_warm else COLD // (2 * _ROUNDS)
            series = Series.of(columns[j] - offset, extra, steps, series, updates)
        return series, slopes, slope_variance

    residual, slopes, slope_variances = zip(*run_in_order(regression, range(d)), strict=True)
    return StateSpace(
        univariate,
        list(residual),
        partners,
        np.array(slopes),
        np.array(slope_variances),
        correlation,
    )


def _correlation(errors: Floats, seen: Floats) -> Floats:
    """From the rows that each pair shares, made a proper correlation matrix."""
    errors, seen = errors.clip(-4, 4), seen.astype(np.float64)
    squares = (errors**2).T @ seen + 1
    pairs = errors.T @ errors / np.sqrt(squares * squares.T)
    np.fill_diagonal(pairs, 1)
    sizes, axes = np.linalg.eigh(pairs)
    root = axes * np.sqrt(sizes.clip(min=1e-6))
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    return np.ascontiguousarray(root @ root.T)


def _partners(correlation: Floats, filled: Floats) -> Ints:
    """The columns that are most alike, in their quick moves and in their slow ones."""
    centred = filled - filled.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0) + 1e-300
    likeness = correlation**2 + (centred.T @ centred) ** 2 / 4
    np.fill_diagonal(likeness, -1)
    return np.argsort(-likeness, axis=1, kind="stable")[:, : min(len(likeness) - 1, _MOST_PARTNERS)]


def _slopes(errors: Floats, count: int) -> tuple[Floats, float]:
    """Regress the last column on the others, with the ridge that has the most evidence.

    Also return how much more of its variance new rows would leave, by generalised cross-validation.
    """
    # A row with a jump would decide the slopes alone.
    target = errors[:, -1]
    errors = (
        errors / np.sqrt(1 + target**2 / (16 * target @ target / max(count, 1) + 1e-300))[:, None]
    )
    sums = errors.T @ errors
    lengths = np.sqrt(sums.diagonal()) + 1e-150
    sums /= np.outer(lengths, lengths)
    path = RidgePath.of_sums(sums[:-1, :-1], sums[:-1, -1], 1.0)
    used = path.shrinkage(_RIDGES).sum(axis=1) / max(count, 1)
    best = np.argmin(np.where(used <= _MOST_USED, path.deviances(_RIDGES, count), np.inf))
    optimism = path.penalized_squares(_RIDGES[best]) * (1 / (1 - used[best]) ** 2 - 1)
    return path.slopes(_RIDGES[best]) * lengths[-1] / lengths[:-1], float(optimism)
