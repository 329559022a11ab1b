"""Means of functions of a normal variable."""

import numpy as np
from scipy import special

from rankfill._base.types import Floats


def positive_part(mean: Floats) -> Floats:
    """Return E max(mean + Z, 0) for a standard normal Z."""
    mean = np.maximum(mean, -40)
    density = np.exp(-0.5 * np.minimum(mean, 40) ** 2) / np.sqrt(2 * np.pi)
    part: Floats = density + mean * special.ndtr(mean)
    return part


def shift_that_keeps_mean(mean: Floats, low: Floats, high: Floats) -> Floats:
    """Return t such that mean + t + Z, when cut off at `low` and `high`, still has that mean.

    All is in standard deviations. t is at most 3 in size, so that a draw is never certain.
    """
    low, high = low - mean, high - mean
    below, above = np.full(mean.shape, -3.0), np.full(mean.shape, 3.0)
    for _ in range(18):
        shift: Floats = (below + above) / 2
        is_high = shift + positive_part(low - shift) - positive_part(shift - high) > 0
        below, above = np.where(is_high, below, shift), np.where(is_high, shift, above)
    return shift
