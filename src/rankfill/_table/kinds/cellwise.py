"""Cell-by-cell work that the transforms and the supports share."""

from collections.abc import Callable

import numpy as np
from scipy import special

from rankfill._base.types import Bools, Floats, Ints


def replaced(
    chosen: Bools, function: Callable[..., Floats], values: Floats, columns: Ints, *more: Floats
) -> Floats:
    """Return `values` with `function(values, columns, *more)` in the chosen cells."""
    if not chosen.any():
        return values
    chosen, result = np.broadcast_to(chosen, values.shape), values.copy()
    parts = (np.broadcast_to(array, values.shape)[chosen] for array in (values, columns, *more))
    result[chosen] = function(*parts)
    return result


def positive_part(mean: Floats) -> Floats:
    """Return E max(mean + Z, 0) for a standard normal Z."""
    mean = np.maximum(mean, -40)
    density = np.exp(-0.5 * np.minimum(mean, 40) ** 2) / np.sqrt(2 * np.pi)
    part: Floats = density + mean * special.ndtr(mean)
    return part
