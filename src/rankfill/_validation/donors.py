"""Holes like the real ones: a held-out row takes on the missingness pattern of a donor row.

A missing block is much harder to fill than single cells, so cells hidden at random would flatter.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._table import Block, Observed, stack, uniform_hash

# So many patterns give the mean error to a few per cent.
_DONORS = 64
# A row can receive a pattern only if it has nearly all the cells that the donor has.
_COVER = 0.85
# The errors of fewer rows say more of those rows than of the pattern.
_FEWEST_RECIPIENTS = 4


@dataclass(frozen=True, eq=False)
class DonorPatterns:
    """A sample of the rows that are neither complete nor empty."""

    block: Block
    """Dense."""
    weights: Floats
    """(donors,) how many of the table's holes each of a donor's stands for."""
    scored: Bools
    """(d,) the columns whose errors are measured."""

    @classmethod
    def of(cls, table: Observed, scored: Bools, seed: int) -> Self:
        """Draw rows with chances in proportion to their holes."""
        rate = _DONORS / max(table.sum(_holes_of_partial_rows), 1)
        block = stack(table.sum(_drawn, seed, rate)).to_dense()
        chances = np.minimum(rate * (block.n_columns - block.row_counts), 1)
        return cls(block, block.row_weights / chances, scored)

    @property
    def holes(self) -> Bools:
        """(donors, d)."""
        return self.block.mask < 1

    @property
    def shares(self) -> Floats:
        """(donors, d) the share of the table's scored holes that each hole stands for."""
        holes = (self.holes & self.scored) * self.weights[:, None]
        shares: Floats = holes / (holes.sum() or 1)
        return shares

    def able(self, block: Block) -> Bools:
        """Tell (n, donors) which rows have a donor's cells, and some that it lacks."""
        shared = block.times(block.mask, self.block.mask.T)
        return (shared >= _COVER * self.block.row_counts) & (shared < block.row_counts[:, None])

    def reach(self, block: Block) -> Floats:
        """Count (donors, d) the rows that can receive each hole."""
        return block.transposed_times(block.mask, self.able(block).astype(float)).T * self.holes

    def imitated(self, reach: Floats) -> Bools:
        """Tell (donors, d) which holes enough rows can receive."""
        return (reach >= _FEWEST_RECIPIENTS) & self.scored

    def paired(self, block: Block, chances: Floats, seed: int) -> tuple[Block, Ints, Bools]:
        """Pair able rows with donors. Return the rows, their donors, and the cells to hide."""
        lots = uniform_hash(seed, "recipients", block.rows[:, None], np.arange(chances.size))
        rows, donors = np.nonzero(self.able(block) & (lots < chances))
        part = block.take_rows(rows)
        columns = part.by_column(np.arange(part.n_columns))
        return part, donors, self.holes[part.by_row(donors), columns]


def _hole_counts(block: Block) -> Floats:
    return (block.n_columns - block.row_counts) * (block.row_counts > 0)


def _holes_of_partial_rows(block: Block) -> float:
    return float(_hole_counts(block).sum())


def _drawn(block: Block, seed: int, rate: float) -> list[Block]:
    return [block.take_rows(uniform_hash(seed, "donors", block.rows) < rate * _hole_counts(block))]
