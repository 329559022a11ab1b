"""Block functions: the weighted sums over rows from which every covariance here is made."""

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._kernels import cells as loops
from rankfill._kernels import plain
from rankfill._table import Block, SparseBlock


def column_moments(block: Block) -> tuple[int, float, Floats, Floats, Floats]:
    """Return the rows and their weight, and each column's count, sum and sum of squares."""
    sums, squares = block.weighted_sums(block.values), block.weighted_sums(block.values**2)
    return block.n_rows, block.row_weights.sum(), block.weighted_counts, sums, squares


def gram_times(block: Block, vectors: Floats) -> Floats:
    """Return YᵀY·vectors, (d, m), where Y has zeros in the holes."""
    return block.transposed_times(block.values, block.weighted(block.times(block.values, vectors)))


def gram_rows(block: Block, index: Ints | None) -> Floats:
    """Return rows of YᵀY, (m, d); all of them if `index` is None."""
    return _cross(block, block.values, index)


def gram_and_overlap_rows(block: Block, index: Ints | None) -> tuple[Floats, Floats]:
    """Return rows of YᵀY, and of the number of rows in which two columns are both observed."""
    return _cross(block, block.values, index), _cross(block, block.mask, index)


def some_columns(block: Block, index: Ints) -> Block:
    """Keep the columns in the sorted `index`."""
    chosen = np.zeros(block.n_columns, dtype=bool)
    chosen[index] = True
    return block.take_columns(chosen)


def dense_values(block: Block) -> list[Floats]:
    """Return the rows with zeros in the holes, in a list so that blocks join."""
    return [block.weighted(block.zero_filled(), 0.5)]


def _cross(block: Block, cells: Floats, index: Ints | None) -> Floats:
    cells = block.root_weighted(cells)
    if not isinstance(block, SparseBlock):
        return cells.T @ cells if index is None else cells[:, index].T @ cells
    size = block.n_columns
    # The copy gives the kernels one memory layout, since a mask is a broadcast view.
    cells = plain(cells)
    if index is None:
        return loops.gram(block.starts, block.columns, cells, size)
    wanted, repeat = np.unique(index, return_inverse=True)
    return loops.gram_rows(block.starts, block.columns, cells, size, wanted)[repeat]
