"""Corrections that held-out data make to the model's Gaussian uncertainty."""

from dataclasses import dataclass, field
from typing import Annotated, Self

import numpy as np
from scipy import special

from rankfill._base.types import Floats, Ints

# Two-sided levels are tabulated at these normal quantiles.
_NORMAL_POINTS = np.linspace(0.0, 4.0, 41)
# With this many held-out errors, their quantiles and the normal ones count equally.
_PRIOR_ERRORS = 10
# Fewer rows cannot show two parameters.
_FEWEST_ROWS = 8
# From the longest tail with a variance, up to that of χ².
_DENOMINATOR_DOFS = np.geomspace(4, 1e4, 18)


def wandering(distances: Floats) -> Floats:
    """Return how a variance grows away from the known times: as a random walk's plus a trend's."""
    return distances * (1 + distances)


@dataclass(frozen=True, eq=False)
class ErrorDistribution:
    """The distribution of |error| / its predicted standard deviation."""

    quantiles: Annotated[Floats, "levels"] = field(default_factory=_NORMAL_POINTS.copy)
    rms: float = 1.0

    @classmethod
    def of(
        cls, errors: Floats, groups: Ints, weights: Floats | None = None, usual_rms: float = np.inf
    ) -> Self:
        """Tabulate held-out errors, which may be alike within a group. With none, it is normal.

        A few are drawn towards normal ones, which outliers must not widen beyond `usual_rms`.
        """
        if errors.size == 0:
            return cls()
        weights = np.ones(errors.size) if weights is None else weights
        order = np.argsort(np.abs(errors))
        sizes, weights = np.abs(errors[order]), weights[order] / weights.sum()
        levels = np.cumsum(weights)
        # The errors count as so many independent ones as their mean rank varies between groups.
        places = np.unique(groups, return_inverse=True)[1][order]
        by_group = np.bincount(places, weights * (levels - weights / 2 - 0.5))
        fewest = 1 / np.sum(np.bincount(places, weights) ** 2)
        n = np.clip(1 / (12 * by_group @ by_group + 1e-300), fewest, min(2 * fewest, errors.size))
        # A new error falls below the i-th smallest of n with chance i/(n + 1).
        reach = special.ndtri(0.5 + 0.5 * levels * n / (n + 1))
        seen = np.interp(_NORMAL_POINTS, np.r_[0, reach], np.r_[0, sizes])
        seen *= np.maximum(_NORMAL_POINTS / reach[-1], 1)
        trust = errors.size / (errors.size + _PRIOR_ERRORS)
        rms = float(np.sqrt(weights @ sizes**2))
        return cls(trust * seen + (1 - trust) * min(rms, usual_rms) * _NORMAL_POINTS, rms)

    def half_width(self, level: float) -> float:
        """Return how many predicted standard deviations hold this share of the errors."""
        point = special.ndtri(0.5 + 0.5 * level)
        beyond = max(point / _NORMAL_POINTS[-1], 1)
        return float(np.interp(point, _NORMAL_POINTS, self.quantiles) * beyond)


@dataclass(frozen=True, eq=False)
class ScaledF:
    """A row's statistic over its mean is `scale` times F(its own dof, `denominator_dof`)."""

    scale: float = 1.0
    denominator_dof: float = 1e4
    """The more the rows differ in size, the smaller this is."""

    @classmethod
    def of(cls, ratios: Floats, dof: Floats) -> Self:
        """Fit held-out rows by maximum likelihood. The limits are never drawn in."""
        if ratios.size < _FEWEST_ROWS:
            return cls()
        # An exact fit has a ratio of zero, where the density can be infinite.
        ratios = np.maximum(ratios, 1e-6)
        denominator_dof = _DENOMINATOR_DOFS[:, None]
        scale = np.full_like(denominator_dof, np.median(ratios))
        for _ in range(30):
            weights = dof * (dof + denominator_dof) / (dof * ratios / scale + denominator_dof)
            scale = (weights @ ratios)[:, None] / dof.sum()
        odds = dof * ratios / (scale * denominator_dof)
        likelihood = dof / 2 * np.log(odds) - (dof + denominator_dof) / 2 * np.log1p(odds)
        best = np.argmax((likelihood - special.betaln(dof / 2, denominator_dof / 2)).sum(axis=1))
        return cls(max(float(scale[best, 0]), 1.0), float(denominator_dof[best, 0]))

    @classmethod
    def of_most(cls, ratios: Floats, dof: Floats) -> Self:
        """Match the quartiles, which a few faulty rows leave as they are."""
        if ratios.size < _FEWEST_ROWS:
            return cls()
        denominator_dof, usual, quartiles = _DENOMINATOR_DOFS, np.median(dof), (0.25, 0.5, 0.75)
        # Each ratio is moved to where a row with the median dof would have it.
        middles = special.chdtri(dof, 0.5) / dof * usual / special.chdtri(usual, 0.5)
        low, middle, high = np.quantile(np.maximum(ratios, 1e-6) / middles, quartiles)
        quantiles = special.fdtri(usual, denominator_dof[:, None], quartiles)
        best = np.argmin(np.abs(np.log(quantiles[:, 2] / quantiles[:, 0] * low / high)))
        return cls(max(float(middle / quantiles[best, 1]), 1.0), float(denominator_dof[best]))

    def estimated_from(self, n_rows: float, dof: float) -> Self:
        """Allow for a mean and a covariance of `dof` dimensions that come from so few rows.

        For normal rows that of Hotelling's T² for a new one is F(k, n − k), scaled.
        """
        spare = max(n_rows - dof, 2.0)
        return type(self)(
            self.scale * (n_rows + 1) / spare, 1 / (1 / self.denominator_dof + 1 / spare)
        )

    def limit(self, mean: Floats, dof: Floats, level: float) -> Floats:
        """Return the statistic's quantile for each row."""
        limit: Floats = mean * self.scale * special.fdtri(dof, self.denominator_dof, level)
        return limit


@dataclass(frozen=True, eq=False)
class Calibration:
    """What was learned from held-out cells and rows. The defaults leave the model as it is."""

    cells: ErrorDistribution = field(default_factory=ErrorDistribution)
    row_effect: float = 0.0
    """From 0 to 1: how far a row's own residuals should set the size of its errors."""
    t2: ScaledF = field(default_factory=ScaledF)
    residual: ScaledF = field(default_factory=ScaledF)
    growth: float = 0.0
    """A variance of r times the least that its cell can have is too small by r to this power."""
    inflation: float = 1.0
    """Of the variance of a cell that its row says nothing about. It undoes narrow `cells`."""

    def row_factors(self, chi_square: Floats, dof: Floats) -> Floats:
        """Return 1, moved towards each row's mean squared residual; less so if it has few cells."""
        return 1 + self.row_effect * (chi_square - dof) / (dof + 4)

    def variances(
        self, modelled: Floats, row_factors: Floats, least: Floats, marginal: Floats
    ) -> Floats:
        """Correct the `modelled` variances of some cells. The arrays broadcast."""
        grown = (
            modelled * np.maximum(modelled / least, 1) ** self.growth if self.growth else modelled
        )
        # Seeing part of a row never leaves us less sure than seeing none of it.
        variances = np.minimum(grown * row_factors, marginal)
        if self.inflation != 1:
            variances *= self.inflation ** (variances / marginal)
        return variances
