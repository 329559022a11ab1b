"""Hide cells in gaps like the real ones."""

import numpy as np

from rankfill._base.types import Bools, Floats
from rankfill._distribution.dynamics import gap_lengths

# Of a column's observed cells: more would leave it much thinner, and less too few errors.
_MOST_HIDDEN, _LEAST_HIDDEN = 0.15, 0.06
_LONGEST_MADE_UP = 24


def hidden_gaps(holes: Bools, steps: Floats, rng: np.random.Generator) -> tuple[Bools, Bools]:
    """Return (n, d) the cells to hide, and those of them that copy real holes.

    The real holes are moved along in time, so gaps keep their lengths and outages their width. A
    column with few holes also gets made-up gaps, since new rows may have some.
    """
    n, d = holes.shape
    offset = rng.integers(n // 8, max(n - n // 8, 1))
    moved, room = np.roll(holes, offset, axis=0), (~holes).sum(axis=0)
    # Gaps that begin together share their luck, so an outage stays whole.
    begun = np.arange(n)[:, None] - gap_lengths(moved, steps, causal=True)
    shares = _MOST_HIDDEN * room / np.maximum((moved & ~holes).sum(axis=0), 1)
    copies = moved & (rng.random(n + 1)[begun] < shares) & ~holes
    made_up, longest = np.zeros((n, d), bool), max(min(_LONGEST_MADE_UP, n // 8), 1)
    for j in range(d):
        lacking = _LEAST_HIDDEN * room[j] - copies[:, j].sum()
        while lacking > 0:
            start, length = rng.integers(n), int((longest + 1) ** rng.random())
            made_up[start : start + length, j] = True
            lacking -= length
    hidden = (copies | made_up) & ~holes
    hidden[:, 2 * hidden.sum(axis=0) > room] = False
    return hidden, copies & hidden
