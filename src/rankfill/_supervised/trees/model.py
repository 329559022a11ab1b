"""What boosted trees see of a row, and their outputs for new rows."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.predictive import Predictive
from rankfill._supervised.blend import Learner, LinearModel, Parts
from rankfill._supervised.kernel.basis import Coordinates, Points, filled_rows
from rankfill._supervised.missingness import indicators
from rankfill._supervised.trees.forest import Forest

# The trees keep half their weight where staying flat may be off by this share of their spread.
_TOLERATED = 0.2


@dataclass(frozen=True, eq=False)
class TreeFeatures:
    """Coordinates of the filled row, raw columns with their NaN, and missingness indicators."""

    coordinates: Coordinates
    raw: Annotated[Ints, "raw"]
    """Modelled columns."""
    informative: Annotated[Ints, "informative"]
    """Columns of the table."""

    @property
    def count(self) -> int:
        """The number of features."""
        columns, axes = self.coordinates.columns, self.coordinates.axes
        return int(columns.size + axes.shape[1] + self.raw.size + self.informative.size)

    def of(self, rows: Predictive) -> Floats:
        """Return (n, features)."""
        points = Points(*filled_rows(rows).swapaxes(0, 1))
        return self.of_filled(points, indicators(rows.block, self.informative))

    def of_filled(self, points: Points, missing: Floats) -> Floats:
        """The same from filled rows, and the indicators of the `informative` columns."""
        raw = np.where(points.variances[:, self.raw] > 0, np.nan, points.means[:, self.raw])
        return np.hstack([self.coordinates.of(points).means, raw, missing])

    def by_column(self, parts: Floats) -> tuple[Floats, Floats]:
        """Split (..., features) parts between the modelled columns and the indicators."""
        ends = self.count - self.informative.size - np.array([self.raw.size, 0])
        filled, raw, missing = np.split(parts, ends, axis=-1)
        shared = self.coordinates.by_column(filled)
        shared[..., self.raw] += raw
        return shared, missing


@dataclass(frozen=True, eq=False)
class Booster:
    """The trees that were learned without one fold."""

    features: TreeFeatures
    forest: Forest


@dataclass(frozen=True, eq=False)
class TreeModel(Learner):
    """The mean of some boosters, added to the linear model or to the constant they started from."""

    boosters: list[Booster]
    start: LinearModel | None
    intercepts: Annotated[Floats, "outputs"]
    ends: Annotated[Floats, "sides modelled"]
    """Quantiles of the training rows, beyond which trees are flat."""
    mean_squares: Annotated[Floats, "modelled"]
    """Of each column's part in the trees, which stands for its squared slope."""

    @property
    def is_consistent(self) -> bool:
        """Whether each forest fits its features and the outputs."""
        width = len(self.spread)
        return all(each.forest.fits(each.features.count, width) for each in self.boosters)

    @property
    def spread(self) -> Floats:
        """Turns the trees' outputs into the learner's. Two classes have one log odds."""
        size = self.intercepts.size
        return np.array([[-0.5, 0.5]]) if size == 2 else np.eye(size) - (size > 1) / size

    def outputs(self, rows: Predictive) -> Floats:
        """See `Learner`."""
        size, spread = self.intercepts.size, self.spread / len(self.boosters)
        outputs = self.start.outputs(rows) if self.start else np.zeros((rows.block.n_rows, 3, size))
        outputs[:, 0] += self.intercepts
        for each in self.boosters:
            outputs[:, 0] += each.forest.sums(each.features.of(rows), len(spread)) @ spread
        outputs[:, 1] += filled_rows(rows)[:, 1] @ self.mean_squares[:, None] / size
        return outputs

    def trust(self, rows: Predictive) -> Floats:
        """Leave a row to the other learners as it moves beyond the ends of columns that matter."""
        means, slopes = filled_rows(rows)[:, 0], np.sqrt(self.mean_squares)
        missed = np.abs(means - np.clip(means, *self.ends)) @ slopes
        tolerated = _TOLERATED * np.linalg.norm(slopes) or 1.0
        trust: Floats = 1 / (1 + (missed[:, None] / tolerated).clip(max=1e100) ** 2)
        return trust

    def parts(self, rows: Predictive) -> Parts:
        """See `Learner`."""
        parts = self.start.parts(rows) if self.start else Parts.none(rows, 0 * self.intercepts)
        base, spread = parts.base + self.intercepts, self.spread / len(self.boosters)
        for each in self.boosters:
            shares = each.forest.parts(each.features.of(rows), len(spread)) @ spread
            values, missing = each.features.by_column(shares.swapaxes(1, 2))
            parts.values[:] += values.swapaxes(1, 2)
            parts.missingness[:, each.features.informative] += missing.swapaxes(1, 2)
            base = base + each.forest.base(len(spread)) @ spread
        return parts._replace(base=base)

    def squared_slopes(self, model: LowRankModel) -> Floats:
        """See `Learner`."""
        squares = model.units.widen(self.mean_squares)
        if self.start:
            slopes = model.coding.working_slopes(self.start.slopes) * model.units.scale
            squares = squares + (slopes**2).sum(axis=0)
        return squares
