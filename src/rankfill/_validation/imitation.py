"""Holes like the real ones: a held-out row borrows those of a lender, a row that has holes.

A missing block is much harder to fill than single cells, so cells hidden at random would flatter.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._table import Block, Observed, stack, uniform_hash

_LENDERS = 64
# A row can stand in for a lender only if it has nearly all the cells that the lender has.
_COVER = 0.85
_FEWEST_BORROWERS = 4


@dataclass(frozen=True, eq=False)
class DonorPatterns:
    """A sample of the rows that are neither complete nor empty."""

    block: Block
    """Dense."""
    weights: Floats
    """(lenders,) how many of the table's holes each of a lender's own stands for."""
    scored: Bools
    """(d,) the columns whose errors are measured."""

    @classmethod
    def of(cls, table: Observed, scored: Bools, seed: int) -> Self:
        """Draw rows with chances in step with their holes."""
        rate = _LENDERS / max(table.sum(_holes_of_partial_rows), 1)
        block = stack(table.sum(_drawn, seed, rate)).to_dense()
        return cls(block, 1 / np.minimum(rate * (block.n_columns - block.row_counts), 1), scored)

    @property
    def holes(self) -> Bools:
        """(lenders, d)."""
        return self.block.mask < 1

    @property
    def shares(self) -> Floats:
        """(lenders, d) the share of the table's scored holes that each hole stands for."""
        holes = (self.holes & self.scored) * self.weights[:, None]
        shares: Floats = holes / max(holes.sum(), 1)
        return shares

    def able(self, block: Block) -> Bools:
        """Tell (n, lenders) which rows have a lender's cells, and some that it lacks."""
        shared = block.times(block.mask, self.block.mask.T)
        return (shared >= _COVER * self.block.row_counts) & (shared < block.row_counts[:, None])

    def reach(self, block: Block) -> Floats:
        """Count (lenders, d) the rows that can borrow each hole."""
        return block.transposed_times(block.mask, self.able(block).astype(float)).T * self.holes

    def imitated(self, reach: Floats) -> Bools:
        """Tell (lenders, d) which holes enough rows can borrow."""
        return (reach >= _FEWEST_BORROWERS) & self.scored

    def lend(self, block: Block, chances: Floats, seed: int) -> tuple[Block, Ints, Bools]:
        """Pair able rows with lenders. Return the rows, their lenders, and the cells to hide."""
        luck = uniform_hash(seed, "borrowers", block.rows[:, None], np.arange(chances.size))
        rows, lenders = np.nonzero(self.able(block) & (luck < chances))
        part = block.take_rows(rows)
        columns = part.by_column(np.arange(part.n_columns))
        return part, lenders, self.holes[part.by_row(lenders), columns]


def _hole_counts(block: Block) -> Floats:
    return (block.n_columns - block.row_counts) * (block.row_counts > 0)


def _holes_of_partial_rows(block: Block) -> float:
    return float(_hole_counts(block).sum())


def _drawn(block: Block, seed: int, rate: float) -> list[Block]:
    luck = uniform_hash(seed, "lenders", block.rows)
    return [block.take_rows(luck < rate * _hole_counts(block))]
