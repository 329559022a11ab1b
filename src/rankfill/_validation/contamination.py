"""The one model of contamination, for cells, rows, spikes in time and targets.

On each side of each column, errors follow Student's t, with a scale and a tail of their own. A
share of the cells, the same in all columns, are outliers instead, whose sizes are log-uniform. A
limit lies where that becomes the likelier cause. So the limits are wide in a clean table with long
tails, and narrow in one that has many outliers.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from rankfill._base.types import Bools, Floats, Ints
from rankfill._table import Block

# In standard deviations: the least error of an outlying cell, and median of an outlying row.
LEAST_LIMIT, LEAST_ROW_LIMIT = 4.0, 2.0
# Further cells would cancel the digits of the others.
_FURTHEST = 1e6
# The sizes of the errors are counted between these edges.
_EDGES = np.concatenate([[0], 2 ** np.arange(-1, 12.1, 0.25), [np.inf]])
# The grid of the ordinary errors. Our prior favours short tails.
_SCALES = 2 ** np.arange(-1, 2.1, 1 / 3)
_DOFS, _DOF_CHANCES = (2, 3, 4.5, 7, 12, 30, 1000), (0.02, 0.05, 0.1, 0.15, 0.18, 0.2, 0.3)
# What the columns have in common is learned from so many sides, and our prior counts as so many.
_MOST_SIDES, _PRIOR_SIDES, _ROUNDS = 600, 4, 12
# New rows may have outliers where the fit's rows had none.
_LEAST_SHARE = 1e-3


class Suspects(NamedTuple):
    """Cells that contradict their row, in the order of the rows. Each field is (cells,)."""

    rows: Ints
    columns: Ints
    observed: Floats
    expected: Floats
    distances: Floats
    """From the column's median, in its robust spread on the detector's scale, with a sign."""

    @classmethod
    def none(cls) -> "Suspects":
        """Return an empty list."""
        return cls(*np.empty((2, 0), np.intp), *np.empty((3, 0)))

    def take(self, chosen: Bools) -> "Suspects":
        """Return some of them."""
        return Suspects(*(field[chosen] for field in self))  # type: ignore[arg-type]


def within_reach(working: Block) -> Block:
    """Clip standardised cells to a size that inference can take."""
    return working.with_values(np.clip(working.values, -_FURTHEST, _FURTHEST))


def cell_limits(errors: Floats, columns: Ints, sizes: Floats) -> Floats:
    """Return (2, d) the limits downwards and upwards, from errors in standard deviations.

    The columns have (d,) `sizes` cells, of which not all need be among the errors.
    """
    d = sizes.size
    n_bins = _EDGES.size - 1
    bins = np.searchsorted(_EDGES, np.abs(errors), side="right").clip(max=n_bins) - 1
    places = ((errors > 0) * d + columns) * n_bins + bins
    counts = np.bincount(places, minlength=2 * d * n_bins).reshape(-1, n_bins).astype(np.float64)
    ordinary, outlying, start = _bin_chances()
    few, prior, share = counts[:: -(-len(counts) // _MOST_SIDES)], start, 0.01
    for _ in range(_ROUNDS):
        mixed = (1 - share) * ordinary + share * outlying
        chances = _posterior(few, mixed, prior)
        n_outliers = np.sum(chances.T @ few * (share * outlying / mixed))
        share = min(max(n_outliers / max(few.sum(), 1), _LEAST_SHARE), 0.3)
        prior = chances.sum(axis=0) + _PRIOR_SIDES * start
    # Either side has half of the outliers, even if it has no others, as below a pile of zeros.
    shares = np.clip(share * np.tile(sizes, 2) / 2 / counts.sum(axis=1).clip(min=1), share, 0.9)
    shares, expected = np.round(shares, 2).clip(min=share)[:, None], np.empty_like(counts)
    for rounded in np.unique(shares):
        chosen, mixed = shares[:, 0] == rounded, (1 - rounded) * ordinary + rounded * outlying
        expected[chosen] = _posterior(counts[chosen], mixed, prior) @ ordinary
    is_ordinary = (1 - shares) * expected[:, :-1] >= shares * outlying[:-1]
    beyond_last = n_bins - 1 - is_ordinary[:, ::-1].argmax(axis=1)
    limits: Floats = np.maximum(_EDGES[beyond_last], LEAST_LIMIT).reshape(2, d)
    return limits


def _posterior(counts: Floats, by_bin: Floats, prior: Floats) -> Floats:
    chances: Floats = special.softmax(counts @ np.log(by_bin).T + np.log(prior), axis=1)
    return chances


@cache
def _bin_chances() -> tuple[Floats, Floats, Floats]:
    """Return the bins' chances under each Student's t and for an outlier, and the prior."""
    tails = 2 * special.stdtr(np.array(_DOFS)[:, None, None], -_EDGES / _SCALES[:, None])
    ordinary = -np.diff(tails).reshape(-1, _EDGES.size - 1) + 1e-100
    # Most outliers are within a few hundred standard deviations.
    outlying = (_EDGES[:-1] >= LEAST_LIMIT) / (1 + _EDGES[:-1] / 256)
    return ordinary, outlying / outlying.sum(), np.repeat(_DOF_CHANCES, _SCALES.size) / _SCALES.size


def row_limit(sizes: Floats, deviations: float) -> float:
    """Return the limit for a row's typical error, from those of some rows."""
    if not (logs := np.log(sizes[sizes > 0])).size:
        return np.inf
    # Up to a quarter of the rows can be outliers without moving these far.
    low, middle, high = np.quantile(logs, [0.25, 0.5, 0.75])
    spread = min(middle - low, high - middle) / special.ndtri(0.75)
    return max(float(np.exp(middle + deviations * spread)), LEAST_ROW_LIMIT)
