"""The model of one series, by maximum likelihood.

It is a damped trend, plus an AR(1) term, plus white noise. A season adds harmonics whose
coefficients drift, as in Harvey's trigonometric structural model.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Annotated, Self

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._kernels import dynamic_regression as regression
from rankfill._kernels.series import follow, likeliest, whitened

# The least and greatest logarithms of the parameters, and a weak normal prior for them.
_PRIOR = np.array(
    [[-30, -2, -22, -1, -20], [2, 8, 2, 8, 2], [-9, 2, -6, 2, -6], [6, 2, 5, 2, 5]], np.float64
)
# The starts: the shares of the three terms in a step's variance, and the log time constants.
_SHARES = np.log(
    [[1, 1e-2, 1e-3], [1e-2, 1e-2, 1e-2], [1e-3, 1, 0.05], [1e-5, 0.03, 0.5], [0.1, 0.3, 0.1]]
)
_TIME_CONSTANTS = (1.0, 3.5)
_VARIANCES = [0, 2, 4]
# The updates of a regression's variances from a rough start, and from those of a like series.
COLD, WARM = 24, 2
# The time constants are searched after every so many updates.
_BETWEEN_SEARCHES = 5
# A harmonic that uses fewer degrees of freedom changes no fill.
_LEAST_DOF = 0.2
# Dickey and Fuller's 5% point: a record of fewer time constants cannot rule a random walk out.
_UNIT_ROOT = 14.0
# A step that is this near to a whole number of a calendar's steps counts as that.
OFF_GRID = 0.15


@dataclass(frozen=True, eq=False)
class Harmonics:
    """The seasonal part of a series."""

    frequencies: Annotated[Floats, "harmonics"]
    """In cycles per step of the `grid`."""
    priors: Annotated[Floats, "priors harmonics"]
    """Of the coefficients, as the kernels take them."""
    grid: float
    """The mean length of a regular step, in usual steps."""

    def design(self, steps: Floats) -> tuple[Floats, Floats]:
        """Return the regressors, and the priors of their coefficients."""
        design = regression.harmonics(on_grid(steps, self.grid), self.frequencies.copy())
        return design, np.repeat(self.priors, 2, axis=1)


@dataclass(frozen=True, eq=False)
class Series:
    """In its methods NaN is a hole, and `extra` adds to each value's noise."""

    parameters: list[float]
    """As the kernels take them."""
    harmonics: Harmonics | None = None
    is_diffuse: bool = True
    """Whether the level is left open before a late start. Files of format 2 lack that."""

    @property
    def is_consistent(self) -> bool:
        """Whether the kernels can take it."""
        has_priors = not self.harmonics or len(self.harmonics.priors) == 3
        return len(self.parameters) == _PRIOR.shape[1] and has_priors

    @classmethod
    def of(
        cls,
        values: Floats,
        extra: Floats,
        steps: Floats,
        start: Self | None = None,
        updates: int = WARM,
    ) -> Self:
        """Learn it. If the `start` has a season, that gets so many `updates`."""
        if start and start.harmonics:
            return start.refined(values, extra, steps, updates)
        changes = np.diff(values[~np.isnan(values)])
        size = np.log(np.mean(changes**2) + 1e-12) if changes.size else 0.0
        starts = [
            [a + size, tau, b + size, tau, c + size]
            for (a, b, c), tau in product(_SHARES, _TIME_CONSTANTS)
        ]
        tried = np.clip(starts + ([start.parameters] if start else []), _PRIOR[0], _PRIOR[1])
        return cls(likeliest(values, extra, steps, tried, _PRIOR).tolist())

    def refined(self, values: Floats, extra: Floats, steps: Floats, updates: int) -> Self:
        """Improve the variances of a seasonal series, and drop the harmonics that it can spare."""
        if not (old := self.harmonics):
            return self
        design, priors = old.design(steps)
        pairs = np.arange(design.shape[1]) // 2
        parameters, priors, dof = likeliest_variances(
            values, extra, steps, np.array(self.parameters), design, priors, pairs, updates
        )
        used = dof[::2] > _LEAST_DOF
        new = Harmonics(old.frequencies[used], priors[:, ::2][:, used], old.grid)
        return replace(self, parameters=parameters.tolist(), harmonics=new if used.any() else None)

    def hidden_growth(self, length: float) -> float:
        """Return how much a variance may grow over a record's `length` in steps, unseen.

        A random walk seems to revert a few times in any record, and so passes for an AR(1) term.
        """
        slope_rate, tau, ar_rate, ar_tau, noise = np.exp(self.parameters)
        of_ar, of_trend = ar_rate * ar_tau / 2, slope_rate * tau * length * min(tau, length) / 2
        reversions = length / ar_tau
        may_be_a_walk = 1 / (1 + (reversions / _UNIT_ROOT) ** 4)
        return float(2 * reversions * may_be_a_walk * of_ar / (of_ar + of_trend + noise))

    def follow(self, values: Floats, extra: Floats, steps: Floats, causal: bool) -> Floats:
        """Return (3, n) what the kernel of this name does."""
        args = values, extra, steps, np.array(self.parameters)
        if not self.harmonics:
            return follow(*args, causal, self.is_diffuse and not causal)
        if causal:
            return regression.filtered(*args, *self.harmonics.design(steps))
        return regression.smoothed(*args, *self.harmonics.design(steps))[0]

    def whitened(self, table: Floats, values: Floats, extra: Floats, steps: Floats) -> Floats:
        """Return the standardised innovations of each column of `table`; 0 in the holes."""
        args = np.ascontiguousarray(table), values, extra, steps, np.array(self.parameters)
        if not self.harmonics:
            return whitened(*args)
        return regression.innovations(*args, *self.harmonics.design(steps))


def on_grid(steps: Floats, grid: float) -> Floats:
    """Return the steps in units of `grid`. Months differ in length, but twelve are a year."""
    steps = steps / grid
    if grid == 1:
        return steps
    whole = np.round(steps)
    return np.where(np.isclose(steps, whole, 0, OFF_GRID), whole, steps)


def likeliest_variances(
    values: Floats,
    extra: Floats,
    steps: Floats,
    parameters: Floats,
    design: Floats,
    priors: Floats,
    ties: Ints,
    updates: int,
) -> tuple[Floats, Floats, Floats]:
    """Improve a dynamic regression's parameters and priors, by MacKay's fixed-point updates.

    Coefficients with one of the (k,) `ties` share their variances. Also return (k,) the degrees of
    freedom that each one's group uses.
    """
    parameters, priors, k = parameters.copy(), priors.copy(), ties.size
    _, groups = np.unique(np.r_[-3:0, ties, ties + k], return_inverse=True)

    def cost(tried: Floats) -> float:
        prior = np.sum(((tried - _PRIOR[2]) / _PRIOR[3]) ** 2)
        return float(regression.deviance(values, extra, steps, tried, design, priors) + prior)

    for update in range(1, updates + 1):
        sums = regression.smoothed(values, extra, steps, parameters, design, priors)[1]
        squares, dof = (np.bincount(groups, each.clip(min=0))[groups] for each in sums)
        factors = ((squares + 1e-9) / (dof + 1e-9)).clip(0.05, 20)
        parameters[_VARIANCES] += np.log(factors[:3])
        parameters = parameters.clip(_PRIOR[0], _PRIOR[1])
        priors[:2] *= factors[3:].reshape(2, k)
        if update % _BETWEEN_SEARCHES == 0 and update < updates:
            least = cost(parameters)
            for axis in np.eye(5)[[1, 3]]:
                for tried in (parameters + np.array([axis, -axis])).clip(_PRIOR[0], _PRIOR[1]):
                    if (found := cost(tried)) < least:
                        parameters, least = tried, found
                        break
    return parameters, priors, dof[3:].reshape(2, k).sum(axis=0)
