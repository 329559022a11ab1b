"""What predicts the targets of new rows: a line for each, and perhaps a surface beside it."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from rankfill._base.types import Floats
from rankfill._distribution.calibration import TargetErrors
from rankfill._distribution.filled_rows import FilledRows
from rankfill._distribution.predictive import Predictive
from rankfill._supervised.kernel.surface import Points, Surface
from rankfill._supervised.regression.leverage import Leverage


@dataclass(frozen=True, eq=False)
class Curve:
    """A surface for one target, less `shift` and in units of its `TargetErrors.unit`."""

    surface: Surface
    shift: float
    weight: float
    """Its share of the prediction. Even with none, it knows which rows are far from the data."""
    usual_distance: float
    """From the nearest landmark. Few held-out rows were further."""
    signal: float
    """The variance of the held-out predictions."""
    trends: Annotated[Floats, "sides coordinates outputs"]
    """For `Surface.continued`."""

    def far_variances(self, points: Points) -> Floats:
        """Return (n,) what may have become of the relation, over the distance beyond the usual.

        Under Laplace's kernel, that variance grows at first as twice the distance.
        """
        beyond = self.surface.basis.nearest(points) - self.usual_distance
        return np.maximum(2 * self.signal * beyond, 0.0)


@dataclass(frozen=True, eq=False)
class Predictor:
    """Its methods are asked of a `Predictive`, and give values on the targets' working scale."""

    slopes: Annotated[Floats, "targets expanded"]
    at_mean: Annotated[Floats, "targets"]
    errors: list[TargetErrors]
    curves: list[Curve | None]
    leverage: Leverage | None = None
    floors: Annotated[Floats, "targets"] | None = None
    """What takes the place of a prediction of zero or less; NaN where those are possible."""

    def possible(self, values: Floats) -> Floats:
        """Return (..., t) values, with none negative for a target that never is."""
        if self.floors is None:
            return values
        return np.where((values <= 0) & ~np.isnan(self.floors), self.floors, values)

    @property
    def is_curved(self) -> bool:
        """Whether any surface has a share."""
        return any(curve and curve.weight for curve in self.curves)


def figures(law: Predictive, predictor: Predictor) -> Floats:
    """Return (n, 3, t) predictions, and their variances from holes and distance, over unit²."""
    posterior, right = law.posterior(), law.standardized_slopes(predictor.slopes)
    found = np.zeros((law.block.n_rows, 3, len(predictor.errors)))
    found[:, 0] = FilledRows(posterior, law.model.linear_bounds).times(right) + predictor.at_mean
    for target, (known, curve) in enumerate(zip(predictor.errors, predictor.curves, strict=True)):
        middle, from_holes, from_distance = found[:, :, target].T
        from_holes += law.hole_variances(right[:, target] / known.unit)
        if curve:
            points = curve.surface.points(law)
            curved = curve.surface.continued(points, curve.trends)[:, 0] * known.unit + curve.shift
            middle += curve.weight * (curved - middle)
            from_holes += curve.weight * (curve.surface.hole_variances(points) - from_holes)
            from_distance += curve.far_variances(points)
    return found


def middles(law: Predictive, predictor: Predictor) -> Floats:
    """Return (n, t) the predictions."""
    if predictor.is_curved:
        return predictor.possible(figures(law, predictor)[:, 0])
    return predictor.possible(law.linear(predictor.slopes, predictor.at_mean))


def middles_and_spreads(
    law: Predictive, predictor: Predictor, *, with_distance: bool
) -> tuple[Floats, Floats]:
    """Return (n, t) the predictions, and the standard deviations of their errors."""
    middle, from_holes, from_distance = figures(law, predictor).swapaxes(0, 1)
    if with_distance and predictor.leverage:
        from_distance += predictor.leverage.added(
            FilledRows(law.posterior(), law.model.linear_bounds)
        )
    unit, base, slope = np.array([[own.unit, own.base, own.slope] for own in predictor.errors]).T
    return middle, unit * np.sqrt(base + slope * from_holes + with_distance * from_distance)
