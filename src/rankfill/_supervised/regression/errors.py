"""The law of a prediction's errors."""

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._distribution.calibration import ErrorDistribution, TargetErrors


def error_model(misses: Floats, from_holes: Floats, groups: Ints, unit: float) -> TargetErrors:
    """Split the held-out errors' variance between the holes and the rest.

    The model says that the slope is 1, and keeps it unless the errors clearly say otherwise.
    """
    seen = ~np.isnan(misses)
    misses, from_holes = misses[seen], from_holes[seen]
    total = float(np.mean(misses**2)) if misses.size > 1 else np.inf
    if total in (0, np.inf):
        return TargetErrors(float(unit), total, 1.0, ErrorDistribution())
    slopes = np.geomspace(0.1, 10, 21)[:, None, None]
    bases = total * np.geomspace(1e-3, 1.5, 41)[:, None]
    variances = bases + slopes * from_holes
    loss = (misses**2 / variances + np.log(variances)).sum(axis=2) + 4 * np.log(slopes[:, 0]) ** 2
    i, j = np.unravel_index(np.argmin(loss), loss.shape)
    law = ErrorDistribution.of(misses / np.sqrt(variances[i, j]), groups[seen])
    return TargetErrors(float(unit), float(bases[j, 0]), float(slopes[i, 0, 0]), law)
