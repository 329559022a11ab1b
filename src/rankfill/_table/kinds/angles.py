"""Directions in degrees.

An angle becomes two working columns, its cosine and its sine, in which 359° lies next to 1°.
"""

import numpy as np
from scipy import special

from rankfill._base.types import Bools, Floats

TURN = 360.0
PARTS = ("cos", "sin")


def direction(cosines: Floats, sines: Floats) -> Floats:
    """Return the angles of vectors of any length."""
    return wrapped(np.degrees(np.arctan2(sines, cosines)))


def wrapped(degrees: Floats) -> Floats:
    """Return the same directions from 0 up to 360."""
    # The remainder of a tiny negative number is rounded up to a whole turn.
    return np.asarray(degrees % TURN % TURN)


def turned(start: Floats, end: Floats) -> Floats:
    """Return the shortest turns from some directions to others, from −180 to 180."""
    return np.asarray((end - start + TURN / 2) % TURN - TURN / 2)


def part(degrees: Floats, is_sine: Bools) -> Floats:
    """Return the cosines or the sines."""
    return np.asarray(np.where(is_sine, special.sindg(degrees), special.cosdg(degrees)))
