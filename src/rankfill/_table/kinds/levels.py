"""The values of the columns that hold only certain ones, and the passes that find them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._table import Block, ColumnSummary
from rankfill._table.columns import summarize_block

# Up to so many whole values are steps on a scale, such as ratings or months.
FEW = 12
# This bounds the memory that a column of ids takes before it is refused.
MOST_LEVELS = 100_000


@dataclass(frozen=True, eq=False)
class Levels:
    """Pairs of a column and a value, in their order. A pair is known by its place."""

    columns: Annotated[Ints, "values"] = field(default_factory=lambda: np.empty(0, np.intp))
    values: Annotated[Floats, "values"] = field(default_factory=lambda: np.empty(0))

    @cached_property
    def _keys(self) -> np.ndarray[tuple[int], np.dtype[np.complex128]]:
        # NumPy orders complex numbers by their real part, and then by the other.
        return self.columns + 1j * self.values

    def span(self, column: int) -> slice:
        """Return the places of one column's levels."""
        return slice(*np.searchsorted(self.columns, [column, column + 1]))

    def at_or_below(self, values: Floats, columns: Ints) -> Ints:
        """Return the place of the last level up to each value, or else of its column's first."""
        places = np.searchsorted(self._keys, columns + 1j * values, side="right") - 1
        return np.maximum(places, np.searchsorted(self.columns, columns))

    def around(self, values: Floats, columns: Ints) -> tuple[Floats, Floats]:
        """Return the levels on either side of values that lie within their columns' range."""
        places = self.at_or_below(values, columns)
        below = self.values[places]
        return below, self.values[places + (below < values)]


@dataclass(frozen=True, eq=False)
class Census:
    """Levels, with the number of cells at each. Censuses add up."""

    levels: Levels
    counts: Floats

    @classmethod
    def of(cls, columns: Ints, values: Floats, counts: Floats) -> Self:
        """Count pairs. A column's levels are cut off just beyond the most that are of any use."""
        keys, places = np.unique(columns + 1j * values, return_inverse=True)
        columns, counts = keys.real.astype(np.intp), np.bincount(places, counts).astype(np.float64)
        kept = np.arange(keys.size) - np.searchsorted(columns, columns) <= MOST_LEVELS
        return cls(Levels(columns[kept], keys.imag[kept]), counts[kept])

    def __add__(self, other: Self) -> Self:
        parts = ((each.levels.columns, each.levels.values, each.counts) for each in (self, other))
        return self.of(*map(np.concatenate, zip(*parts, strict=True)))


def census(block: Block, chosen: Bools, weighted: bool = False) -> Census:
    """Count the values of the chosen columns, or add up their rows' weights."""
    cells = block.take_columns(chosen).to_sparse()
    counts = cells.by_row(cells.row_weights) if weighted else cells.mask
    return Census.of(np.flatnonzero(chosen)[cells.columns], cells.values, counts)


@dataclass(frozen=True, eq=False)
class WholeValues:
    """The first few values of the columns that hold only whole numbers. They add up."""

    are_whole: Bools
    """(d,)"""
    first: Floats
    """(whole columns, FEW + 1) in rising order, and then infinite."""

    def __add__(self, other: Self) -> Self:
        whole = self.are_whole & other.are_whole
        both = np.sort(np.hstack([each.first[whole[each.are_whole]] for each in (self, other)]))
        both[:, 1:][both[:, 1:] == both[:, :-1]] = np.inf
        return type(self)(whole, np.sort(both)[:, : FEW + 1])

    def are_few(self, counts: Floats) -> Bools:
        """Tell which columns, with these `counts` of cells, repeat a few whole values."""
        n_values = np.zeros(counts.size)
        n_values[self.are_whole] = np.isfinite(self.first).sum(axis=1)
        return (n_values > 1) & (n_values <= FEW) & (counts >= 2 * n_values + 2)

    def census_of(self, chosen: Bools) -> Census:
        """Return the levels of some columns that have few, each counted once."""
        first = self.first[chosen[self.are_whole]]
        columns = np.flatnonzero(chosen)[np.nonzero(np.isfinite(first))[0]]
        return Census(Levels(columns, first[np.isfinite(first)]), np.ones(columns.size))


def summary_and_whole_values(block: Block) -> tuple[ColumnSummary, WholeValues]:
    """Return what tells the columns' kinds, in one pass."""
    whole = block.column_sums((block.values != np.rint(block.values)).astype(np.float64)) == 0
    first = np.full((np.count_nonzero(whole), FEW + 1), np.inf)
    rest = block.take_columns(whole)
    for lowest in first.T:
        if not rest.mask.any():
            break
        lowest[:] = rest.column_range()[0]
        rest = rest.keep(rest.values > rest.by_column(lowest))
    return summarize_block(block), WholeValues(whole, first)
