"""Numbers that stand for holes, as -200 does among concentrations, or 0 among intensities."""

import re

import numpy as np

from rankfill._io.grid import number_text
from rankfill._types import Floats

_FEWEST_OTHERS, _NEARBY_STEPS = 5, 10
# In units of asinh, this is a factor of about a thousand.
_FAR_BELOW_INTENSITIES = 7.0
_NINES = re.compile(r"-?99+(?:\.9+|\.25)?")


def hole_codes(values: Floats) -> dict[float, list[int]]:
    """Each likely code of an (n, d) table, with the columns at one end of which it stands."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    found: set[float] = set()
    for ends in (low, high):
        counts = (values == ends).sum(axis=0)
        # A value may be repeated across the columns as well as within one.
        places = np.unique(ends, return_inverse=True)[1]
        repeats = np.bincount(places, counts)[places]
        for j in np.flatnonzero(low < high):
            code = float(ends[j])
            is_candidate = repeats[j] > 1 or _NINES.fullmatch(number_text(code))
            if code not in found and is_candidate and _stands_apart(code, values[:, j]):
                found.add(code)
    return {code: np.flatnonzero((low == code) | (high == code)).tolist() for code in sorted(found)}


def _stands_apart(code: float, column: Floats) -> bool:
    """Whether the gap to the other values is wider than their spread and their steps explain."""
    others = column[(column != code) & ~np.isnan(column)]
    distances = np.unique(np.abs(others - code))
    if distances.size < _FEWEST_OTHERS:
        # With so few values, only the look of a code tells it from a level.
        return bool(_NINES.fullmatch(number_text(code))) and np.abs(others).max() < abs(code) / 2
    if code <= 0 and np.arcsinh(others.min()) > _FAR_BELOW_INTENSITIES:
        return True
    # A long tail has wide gaps too, but no wider than several of the steps before them.
    nearby = distances[: _NEARBY_STEPS + 1]
    steps = _NEARBY_STEPS * (nearby[-1] - nearby[0]) / (nearby.size - 1)
    return bool(distances[0] > max(np.ptp(np.quantile(others, [0.25, 0.75])), steps))
