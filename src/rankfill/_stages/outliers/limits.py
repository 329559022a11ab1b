"""How large an error must be to be wrong.

On each side of each column, errors follow Student's law, with a scale and a tail of their own. A
share of the cells, the same in all columns, is wrong instead, and then every order of magnitude is
as likely as the next. A limit lies where that becomes the likelier cause. So the limits are wide in
a clean table with long tails, and narrow in one that has many wrong cells.
"""

from functools import cache

import numpy as np
from scipy import special

from rankfill._base.types import Floats, Ints
from rankfill._distribution.screen import LEAST_LIMIT, LEAST_ROW_LIMIT

# The sizes of the errors are counted between these edges.
_EDGES = np.concatenate([[0], 2 ** np.arange(-1, 12.1, 0.25), [np.inf]])
_SCALES = 2 ** np.arange(-1, 2.1, 1 / 3)
_DOFS, _DOF_CHANCES = (2, 3, 4.5, 7, 12, 30, 1000), (0.02, 0.05, 0.1, 0.15, 0.18, 0.2, 0.3)
# What the columns have in common is learned from so many sides, and our prior counts as so many.
_MOST_SIDES, _PRIOR_SIDES, _ROUNDS = 600, 4, 12
# New rows may have wrong cells where the fit's rows had none.
_LEAST_SHARE = 1e-3


def cell_limits(errors: Floats, columns: Ints, sizes: Floats) -> Floats:
    """Return (2, d) the limits downwards and upwards, from errors in standard deviations.

    The columns have (d,) `sizes` cells, of which not all need be among the errors.
    """
    d = sizes.size
    n_bins = _EDGES.size - 1
    bins = np.searchsorted(_EDGES, np.abs(errors), side="right").clip(max=n_bins) - 1
    places = ((errors > 0) * d + columns) * n_bins + bins
    counts = np.bincount(places, minlength=2 * d * n_bins).reshape(-1, n_bins).astype(np.float64)
    ordinary, wrong, start = _laws()
    few, prior, share = counts[:: -(-len(counts) // _MOST_SIDES)], start, 0.01
    for _ in range(_ROUNDS):
        mixed = (1 - share) * ordinary + share * wrong
        chances = _posterior(few, mixed, prior)
        n_wrong = np.sum(chances.T @ few * (share * wrong / mixed))
        share = min(max(n_wrong / max(few.sum(), 1), _LEAST_SHARE), 0.3)
        prior = chances.sum(axis=0) + _PRIOR_SIDES * start
    # Either side has half of the wrong cells, even if it has no others, as below a pile of zeros.
    shares = np.clip(share * np.tile(sizes, 2) / 2 / counts.sum(axis=1).clip(min=1), share, 0.9)
    shares, expected = np.round(shares, 2).clip(min=share)[:, None], np.empty_like(counts)
    for own in np.unique(shares):
        chosen, mixed = shares[:, 0] == own, (1 - own) * ordinary + own * wrong
        expected[chosen] = _posterior(counts[chosen], mixed, prior) @ ordinary
    is_ordinary = (1 - shares) * expected[:, :-1] >= shares * wrong[:-1]
    beyond_last = n_bins - 1 - is_ordinary[:, ::-1].argmax(axis=1)
    limits: Floats = np.maximum(_EDGES[beyond_last], LEAST_LIMIT).reshape(2, d)
    return limits


def _posterior(counts: Floats, laws: Floats, prior: Floats) -> Floats:
    chances: Floats = special.softmax(counts @ np.log(laws).T + np.log(prior), axis=1)
    return chances


@cache
def _laws() -> tuple[Floats, Floats, Floats]:
    """Return the bins' chances under each ordinary law and for a wrong cell, and the laws' own."""
    tails = 2 * special.stdtr(np.array(_DOFS)[:, None, None], -_EDGES / _SCALES[:, None])
    ordinary = -np.diff(tails).reshape(-1, _EDGES.size - 1) + 1e-100
    # Most wrong cells are within a few hundred standard deviations.
    wrong = (_EDGES[:-1] >= LEAST_LIMIT) / (1 + _EDGES[:-1] / 256)
    return ordinary, wrong / wrong.sum(), np.repeat(_DOF_CHANCES, _SCALES.size) / _SCALES.size


def row_limit(sizes: Floats, deviations: float) -> float:
    """Return the limit for a row's typical error, from those of some rows."""
    if not (logs := np.log(sizes[sizes > 0])).size:
        return np.inf
    # Up to a quarter of the rows can be wrong without moving these far.
    low, middle, high = np.quantile(logs, [0.25, 0.5, 0.75])
    spread = min(middle - low, high - middle) / special.ndtri(0.75)
    return max(float(np.exp(middle + deviations * spread)), LEAST_ROW_LIMIT)
