"""Columns of numbers that are probably directions in degrees."""

import re

import numpy as np

from rankfill._base.types import Floats
from rankfill._table.kinds.angles import TURN

_NAME = re.compile(
    r"(?i)(?:^|[^a-z])(?:(?:w|wind|wave|mw|g)?dir(?:ection)?|m?wd|heading|bearing|azimuth|aspect"
    r"|course|cog|yaw|hue)(?:$|[^a-z])"
)
_FEWEST_CROSSINGS = 3
# Directions that pass north come this close to it, unless they are recorded more coarsely.
_NEAR = 5


def is_likely_angle(name: str, column: Floats) -> bool:
    """Tell whether a column reaches round the circle, and its name or its steps say it is one."""
    values = column[~np.isnan(column)]
    if not values.size or values.min() < 0 or values.max() > TURN or np.ptp(values) < TURN * 3 / 4:
        return False
    if _NAME.search(re.sub("(?<=[a-z])(?=[A-Z])", " ", name)):
        return True
    if TURN - np.ptp(values) > max(_NEAR, np.diff(np.unique(values)).min()):
        return False
    # On a line, larger steps are rarer. On a circle, one of nearly a turn is a small one.
    sizes, lows = np.abs(np.diff(values)), np.minimum(values[1:], values[:-1])
    crosses = sizes > TURN * 5 / 6
    n_halfway = np.count_nonzero((sizes > TURN / 3) & ~crosses)
    # A sensor that drops out always falls to the same value.
    return bool(crosses.sum() >= max(_FEWEST_CROSSINGS, n_halfway + 1) and np.ptp(lows[crosses]))
