"""The slopes with which a surface goes on beyond the rows that it has learned from."""

import numpy as np

from rankfill._base.types import Floats
from rankfill._supervised.kernel.features import MARGIN
from rankfill._supervised.kernel.surface import Points, Surface

# The slope at either end is measured over this share of the values, in so many rows.
_TAIL_SHARE, _ROWS = 0.15, 24


def trends_of(surface: Surface, examples: Points) -> Floats:
    """Return the `trends` for `Surface.continued`, from the partial dependence on each coordinate.

    A trend goes on as far as the slope at that end and the overall slope agree: the lesser of the
    two, or none if their signs differ. So a line stays a line, and a plateau stays flat.
    """
    low, high = surface.basis.ends + np.array([[MARGIN], [-MARGIN]])
    tails = np.quantile(examples.means, [_TAIL_SHARE, 1 - _TAIL_SHARE], axis=0)
    places = np.array([low, *tails, high])
    few = examples.take(slice(None, None, -(-len(examples.means) // _ROWS)))
    means = np.empty((*places.shape, surface.intercepts.size))
    for level, j in np.ndindex(places.shape):
        moved = Points(few.means.copy(), few.variances.copy())
        moved.means[:, j], moved.variances[:, j] = places[level, j], 0
        means[level, j] = surface.values(moved).mean(axis=0)
    rises, runs = (own[[1, 3, 3]] - own[[0, 2, 0]] for own in (means, places[..., None]))
    slopes = np.divide(rises, runs, out=np.zeros(rises.shape), where=runs > 0)
    ends, overall = slopes[:2], slopes[2]
    trends: Floats = np.sign(overall) * np.clip(ends * np.sign(overall), 0, np.abs(overall))
    return trends
