"""A random-intercept model for each of k columns, whose covariate is the row's own prediction.

A cell is x = slope·m + its group's effect + noise, where m is what the rest of its row predicts.
The effect's prior mean follows the group's mean of m, so that relations within and between groups
can differ: the within-between model (Mundlak 1978). Both x and m are centred.
"""

from dataclasses import dataclass, fields, replace
from typing import Annotated, NamedTuple, Self

import numpy as np
from scipy import sparse

from rankfill._base.types import Bools, Floats, Ints

_TINY = 1e-12
# The candidates for `covariate_icc`. The least bounds how far a group's mean of m is stretched.
_CORRELATIONS = np.array([1.0, 0.8, 0.6, 0.4, 0.25, 0.1])
# Of Fisher scoring for the variance between groups. With groups of one size, the first is exact.
_SCORING_STEPS = 8


class Cells(NamedTuple):
    """Each is (n, k)."""

    values: Floats
    """NaN is a hole."""
    means: Floats
    variances: Floats
    """Given the rest of the row."""


@dataclass(frozen=True, eq=False)
class RandomIntercepts:
    """The two variances are those of cells whose row leaves them the `usual` variance."""

    slope: Annotated[Floats, "grouped"]
    """Within groups."""
    within: Annotated[Floats, "grouped"]
    """0 for a column that is constant within groups."""
    between: Annotated[Floats, "grouped"]
    covariate_icc: Annotated[Floats, "grouped"]
    """The intraclass correlation of m. The lower it is, the more a group's mean of m says."""
    usual: Annotated[Floats, "grouped"]
    n_groups: Annotated[Floats, "grouped"]
    """Those that had a value in the fit."""

    @classmethod
    def of(cls, cells: Cells, groups: Ints, are_constant: Bools) -> Self:
        """Estimate by weighted least squares within groups, and maximum likelihood between them."""
        seen, members = ~np.isnan(cells.values), _Members(groups)
        counts, ones = members.sums(seen * 1.0), np.ones(seen.shape[1])
        usual = ((cells.variances * seen).sum(axis=0) + _TINY) / (counts.sum(axis=0) + _TINY)
        model = cls(ones, ones, ones, ones, usual, np.maximum((counts > 0).sum(axis=0), 1.0))
        dof = (counts - 1).clip(min=0).sum(axis=0)
        # The weights depend on the slope.
        for _ in range(2):
            weights = seen / model._noise_factors(cells.variances)
            x, m = (members.centred(np.nan_to_num(each), weights) for each in cells[:2])
            xx, xm, mm = ((weights * each).sum(axis=0) for each in (x * x, x * m, m * m))
            # A prior of N(1, 1) keeps the row's own slope where m hardly varies within groups.
            ridge = xx / dof.clip(min=1) + _TINY
            model = replace(model, slope=np.where(are_constant, 0, (xm + ridge) / (mm + ridge)))
        squares = (weights * (x - model.slope * m) ** 2).sum(axis=0)
        within = np.where(dof > 1, squares / (dof - 1).clip(min=1), usual).clip(min=_TINY)
        model = replace(model, within=np.where(are_constant, 0, within))
        return model._with_between(members.sums(model.terms(cells)))

    def _with_between(self, sums: Floats) -> Self:
        sizes, means, variances, weights, residuals, _ = sums.swapaxes(0, 1)
        seen, relative = weights > 0, variances / sizes / self.usual
        observed, noise = (each / np.where(seen, weights, 1) for each in (residuals, self.within))
        gaps = observed - self._prior_means(sizes, means, _CORRELATIONS[:, None, None])
        precision = seen / (self.usual * relative + noise)
        icc = _CORRELATIONS[(precision * gaps**2).sum(axis=1).argmin(axis=0)]
        excess = (observed - self._prior_means(sizes, means, icc)) ** 2 - noise
        between = self.usual
        for _ in range(_SCORING_STEPS):
            scores = seen * relative / (between * relative + noise) ** 2
            between = (scores * excess).sum(axis=0) / ((scores * relative).sum(axis=0) + _TINY)
            between = between.clip(min=_TINY)
        # The column's mean has used up one of the groups.
        between = between * self.n_groups / (self.n_groups - 1).clip(min=1)
        return replace(self, between=between, covariate_icc=icc)

    def _prior_means(self, sizes: Floats, sums: Floats, icc: Floats) -> Floats:
        """Regress on the group's mean of m, in such a way that a lone row keeps its own m."""
        return (1 - self.slope) * sums / (1 + (sizes - 1) * icc)

    def _noise_factors(self, variances: Floats) -> Floats:
        """The noise follows the row's own uncertainty as far as the cell follows the row."""
        factors: Floats = (variances / self.usual) ** self.slope.clip(0, 1)
        return factors

    def noise(self, variances: Floats) -> Floats:
        """Return the variance, given the group's effect, of cells that have these without it."""
        return self.within * self._noise_factors(variances)

    def terms(self, cells: Cells) -> Floats:
        """Return (n, 6, k) what each row adds to its group's sums."""
        weights = ~np.isnan(cells.values) / self._noise_factors(cells.variances)
        residuals = np.nan_to_num(cells.values - self.slope * cells.means)
        of_values = weights, weights * residuals, weights * residuals**2
        return np.stack([np.ones(weights.shape), *cells[1:], *of_values], axis=1)

    def effects(self, sums: Floats) -> tuple[Floats, Floats]:
        """Return the posterior mean and variance of each group's effect, from its sums."""
        sizes, means, variances, weights, residuals, squares = sums.swapaxes(0, 1)
        prior = self._prior_means(sizes, means, self.covariate_icc)
        between, seen = self.between * variances / sizes / self.usual, weights > 0
        weights = np.where(seen, weights, 1)
        observed, shrinkage = residuals / weights, seen / (1 + self.within / (between * weights))
        # Values that conflict in a constant column leave the group's true one in doubt.
        conflict = (self.within == 0) * (squares / weights - observed**2).clip(min=0)
        return (1 - shrinkage) * prior + shrinkage * observed, (1 - shrinkage) * between + conflict

    def leave_one_out(self, cells: Cells, groups: Ints) -> tuple[Floats, Floats]:
        """Return each cell's mean and variance, given all other cells of its row and its group."""
        members, terms = _Members(groups), self.terms(cells)
        sums = members.sums(terms)[members.places]
        sums[:, 3:] -= terms[:, 3:]
        effects, variances = self.effects(sums)
        return self.slope * cells.means + effects, self.noise(cells.variances) + variances

    def take(self, chosen: Bools) -> Self:
        """Return the models of some columns."""
        return type(self)(*(getattr(self, each.name)[chosen] for each in fields(self)))


class _Members:
    """The rows of each group."""

    def __init__(self, groups: Ints) -> None:
        self.places, n = np.unique(groups, return_inverse=True)[1], groups.size
        self._indicators = sparse.csr_array((np.ones(n), (self.places, np.arange(n))))

    def sums(self, by_row: Floats) -> Floats:
        sums: Floats = self._indicators @ by_row.reshape(len(by_row), -1)
        return sums.reshape(len(sums), *by_row.shape[1:])

    def centred(self, cells: Floats, weights: Floats) -> Floats:
        means = self.sums(weights * cells) / self.sums(weights).clip(min=1e-300)
        centred: Floats = cells - means[self.places]
        return centred
