"""What `explain` returns."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Explanation:
    """Predictions as sums: `base` + `contributions.sum(axis=1)`.

    Attributes
    ----------
    base : float, or ndarray of shape (t,)
        The prediction for an average row, in the target's units or in log odds.
    contributions : table of shape (n, d), or ndarray of shape (n, d, t)
        What each column adds to it. The last axis is for several targets, or for over two classes.
        Without it, they are a pandas frame with X's index and columns if X is one.
    """

    base: Any
    contributions: Any
