"""The local correction: what mixtures add to the linear law of the holes."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from rankfill._base.types import Floats
from rankfill._distribution.mixtures import Mixtures
from rankfill._factor.posterior import Posterior
from rankfill._table import Block


@dataclass(frozen=True, eq=False)
class LocalCorrection:
    """A hole follows the mixtures with its column's weight, and the factor model with the rest."""

    mixtures: Mixtures
    weights: Annotated[Floats, "modelled"]
    """From 0 to 1."""


def blended_variances(linear: Floats, local: Floats, shifts: Floats, weights: Floats) -> Floats:
    """Return the variance of such a blend of two laws, whose means differ by `shifts`."""
    return linear + weights * (local - linear + (1 - weights) * shifts**2)


def exact_rows(posterior: Posterior) -> Block:
    """Return the rows as mixtures take them: dense, and with bounded cells at their means."""
    block = posterior.given.to_dense()
    if not block.has_bounds:
        return block
    means = posterior.hole_means(np.arange(block.n_columns))
    return replace(block, values=np.where(block.are_bounded, means, block.values), bounds=None)
