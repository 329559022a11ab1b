"""How a table is standardised before it is completed."""

import numpy as np

from rankfill._factor_fit.settings import Settings
from rankfill._model import Units
from rankfill._observed import ColumnSummary

_FEWEST_TO_POOL = 20
_FEWEST_TO_BE_CONSTANT = 5


def choose_units(summary: ColumnSummary, settings: Settings) -> tuple[Units, float]:
    """Return the units, and the prior variance of a column's mean in them."""
    center = settings.center
    shift, scale, modelled = summary.shift(center), summary.size(center), summary.varies(center)
    mean_variance = 1.0
    if settings.method == "auto" and center and (pooled := _pooled(summary)):
        middle, spread, mean_variance = pooled
        modelled = modelled | summary.thin
        shift, scale = np.where(modelled, middle, shift), np.where(modelled, spread, scale)
    elif settings.method != "auto" and not settings.scale:
        # The refit learns each column's noise, so it alone gains nothing from a common scale.
        scale = np.full(summary.count.size, summary.common_size(center))
    unknown = ~modelled & (summary.count < _FEWEST_TO_BE_CONSTANT)
    return Units(shift, scale, modelled, unknown), mean_variance


def _pooled(summary: ColumnSummary) -> tuple[float, float, float] | None:
    """Return a mean and spread for all columns, and how far their means differ in those units.

    This serves tables like ratings, where many columns are thin and all are of one kind.
    """
    known = summary.varies(True) & ~summary.thin
    if min(summary.thin.sum(), known.sum()) < _FEWEST_TO_POOL:
        return None
    logs = np.log(summary.spread[known])
    middle, spread = float(np.median(summary.mean[known])), float(np.exp(logs.mean()))
    if logs.std() > 0.4 or np.abs(summary.mean - middle)[summary.count > 0].max() > 6 * spread:
        return None
    offsets = (summary.mean[known] - middle) / spread
    return middle, spread, max(float(np.mean(offsets**2 - 1 / summary.count[known])), 0.02)
