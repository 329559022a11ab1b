"""The detection limits of whole columns."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from rankfill._base.types import Floats
from rankfill._table.blocks import Block


@dataclass(frozen=True, eq=False)
class Limits:
    """Each field is (d,), and NaN where a column has no limit."""

    below: Annotated[Floats, "columns"]
    above: Annotated[Floats, "columns"]

    def applied(self, block: Block) -> Block:
        """Mark the cells at or beyond their column's limit. One with its own limit keeps that."""
        below, above = block.by_column(self.below), block.by_column(self.above)
        sides = (block.values >= above) * block.mask - (block.values <= below) * block.mask
        sides *= ~block.are_bounded
        if not sides.any():
            return block
        values = np.where(sides < 0, below, np.where(sides > 0, above, block.values))
        bounds = np.array([sides, 0 * sides])
        bounds = bounds if block.bounds is None else bounds + block.bounds
        return replace(block, values=values, bounds=bounds)
