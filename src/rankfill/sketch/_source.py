"""The complete table that a sketch is drawn from, read in blocks and never copied whole."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from rankfill._base.options import number
from rankfill._base.scaling import binary_unit
from rankfill._base.types import Floats
from rankfill._numerics.covariance.operators import Symmetric, Wrapped
from rankfill._numerics.covariance.sums import gram_times
from rankfill._table import Block, DenseBlock, InMemory, SparseBlock
from rankfill._table.inputs import check_shape
from rankfill._table.numbers import dense_numbers, is_frame, is_lazy, sparse_numbers
from rankfill._table.table import column_name

# A sketch does little to each cell, so its speed depends on a block's staying in the cache.
_BLOCK_CELLS = 2**16


@dataclass(frozen=True)
class Source:
    """A complete table. Its `blocks` hold it in a `unit` in which squares cannot overflow."""

    matrix: Any
    unit: float
    blocks: InMemory

    @classmethod
    def of(cls, X: Any) -> "Source":
        """Check a user's table."""
        if is_lazy(X):
            raise ValueError("A sketch needs the whole table in one process. Call X.compute().")
        names = list(X.columns) if is_frame(X) else None
        matrix = X if sparse.issparse(X) else dense_numbers(X)
        check_shape(matrix.shape)
        if sparse.issparse(matrix):
            matrix = sparse_numbers(matrix, names, "zero")
        peak = max(float(matrix.max()), -float(matrix.min()))
        if not np.isfinite(peak):
            cells = sparse.coo_array(matrix.astype(np.float64))
            column = cells.col[~np.isfinite(cells.data)][0]
            raise ValueError(
                f"Column {column_name(names, column)} of X holds NaN or infinity, and a sketch "
                "needs a complete table. SparsePCA fits a table with missing values directly."
            )
        unit = float(binary_unit(peak))
        step = _BLOCK_CELLS * matrix.shape[0] // max(matrix.size, 1)
        return cls(
            matrix, unit, InMemory.cut(matrix.shape, names, partial(_block, matrix, unit), step)
        )

    def cells_within(self, budget: Any) -> float:
        """Return the number of cells that a share of the table comes to."""
        if number("budget", budget, zero=False) > 1:
            raise ValueError(
                f"budget={budget!r} is not valid. Give the share of cells to keep, at most 1."
            )
        return float(budget) * self.blocks.n_rows * self.blocks.n_columns

    def gram(self) -> Symmetric:
        """Return XᵀX as an operator, in the blocks' unit."""
        size = self.blocks.n_columns

        def times(columns: Floats) -> Floats:
            return self.blocks.sum(gram_times, columns.reshape(size, -1))

        return Wrapped(LinearOperator((size, size), times, matmat=times, dtype=np.float64))

    def spectral_norm(self, tol: float) -> float:
        """Return ‖X‖₂ in the blocks' unit. Any error makes it too small."""
        return float(np.sqrt(max(self.gram().leading(tol=tol)[0][0], 0.0)))


def _block(matrix: Any, unit: float, span: slice) -> Block:
    part, rows = matrix[span], np.arange(span.start, span.stop)
    if sparse.issparse(part):
        block = SparseBlock.from_csr(part, rows)
        return block.with_values(block.values / unit)
    values = np.divide(part, unit, dtype=np.float64, order="C")
    mask = np.broadcast_to(1.0, values.shape)
    return DenseBlock(rows=rows, values=values, mask=mask, n_columns=values.shape[1])
