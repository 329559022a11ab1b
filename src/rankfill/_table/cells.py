"""A list of cells of a table."""

from dataclasses import dataclass, field

import numpy as np

from rankfill._base.types import Ints
from rankfill._table.blocks import Block


@dataclass(frozen=True, eq=False)
class Cells:
    """Some cells of a table, in the order of the rows."""

    rows: Ints = field(default_factory=lambda: np.empty(0, np.intp))
    columns: Ints = field(default_factory=lambda: np.empty(0, np.intp))

    def among(self, block: Block) -> tuple[Ints, Ints]:
        """Return the places in a block, and the columns, of those that it has."""
        places, chosen = self.located(block)
        return places, self.columns[chosen]

    def located(self, block: Block) -> tuple[Ints, Ints]:
        """Return the places of those in the block, and in this list."""
        if not block.n_rows:
            return self.rows[:0], self.rows[:0]
        span = np.arange(*np.searchsorted(self.rows, [block.rows[0], block.rows[-1] + 1]))
        places = np.searchsorted(block.rows, self.rows[span])
        here = block.rows[places] == self.rows[span]
        return places[here], span[here]

    def removed(self, block: Block) -> Block:
        """Turn them into holes."""
        return block.without(*self.among(block))
