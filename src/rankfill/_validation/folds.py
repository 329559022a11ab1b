"""The one set of folds."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rankfill._observed import Block, Observed, uniform_hash
from rankfill._types import Ints

_FOLDS = 5


@dataclass(frozen=True)
class Folds:
    """A rule that deals rows out to folds, by their places alone. Its methods take any block."""

    count: int
    seed: int

    @classmethod
    def of(cls, table: Observed, seed: int) -> Self:
        """Return as many folds as the table allows."""
        return cls(min(_FOLDS, table.n_rows), seed)

    def assign(self, rows: Ints) -> Ints:
        """Deal each run of `count` rows out to the folds, from a random first fold."""
        first = (uniform_hash(self.seed, "folds", rows // self.count) * self.count).astype(np.intp)
        return (rows + first) % self.count

    def held_out(self, table: Observed, fold: int) -> Observed:
        """Return the rows of one fold."""
        return table.apply(self._select, fold, True)

    def training(self, table: Observed, fold: int) -> Observed:
        """Return the rows of the other folds."""
        return table.apply(self._select, fold, False)

    def _select(self, block: Block, fold: int, inside: bool) -> Block:
        return block.take_rows((self.assign(block.rows) == fold) == inside)
