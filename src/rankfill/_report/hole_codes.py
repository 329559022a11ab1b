"""Numbers that stand for holes, as -200 does among concentrations, or 0 among intensities."""

import re

import numpy as np
import pandas as pd

from rankfill._base.types import Floats
from rankfill._files.grid import number_text
from rankfill._table.codes import NINES

_FEWEST_REPEATS, _FEWEST_OTHERS, _NEARBY_STEPS = 3, 5, 10
# In units of asinh, this is a factor of about a thousand.
_FAR_BELOW_INTENSITIES = 7.0
_NINES = re.compile(NINES)


def hole_codes(values: Floats) -> dict[float, list[int]]:
    """Each likely code of an (n, d) table, with the columns in which it stands apart."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    found: dict[float, list[int]] = {}
    for ends in (low, high):
        counts = (values == ends).sum(axis=0)
        for code, own in pd.Series(ends)[low < high].groupby(ends[low < high]).groups.items():
            # A value may be repeated across the columns as well as within one.
            fewest = 1 if _NINES.fullmatch(number_text(code)) else _FEWEST_REPEATS
            if counts[own].sum() < fewest:
                continue
            apart = [j for j in own if _stands_apart(code, values[:, j])]
            # A top that other columns reach in the ordinary way is a ceiling.
            if counts[apart].sum() >= fewest and (code <= 0 or 2 * len(apart) > len(own)):
                alone = [j for j in own if code < 0 and (values[:, j] < 0).sum() == counts[j]]
                found[code] = sorted({*apart, *alone, *found.get(code, [])})
    return found


def _stands_apart(code: float, column: Floats) -> bool:
    """Whether the gap to the other values is wider than their spread and their steps explain."""
    others = column[(column != code) & ~np.isnan(column)]
    levels = np.unique(others)
    if levels.size < _FEWEST_OTHERS:
        # With so few values, only the look of a code tells it from a level.
        return bool(_NINES.fullmatch(number_text(code))) and np.abs(others).max() < abs(code) / 2
    if code <= 0 and np.arcsinh(others.min()) > _FAR_BELOW_INTENSITIES:
        return True
    # A long tail has wide gaps too, but no wider than several of the steps before them.
    nearby = (levels if code < levels[0] else levels[::-1])[: _NEARBY_STEPS + 1]
    steps = _NEARBY_STEPS * np.ptp(nearby) / (nearby.size - 1)
    return bool(abs(nearby[0] - code) > max(np.ptp(np.quantile(others, [0.25, 0.75])), steps))
