"""One column's distribution given the others, and the choice of its family."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from scipy import special

from rankfill._base.types import Bools, Floats, Ints
from rankfill._inference.chained.basis import Basis, Indicators, Scales
from rankfill._inference.chained.normal import Normal, ridge
from rankfill._inference.chained.predictors import Predictors
from rankfill._inference.chained.table import Incomplete
from rankfill._inference.chained.tilted import Tilted
from rankfill._table.kinds import Support

# With less of its variance unexplained, a column's errors are narrower than the bins of a tilt.
_FINEST = 0.02
# The level of the test for normal errors of one size.
_NOT_NORMAL = 0.01
# A value with this share of the cells is a point mass, as zero is in rainfall.
_ATOM = 0.15
# An ordinal column with more steps than this is put into bins.
_MOST_LEVELS = 60
# Draws whose held-out error grows by this factor hold false extremes.
_WILDER = 1.2


@dataclass(frozen=True, eq=False)
class Equation:
    """It has no parameters, which differ from sweep to sweep."""

    column: int
    predictors: Annotated[Ints, "predictors"]
    """Their places among all features."""
    n_scores: int
    followers: Annotated[Ints, "followers"]
    """As in `Predictors`."""
    family: Normal | Tilted
    low: float
    high: float
    is_whole: bool
    levels: Annotated[Floats, "steps"]
    """The only values that it may draw, if there is such a list."""
    is_by_group: bool
    """Whether the column is constant within groups, which are then its rows."""

    @classmethod
    def of(
        cls,
        column: int,
        basis: Basis,
        chosen: Predictors,
        observed: Floats,
        design: Floats,
        support: Support,
        *,
        is_censored: bool,
        is_by_group: bool,
    ) -> Self:
        """Choose the family, from a column's exact cells and their design."""
        if isinstance(basis, Indicators):
            labels = Tilted.of_levels(basis, observed, 1.0)
            return cls(column, *chosen, labels, -np.inf, np.inf, False, np.empty(0), is_by_group)
        low = support.low[column] if is_censored else support.floor[column]
        ends = np.array([min(low, observed.min()), support.high[column]])
        ends = ends if is_censored else ends.clip(basis.low, basis.high)
        levels = support.levels.values[support.levels.span(column)]
        family = _family(basis, observed, design, ends, levels.size, is_censored)
        is_whole = support.rounded[column] or (not is_censored and (observed % 1 == 0).all())
        if is_whole and not levels.size:
            ends = np.array([np.ceil(ends[0]), np.floor(ends[1])])
        levels = levels if isinstance(family, Normal) or levels.size > _MOST_LEVELS else levels[:0]
        is_whole = bool(is_whole and not support.has_levels[column])
        low, high = ends.tolist()
        return cls(column, *chosen, family, low, high, is_whole, levels, is_by_group)

    def can_draw(self, table: Incomplete) -> Bools:
        """Tell in which rows it can. Only a normal one reaches beyond a limit within its range."""
        values = table.values[:, self.column]
        is_within = isinstance(self.family, Normal) & (self.low < values) & (values < self.high)
        return np.asarray(np.isnan(values) | is_within)

    def ends(self, table: Incomplete, rows: Ints) -> Floats:
        """Return (rows, 2) the range of some cells. That of a censored one ends at its limit."""
        values, sides = table.values[rows, self.column], table.sides[rows, self.column]
        low, high = np.where(sides > 0, values, self.low), np.where(sides < 0, values, self.high)
        return np.column_stack([np.minimum(low, high), high])

    def draw(self, parameters: Floats, design: Floats, uniform: Floats, ends: Floats) -> Floats:
        """Return possible values at (n, m) uniform levels, within (n, 2) ends."""
        values = self.family.draw(parameters, design, uniform, ends)
        if self.levels.size:
            middles = (self.levels[1:] + self.levels[:-1]) / 2
            values = self.levels[np.searchsorted(middles, values)]
        elif self.is_whole:
            values = np.rint(values)
        return np.minimum(np.maximum(values, ends[:, :1]), ends[:, 1:])


def _family(
    basis: Scales, observed: Floats, design: Floats, ends: Floats, n_levels: int, is_censored: bool
) -> Normal | Tilted:
    """A column is normal if its errors look so, or if a tilt cannot serve."""
    if is_censored:
        # Nothing shows the shape of what lies beyond a limit.
        return Normal(basis, basis.size - 1)
    (n, p), response = design.shape, basis(observed)
    errors = response - design @ ridge(design, response, np.ones(n))
    variances = np.maximum((errors**2).sum(axis=0) / max(n - p, 1), 1e-24)
    unexplained = float(np.clip(variances.min(), _FINEST, 1))
    if 0 < n_levels <= _MOST_LEVELS:
        return Tilted.of_levels(basis, observed, unexplained)
    commonest = np.unique(observed, return_counts=True)[1].max()
    if commonest < max(_ATOM * n, 4) and (
        variances.min() < _FINEST or (basis.size == 1 and _look_normal(errors[:, 0], design))
    ):
        likelihoods = basis.log_slopes(observed) - np.log(variances) / 2
        return Normal(basis, int(likelihoods.argmax()))
    # The missing cells may hold the extremes, which only a tilt that extrapolates can draw. But it
    # may also fit a lone extreme as a class of its own, and draw that for other unusual rows.
    bold = Tilted.of_numbers(basis, observed, ends, unexplained)
    cautious = bold.cautious()
    of_bold, of_cautious = (tilt.held_out_error(observed, design) for tilt in (bold, cautious))
    return bold if of_bold < _WILDER * of_cautious else cautious


def _look_normal(errors: Floats, design: Floats) -> bool:
    """Add the Jarque–Bera test of their shape and the Breusch–Pagan test of their size."""
    (n, p), standard = design.shape, errors / np.sqrt(np.mean(errors**2) + 1e-300)
    shape = n / 6 * (np.mean(standard**3) ** 2 + (np.mean(standard**4) - 3) ** 2 / 4)
    size = np.sum((design @ ridge(design, standard[:, None] ** 2 - 1, np.ones(n))) ** 2) / 2
    return bool(special.chdtrc(p + 1, shape + size) > _NOT_NORMAL)
