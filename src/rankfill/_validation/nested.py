"""Nested cross-validation: a fold is scored at the choice that the other folds make.

A choice that had seen the fold would flatter its score.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from rankfill._base.types import Bools, Floats, Ints

Choice = TypeVar("Choice")


def nested_choice(choose: Callable[[Bools], Choice], folds: Ints, count: int) -> list[Choice]:
    """Return the choice for each of `count` folds, and last the one for the final model.

    `choose` is told which entries of the (n,) `folds`, such as rows, it may look at.
    """
    return [choose(folds != fold) for fold in range(count + 1)]


def nested_minimum(losses: Floats, folds: Ints, count: int) -> list[int]:
    """Choose in that way the candidate with the least sum of (candidates, n) held-out losses."""
    return nested_choice(lambda seen: int(np.argmin(losses[:, seen].sum(axis=1))), folds, count)
