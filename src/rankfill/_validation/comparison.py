"""The one rule by which an automatic step earns its place.

A step is compared with the same fit without it, by the held-out loss of every row. It is accepted
if it lowers the total by more than chance explains, and by enough to matter.

Chance is measured on the groups of rows that the step harms, by the semideviation. If the step
made no difference, gains would be like those losses. The usual standard error would also count a
few large gains as noise, and so refuse the steps that matter most to a few extreme rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from rankfill._base.types import Bools, Floats, Ints

# The nominal chance of accepting any of the candidates, if none makes a difference.
_FALSE_ACCEPTANCE = 0.05
# A smaller share of the loss is not worth a more complicated model.
LEAST_GAIN = 0.01


@dataclass(frozen=True)
class Step:
    """An automatic step that a fit has tried."""

    name: str
    gain: float
    """The share of the held-out loss that it removes; NaN if no held-out loss can judge it."""
    kept: bool


def compare(name: str, without: Floats, with_step: Floats, groups: Ints) -> Step:
    """Judge a step by the (n,) held-out losses without it and with it."""
    gain = 1 - with_step.sum() / without.sum() if without.any() else 0.0
    return Step(name, float(gain), is_accepted(without, with_step, groups))


def are_accepted(without: Floats, candidates: Floats, groups: Ints) -> Bools:
    """Judge (m, n) losses of m candidates against the (n,) losses `without` any.

    The losses are not negative. Rows with one of the (n,) `groups` err together.
    """
    if not (without.any() and len(candidates)):
        return np.zeros(len(candidates), bool)
    places, n = np.unique(groups, return_inverse=True)[1], without.size
    by_group = sparse.csr_array((np.ones(n), (np.arange(n), places)))
    unit = max(without.sum(), 1e-300)
    gains = ((without - candidates) / unit) @ by_group
    # Where a step touches only a few rows, none may be harmed by luck. One more row stands in.
    of_one_row = ((candidates / unit) ** 2).mean(axis=1)
    variances = 2 * (np.minimum(gains, 0) ** 2).sum(axis=1) + of_one_row
    needed = -special.ndtri(_FALSE_ACCEPTANCE / len(candidates)) * np.sqrt(variances)
    accepted: Bools = gains.sum(axis=1) > np.maximum(needed, LEAST_GAIN)
    return accepted


def is_accepted(without: Floats, with_step: Floats, groups: Ints) -> bool:
    """Judge one step in that way, from (n,) losses."""
    return bool(are_accepted(without, with_step[None], groups)[0])
