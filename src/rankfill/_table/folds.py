"""The one set of folds."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rankfill._base.types import Bools, Ints
from rankfill._table import Block, Observed, uniform_hash

# Each model then learns from four fifths of the rows, so its error is near that of the whole fit.
FOLDS = 5


@dataclass(frozen=True, eq=False)
class Folds:
    """A rule that deals groups of rows out to folds. Its methods take any block."""

    size: int
    """The number of groups."""
    seed: int
    groups: Ints | None = None
    """(n,) numbered from 0. Without them, each row is a group."""
    stretches: Ints | None = None
    """(n,) each row's fold, where time decides it."""

    @classmethod
    def of(
        cls, table: Observed, seed: int, groups: Ints | None = None, stretches: Ints | None = None
    ) -> Self:
        """Return the folds of a table."""
        size = table.n_rows if groups is None else int(groups.max()) + 1
        return cls(size, seed, groups, stretches)

    @property
    def count(self) -> int:
        """The number of folds."""
        return min(FOLDS, self.size)

    def among(self, rows: Ints) -> Self:
        """Return the folds of a table that is made of these rows."""
        groups, stretches = (
            by_row if by_row is None else by_row[rows] for by_row in (self.groups, self.stretches)
        )
        return replace(self, groups=groups, stretches=stretches)

    def group_of(self, rows: Ints) -> Ints:
        """Return each row's group."""
        return rows if self.groups is None else self.groups[rows]

    def assign(self, rows: Ints) -> Ints:
        """Deal each run of `count` groups out to the folds, from a random first fold."""
        if self.stretches is not None:
            return self.stretches[rows]
        groups = self.group_of(rows)
        first = uniform_hash(self.seed, "folds", groups // self.count) * self.count
        return (groups + first.astype(np.intp)) % self.count

    def half(self, rows: Ints) -> Bools:
        """Tell which of some rows are in the first of two halves. Neighbours are dealt in pairs."""
        ranks = np.unique(self.group_of(rows), return_inverse=True)[1]
        return np.equal(ranks % 2, uniform_hash(self.seed, "halves", ranks // 2) < 0.5)

    def held_out(self, table: Observed, fold: int) -> Observed:
        """Return the rows of one fold."""
        return table.apply(self._select, fold, True)

    def training(self, table: Observed, fold: int) -> Observed:
        """Return the rows of the other folds."""
        return table.apply(self._select, fold, False)

    def rows_of(self, block: Block, fold: int) -> Block:
        """Return a block's rows of one fold."""
        return self._select(block, fold, True)

    def _select(self, block: Block, fold: int, inside: bool) -> Block:
        return block.take_rows((self.assign(block.rows) == fold) == inside)
