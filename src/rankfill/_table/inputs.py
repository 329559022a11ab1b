"""Cut a user's table into blocks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rankfill._base.types import Ints
from rankfill._table.blocks import Block, DenseBlock, SparseBlock, stack
from rankfill._table.labels import Labels
from rankfill._table.limits import Limits
from rankfill._table.numbers import dense_cells, is_frame, is_lazy, sparse_numbers
from rankfill._table.table import InMemory, Observed, column_name

# Below this share of observed cells, loops over the cells beat matrix products.
_DENSE_SHARE = 0.1
# A dense table up to this many cells is converted once; a larger one on each pass.
_KEPT_CELLS = 2**22
# A block of this size, 1 MiB of floats, stays in the processor's cache.
_BLOCK_CELLS = 2**17


def observe(
    table: Any,
    *,
    absent: str = "missing",
    labels: Labels | None = None,
    limits: Limits | None = None,
) -> InMemory:
    """Check an array, masked array, frame or sparse matrix, and hold it as row blocks."""
    check_absent(absent)
    if is_lazy(table):
        raise ValueError("This needs the whole table in one process. Call .compute() on X first.")
    names = list(table.columns) if is_frame(table) else None
    matrix, sides = (table, None) if sparse.issparse(table) else dense_cells(table, labels, limits)
    check_shape(matrix.shape)
    if sparse.issparse(matrix):
        matrix = sparse_numbers(matrix, names, absent)
    return replace(in_blocks(matrix, names, absent, sides=sides), labels=labels or {}).settled()


def in_blocks(
    matrix: Any,
    names: Sequence[Any] | None,
    absent: str,
    first_row: int = 0,
    least_cells: int = 0,
    sides: NDArray[np.int8] | None = None,
) -> InMemory:
    """Cut a checked array or CSR matrix into blocks, which are not made yet.

    The cuts depend on the table alone, so results do not depend on the number of threads. A caller
    whose sums are large asks for sparse blocks with enough cells to outweigh them.
    """
    n, d = matrix.shape
    by_cells = sparse.issparse(matrix) and absent == "missing"
    if by_cells:
        # A block returns sums per column, so it needs many more cells than columns to pay.
        count = matrix.nnz // max(_BLOCK_CELLS // 2, 64 * d, least_cells)
        count = max(count, 0 if least_cells else n // 8192) + 1
    else:
        count = -(-n // min(2048, max(_BLOCK_CELLS // d, 128 if d > 8192 else 256)))
        # An even number keeps two threads busy to the end.
        count += count % 2 * (count > 1)
    make = partial(
        _sparse_block if by_cells else partial(_dense_block, sides), matrix, first_row, names
    )
    table = InMemory.cut((n, d), names, make, step=-(-n // max(count, 1)))
    return replace(table, keeps_blocks=by_cells or n * d <= _KEPT_CELLS)


def reblocked(cells: SparseBlock) -> InMemory:
    """Make a table of some gathered rows, which are numbered anew."""
    table = in_blocks(cells.to_csr(cells.values), None, "missing").weighted(cells.weights)
    if not cells.has_bounds:
        return table.settled()
    return replace(table, has_bounds=True).apply(_with_bounds_of, cells)


def gathered_rows(table: Observed, rows: Ints) -> InMemory:
    """Return some rising rows as a table of their own, in this process."""
    return reblocked(stack(table.sum(_some_rows, rows))).apply(in_faster_layout)


def in_faster_layout(block: Block) -> Block:
    """Make a block dense, if enough of its cells are observed."""
    is_dense = block.values.size > block.n_rows * block.n_columns * _DENSE_SHARE
    return block.to_dense() if is_dense else block


def _some_rows(block: Block, rows: Ints) -> list[Block]:
    return [block.take_rows(np.isin(block.rows, rows)).to_sparse()]


def _with_bounds_of(block: Block, cells: SparseBlock) -> Block:
    return replace(block, bounds=cells.take_rows(block.rows).bounds)


def check_absent(absent: str) -> None:
    """Refuse an unknown meaning for the absent entries of a sparse matrix."""
    if absent not in ("missing", "zero"):
        raise ValueError(f'absent={absent!r} is not valid. Use "missing" or "zero".')


def check_shape(shape: tuple[int, ...]) -> None:
    """Refuse anything but a table with rows and columns, in the words that scikit-learn uses."""
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D table of rows and columns, but X has shape {shape}. Reshape your data: "
            "X.reshape(1, -1) for one row, X.reshape(-1, 1) for one column."
        )
    for size, what in zip(shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(
                f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required. "
                "Pass a table with at least one row and one column."
            )


def _dense_block(
    sides: NDArray[np.int8] | None,
    matrix: Any,
    first_row: int,
    names: Sequence[Any] | None,
    span: slice,
) -> Block:
    part: NDArray[Any] = matrix[span].toarray() if sparse.issparse(matrix) else matrix[span]
    block = DenseBlock.from_array(part, np.arange(span.start, span.stop) + first_row)
    if not np.isfinite(block.values).all():
        row, column = np.argwhere(np.isinf(block.values))[0]
        _refuse_infinity(block.rows[row], column_name(names, column))
    if sides is not None and sides[span].any():
        block = replace(block, bounds=np.array([sides[span], 0 * sides[span]], np.float64))
    return block.to_sparse() if block.mask.sum() < _DENSE_SHARE * part.size else block


def _sparse_block(matrix: Any, first_row: int, names: Sequence[Any] | None, span: slice) -> Block:
    starts = matrix.indptr[span.start : span.stop + 1]
    cells = slice(starts[0], starts[-1])
    block = SparseBlock.from_cells(
        starts - starts[0],
        matrix.indices[cells],
        matrix.data[cells],
        n_columns=matrix.shape[1],
        rows=np.arange(span.start, span.stop) + first_row,
    )
    if np.isfinite(block.values).all():
        return block
    for cell in np.flatnonzero(np.isinf(block.values)):
        _refuse_infinity(block.by_row(block.rows)[cell], column_name(names, block.columns[cell]))
    return block.keep(~np.isnan(block.values))


def _refuse_infinity(row: int, column: str) -> NoReturn:
    raise ValueError(
        f"Column {column} of X holds infinity in row {row}. Replace it with a number, or with NaN "
        "to mark it as missing."
    )
