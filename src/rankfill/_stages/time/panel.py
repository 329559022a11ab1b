"""What the other units of a panel say of a unit's holes, as in a synthetic control.

A unit is the mean of the donors that it most resembles, plus a ridge regression on their departures
from that mean and on the principal components of all donors, plus a series of its own. The weights
are states of the smoother, so they come from the rows at hand, and a model need not know the units.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np
from scipy import sparse

from rankfill._base.types import Bools, Floats, Ints
from rankfill._kernels import dynamic_regression as regression
from rankfill._kernels import run_in_order
from rankfill._stages.time.series import COLD, WARM, Series, likeliest_variances
from rankfill._table.timeline import Window

UNKNOWN = 1e30
"""The variance of an estimate that cannot be made."""

# The smoother's time grows as the square of a unit's donors.
_MOST_DONORS = 32
# At most so many principal components are used, and each takes so many units.
_COMPONENTS, _UNITS_OF_ONE = 6, 6
# The rounds in which the time effects, and then the donors' holes, are estimated in turn.
_ROUNDS_OF_MEANS, _ROUNDS_OF_FILLS = 10, 2
# Between two units, so much of a constant difference counts, which the series' level takes up.
_OF_LEVEL = 0.1
# A unit's variance is drawn towards the panel's, as if that were shown by so many of its cells.
_PRIOR_CELLS = 8


class Donors(NamedTuple):
    """Some units at the times that at least two of them share."""

    units: Ints
    times: Floats
    values: Floats
    """(modelled, times, units) with NaN for a hole or an absent row."""

    @classmethod
    def of(cls, values: Floats, window: Window) -> Self | None:
        """Return None if most of the (n, modelled) rows are alone at their time."""
        units, of_rows = np.unique(window.series, return_inverse=True)
        times, slots, counts = np.unique(window.times, return_inverse=True, return_counts=True)
        shared = counts[slots] > 1
        if 2 * shared.sum() < shared.size:
            return None
        table = np.full((values.shape[1], np.count_nonzero(counts > 1), units.size), np.nan)
        table[:, np.cumsum(counts > 1)[slots[shared]] - 1, of_rows[shared]] = values[shared].T
        return cls(units, times[counts > 1], table)


class Pool(NamedTuple):
    """The donors of one column. The tables are (times, units)."""

    units: Ints
    times: Floats
    filled: Floats
    variances: Floats
    """Of the fills; 0 for a known cell."""

    def components(self, slots: Ints, units: Ints) -> Floats:
        """Return (n, components) the scores at some rows' times, without their own unit's part."""
        centred = self.filled - self.filled.mean(axis=0)
        centred -= centred.mean(axis=1, keepdims=True)
        axes = np.linalg.svd(centred, full_matrices=False)[2][:_COMPONENTS].T
        axes = axes[:, : self.units.size // _UNITS_OF_ONE] / np.sqrt(self.units.size)
        own = np.searchsorted(self.units, units).clip(max=self.units.size - 1)
        of_own = (centred[slots, own] * (self.units[own] == units))[:, None] * axes[own]
        # Its part in the mean must go too, or a close fit would find its own values there.
        of_own *= self.units.size / (self.units.size - 1)
        return np.pad((centred @ axes)[slots] - of_own, ((0, 0), (0, _COMPONENTS - axes.shape[1])))


class _Problem(NamedTuple):
    """The dynamic regression of one column."""

    mean: Floats
    """(n,) of each row's donors."""
    extra: Floats
    """(n,) the variance that their holes give to it."""
    design: Floats
    is_shared: Bools
    """(n,) whether any of them is known at the row's time."""

    @property
    def ties(self) -> Ints:
        """Each regressor's prior."""
        return np.minimum(np.arange(self.design.shape[1]), _COMPONENTS + 1)


@dataclass(frozen=True, eq=False)
class Panel:
    """What all units have in common."""

    departures: list[Series]
    """Of a unit from the time effects."""
    residual: Annotated[Floats, "modelled terms"]
    """The parameters of what its donors leave."""
    priors: Annotated[Floats, "modelled priors ties"]
    """Of the weights of their mean, each component and any donor, as the kernels take them."""

    @property
    def is_consistent(self) -> bool:
        """Whether the kernels can take it."""
        d = len(self.departures)
        return self.residual.shape == (d, 5) and self.priors.shape == (d, 3, _COMPONENTS + 2)

    @classmethod
    def of(cls, values: Floats, window: Window, step: float, start: Self | None) -> Self | None:
        """Learn from (n, modelled) rows. Return None if they are no panel."""
        if (donors := Donors.of(values, window)) is None:
            return None

        def of_column(j: int) -> tuple[Series, Floats, Floats]:
            pool, departures = _pool(donors, j, step, start.departures[j] if start else None)
            problem = _problem(values[:, j], window, pool)
            assert problem is not None
            rest, k = values[:, j] - problem.mean, problem.design.shape[1] - 1 - _COMPONENTS
            args = np.where(problem.is_shared, rest, np.nan), problem.extra, window.steps
            if start:
                parameters, priors = start.residual[j], start.priors[j]
            else:
                parameters = np.array(Series.of(*args).parameters)
                priors = np.outer([1, 1e-3, 0], [0.1, *np.ones(_COMPONENTS), 0.3 / k])
            ties = problem.ties
            parameters, priors, _ = likeliest_variances(
                *args,
                parameters,
                problem.design,
                priors[:, ties].copy(),
                ties,
                2 * WARM if start else COLD,
            )
            return departures, parameters, priors[:, : _COMPONENTS + 2]

        departures, *rest = zip(*run_in_order(of_column, range(values.shape[1])), strict=True)
        return cls(list(departures), *map(np.array, rest))

    def pools(self, values: Floats, window: Window, step: float) -> list[Pool]:
        """Return those of each column of the donors' rows; none if they are no panel."""
        if (donors := Donors.of(values, window)) is None:
            return []
        columns = range(len(self.departures))
        pools = list(run_in_order(lambda j: _pool(donors, j, step, self.departures[j])[0], columns))
        # The donors' own holes are filled better from each other than from the time effects.
        means, variances, _ = self.follow(values, window, pools)
        for j, pool in enumerate(pools):
            rows = np.flatnonzero(variances[:, j] < UNKNOWN)
            slots = np.searchsorted(pool.times, window.times[rows])
            pool.filled[slots, np.searchsorted(pool.units, window.series[rows])] = means[rows, j]
        return pools

    def follow(self, values: Floats, window: Window, pools: list[Pool]) -> Floats:
        """Return (3, n, modelled) what `Series.follow` does, for the holes that donors know."""
        found = np.zeros((3, *values.shape))
        found[1] = UNKNOWN
        for j, pool in enumerate(pools):
            holes = np.isnan(values[:, j])
            rows = np.flatnonzero(np.isin(window.series, window.series[holes]))
            some = Window._make(field[rows] for field in window)
            if not rows.size or (problem := _problem(values[rows, j], some, pool)) is None:
                continue
            rest = np.where(problem.is_shared, values[rows, j] - problem.mean, np.nan)
            priors = self.priors[j][:, problem.ties].copy()
            mean, variance, link = regression.smoothed(
                rest, problem.extra, some.steps, self.residual[j].copy(), problem.design, priors
            )[0]
            variance += problem.extra
            variance *= _sizes((rest - mean) ** 2 / variance, some.series)
            known = holes[rows] & problem.is_shared
            found[:, rows[known], j] = np.array([mean + problem.mean, variance, link])[:, known]
        return found


def _sizes(ratios: Floats, series: Ints) -> Floats:
    """Return (n,) each unit's mean of the ratios that are not NaN, drawn towards 1."""
    totals, counts = (np.bincount(series, each) for each in (np.nan_to_num(ratios), ratios >= 0))
    return np.asarray((totals + _PRIOR_CELLS) / (counts + _PRIOR_CELLS))[series]


def _pool(donors: Donors, j: int, step: float, departures: Series | None) -> tuple[Pool, Series]:
    """Fill a column's donors as time effects plus a series, which is learned unless it is given."""
    values = donors.values[j]
    (n, count), seen = values.shape, ~np.isnan(values)
    known, by_time = np.nan_to_num(values), seen.sum(axis=1)
    steps, exact = (
        np.tile(np.diff(donors.times, prepend=-np.inf) / step, count),
        np.zeros(n * count),
    )

    def effects(own: Floats) -> Floats:
        if not by_time.any():
            return np.zeros((n, 1))
        means = ((known - own) * seen).sum(axis=1)[by_time > 0] / by_time[by_time > 0]
        return np.asarray(np.interp(donors.times, donors.times[by_time > 0], means))[:, None]

    common = effects(np.zeros(1))
    for _ in range(_ROUNDS_OF_MEANS):
        common = effects(((known - common) * seen).sum(axis=0) / seen.sum(axis=0).clip(min=1))
    departures = departures or Series.of((values - common).T.ravel(), exact, steps)
    for _ in range(_ROUNDS_OF_FILLS):
        smoothed = departures.follow((values - common).T.ravel(), exact, steps, False)
        own, variances, _ = smoothed.reshape(3, count, n).swapaxes(1, 2)
        filled = np.where(seen, values, common + own)
        common = filled.mean(axis=1, keepdims=True)
    return Pool(donors.units, donors.times, filled, np.where(seen, 0, variances)), departures


def _problem(values: Floats, window: Window, pool: Pool) -> _Problem | None:
    """Give each unit of the window the donors that are nearest, and known where it is not."""
    slots = np.searchsorted(pool.times, window.times).clip(max=pool.times.size - 1)
    is_timed, holes = pool.times[slots] == window.times, np.isnan(values)
    units, of_rows = np.unique(window.series, return_inverse=True)

    def means(weights: Floats, chosen: Bools, table: Floats) -> Floats:
        shares = chosen / np.bincount(of_rows, chosen).clip(min=1)[of_rows]
        shape = units.size, pool.times.size
        return np.asarray(sparse.csr_array((weights * shares, (of_rows, slots)), shape) @ table)

    known, seen, ones = np.nan_to_num(values), is_timed & ~holes, np.ones(values.size)
    column = np.ones((pool.times.size, 1))
    squares = means(known**2, seen, column) - 2 * means(known, seen, pool.filled)
    squares += means(ones, seen, pool.filled**2 + pool.variances)
    levels = means(known, seen, column) - means(ones, seen, pool.filled)
    apart = squares - (1 - _OF_LEVEL) * levels**2 + means(ones, is_timed & holes, pool.variances)
    apart[units[:, None] == pool.units] = np.inf
    if (k := min(_MOST_DONORS, pool.units.size - 1)) < 1:
        return None
    nearest = np.argsort(apart, axis=1, kind="stable")[:, :k]
    # A donor counts as far as it is known where the unit is not.
    absent = means(ones, is_timed & holes, np.sign(pool.variances))
    counts = (1 - np.take_along_axis(absent, nearest, 1)).clip(min=1e-6)[of_rows]
    chosen, shares = (slots[:, None], nearest[of_rows]), counts / counts.sum(axis=1, keepdims=True)
    filled, variances = pool.filled[chosen], pool.variances[chosen]
    mean, components = (filled * shares).sum(axis=1), pool.components(slots, window.series)
    design = np.column_stack([mean, components, (filled - mean[:, None]) * counts])
    # A weight then leaves the unit's level as it is, whatever the donor's.
    design -= _centres(design, of_rows)
    is_shared = is_timed & (variances == 0).any(axis=1)
    return _Problem(mean, (variances * shares**2).sum(axis=1), design, is_shared)


def _centres(table: Floats, units: Ints) -> Floats:
    firsts = np.flatnonzero(np.diff(units, prepend=-1))
    return np.asarray((np.add.reduceat(table, firsts) / np.bincount(units)[:, None])[units])
