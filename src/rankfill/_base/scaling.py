"""Units in which squares neither overflow nor vanish."""

import numpy as np

from rankfill._base.types import Floats


def binary_unit(peak: Floats | float) -> Floats:
    """Return the power of two at or just below each `peak`. Dividing by it rounds nothing."""
    unit: Floats = np.ldexp(0.5, np.frexp(peak)[1])
    return unit


def nonzero(totals: Floats) -> Floats:
    """Return counts or sums of weights as divisors, so that a mean of nothing is 0."""
    return np.where(totals > 0, totals, 1.0)
