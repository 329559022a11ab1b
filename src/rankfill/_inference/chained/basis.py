"""The features by which a column enters the equations."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from scipy import special

from rankfill._base.types import Floats
from rankfill._kernels.chained import scaled

# A column is skewed if its normal quantile plot misses by this share of its variance, and a
# transform halves that.
_SKEWED = 0.03


@dataclass(frozen=True, eq=False)
class Indicators:
    """Of each label but the commonest. A column of two numbers has labels too."""

    levels: Annotated[Floats, "levels"]
    shares: Annotated[Floats, "levels"]

    @classmethod
    def of(cls, observed: Floats) -> Self:
        """Learn them from a column's observed cells."""
        levels, counts = np.unique(observed, return_counts=True)
        return cls(levels, counts / counts.sum())

    @property
    def size(self) -> int:
        """The number of features."""
        return self.levels.size - 1

    def __call__(self, values: Floats) -> Floats:
        """Return (..., size). An even split has a variance of 1."""
        others = np.arange(self.levels.size) != self.shares.argmax()
        features: Floats = 2 * ((values[..., None] == self.levels[others]) - self.shares[others])
        return np.ascontiguousarray(features)


@dataclass(frozen=True, eq=False)
class Scales:
    """A number itself and, in a skewed column, asinh((x − centre)/width). Both are standardised.

    With a small width, that is a logarithm. Relations may be linear on either scale.
    """

    low: float
    high: float
    """No value counts as further out than the observed range again."""
    centre: float
    width: float
    moments: Annotated[Floats, "mean_and_spread scales"]

    @classmethod
    def of(cls, observed: Floats, n_below: int = 0, n_above: int = 0) -> Self:
        """Learn them from a column's exact cells, and the counts of those beyond a limit."""
        values, places, counts = np.unique(observed, return_inverse=True, return_counts=True)
        ranks = n_below + counts.cumsum() - counts / 2
        scores = special.ndtri(ranks / (n_below + observed.size + n_above))[places]
        least, most, middle = values[0], values[-1], np.median(observed)
        reach, typical = most - least, np.median(np.abs(observed - middle)[observed != middle])
        shapes = [(0.0, values[values > 0][0] / (2 if least == 0 else 1e3))] if least >= 0 else []
        if not n_below:
            shapes += [(least, typical), (most, typical), (middle, typical)]

        def standard(cells: Floats) -> Floats:
            # The first division keeps the squares of huge numbers finite.
            cells = (cells - cells.mean()) / np.ptp(cells)
            return np.asarray(cells / cells.std())

        tried = [observed, *(np.arcsinh((observed - a) / b) for a, b in shapes)]
        misses = np.array([1 - np.mean(standard(s) * standard(scores)) ** 2 for s in tried])
        best = int(misses.argmin())
        if not n_below and misses[0] < max(_SKEWED, 2 * misses[best]):
            best = 0
        used = [observed, tried[best]] if best else [observed]
        spreads = [(s / np.ptp(s)).std() * np.ptp(s) for s in used]
        centre, width = shapes[best - 1] if best else (0.0, 1.0)
        moments = np.array([[s.mean() for s in used], spreads])
        return cls(least - reach, most + reach, centre, width, moments)

    @property
    def size(self) -> int:
        """The number of features."""
        return int(self.moments.shape[1])

    def __call__(self, values: Floats) -> Floats:
        """Return (..., size)."""
        flat = scaled(values.flatten(), self.low, self.high, self.centre, self.width, self.moments)
        return flat.reshape(*values.shape, self.size)

    def back(self, feature: Floats, scale: int) -> Floats:
        """Return the values that have this feature on one of the scales."""
        plain: Floats = feature * self.moments[1, scale] + self.moments[0, scale]
        return self.centre + self.width * np.sinh(plain) if scale else plain

    def log_slopes(self, values: Floats) -> Floats:
        """Return (size,) the mean log derivative of each feature, for comparing likelihoods."""
        bend = np.log(np.hypot(values - self.centre, self.width)).mean()
        return np.asarray(-np.log(self.moments[1]) - np.array([0, bend])[: self.size])


Basis = Indicators | Scales
