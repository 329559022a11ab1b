"""Block functions: the sums over rows from which every covariance here is made."""

import numpy as np

from rankfill._base.types import Floats, Indices, Ints
from rankfill._kernels.compiling import inlined, kernel
from rankfill._table import Block, SparseBlock


def column_moments(block: Block) -> tuple[int, Floats, Floats, Floats]:
    """Return the number of rows, and each column's count, sum and sum of squares."""
    sums, squares = block.column_sums(block.values), block.column_sums(block.values**2)
    return block.n_rows, block.column_counts, sums, squares


def gram_times(block: Block, vectors: Floats) -> Floats:
    """Return YᵀY·vectors, (d, m), where Y has zeros in the holes."""
    return block.transposed_times(block.values, block.times(block.values, vectors))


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
    return [block.zero_filled()]


def _cross(block: Block, cells: Floats, index: Ints | None) -> Floats:
    if not isinstance(block, SparseBlock):
        return cells.T @ cells if index is None else cells[:, index].T @ cells
    size = block.n_columns
    # The copy gives the kernels one memory layout, since a mask is a broadcast view.
    cells = np.require(cells, requirements=["C", "W"])
    if index is None:
        return _all_pairs(block.starts, block.columns, cells, size)
    wanted, repeat = np.unique(index, return_inverse=True)
    place = np.full(size, -1)
    place[wanted] = np.arange(len(wanted))
    out = np.zeros((len(wanted), size))
    _add_some_pairs(block.starts, block.columns, cells, place, out)
    return out[repeat]


@inlined
def _add_cells(
    row: Floats, weight: float, columns: Indices, values: Floats, start: int, stop: int
) -> None:
    # Unsigned indices spare the check for negative ones.
    for cell in range(np.uint64(start), np.uint64(stop)):
        row[np.uint32(columns[cell])] += weight * values[cell]


@kernel
def _add_some_pairs(
    starts: Ints, columns: Indices, values: Floats, place: Ints, out: Floats
) -> None:
    for i in range(starts.size - 1):
        for cell in range(starts[i], starts[i + 1]):
            if place[columns[cell]] >= 0:
                row = out[place[columns[cell]]]
                _add_cells(row, values[cell], columns, values, starts[i], starts[i + 1])


@kernel
def _all_pairs(starts: Ints, columns: Indices, values: Floats, size: int) -> Floats:
    out = np.zeros((size, size))
    reached = starts[:-1].copy()
    # Fill the upper triangle a band at a time, so that the band stays in the cache.
    band = max(2**15 // size, 8 * size * reached.size // (values.size + 1), 1)
    for first in range(0, size, band):
        for i in range(reached.size):
            cell = reached[i]
            while cell < starts[i + 1] and columns[cell] < first + band:
                _add_cells(out[columns[cell]], values[cell], columns, values, cell, starts[i + 1])
                cell += 1
            reached[i] = cell
    for j in range(size):
        for other in range(j):
            out[j, other] = out[other, j]
    return out
