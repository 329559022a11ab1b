"""The sketch that keeps the largest cells."""

from typing import Any

import numpy as np
from scipy import sparse

from rankfill._base.options import number
from rankfill._base.types import Floats
from rankfill._kernels import threads
from rankfill._table import Block
from rankfill.sketch._sketch import Sketch, kept_cells
from rankfill.sketch._source import Source


def threshold_sketch(
    X: Any,
    *,
    budget: float | None = None,
    epsilon: float | None = None,
    threshold: float | None = None,
) -> Sketch:
    """Keep the cells of largest size, unchanged. Give one of the three options.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n, d)
        A complete table, centred if the components should be. Absent sparse entries are zeros.
    budget : float, optional
        The share of the n·d cells to keep. Zeros are never kept.
    epsilon : float, optional
        Drop the smallest cells while their squares sum to at most ε²‖X‖₂². Then k components
        lose at most 2kε(2+ε)‖X‖₂² of tr(VᵀXᵀXV).
    threshold : float, optional
        Keep the cells with at least this absolute value.

    Returns
    -------
    Sketch
    """
    if [budget, epsilon, threshold].count(None) != 2:
        raise ValueError("Give exactly one of budget, epsilon and threshold.")
    source = Source.of(X)
    count = None
    with threads(-1):
        if threshold is not None:
            cut = number("threshold", threshold) / source.unit
        else:
            sizes = np.concatenate(source.blocks.sum(_nonzero_sizes))
            if budget is not None:
                count = min(len(sizes), round(source.cells_within(budget)))
            else:
                allowed = (number("epsilon", epsilon) * source.spectral_norm(tol=1e-8)) ** 2
                sizes.sort()
                count = int(np.count_nonzero(np.cumsum(sizes**2) > allowed))
            cut = float(np.partition(sizes, -count)[-count]) if count else np.inf
        matrix = sparse.vstack(source.blocks.sum(_at_least, cut), format="csr")
    if count is not None and matrix.nnz > count:
        # Thin the cells that tie at the cut evenly, so that no part of the table is favoured.
        tied = np.flatnonzero(np.abs(matrix.data) == cut)
        excess = matrix.nnz - count
        matrix.data[tied[np.arange(excess) * len(tied) // excess]] = 0.0
        matrix.eliminate_zeros()
    matrix.data *= source.unit
    surplus = np.zeros(matrix.shape[1])
    return Sketch(matrix, surplus, threshold=cut * source.unit, columns=source.blocks.names)


def _nonzero_sizes(block: Block) -> list[Floats]:
    return [np.abs(block.values[block.values != 0])]


def _at_least(block: Block, cut: float) -> list[Any]:
    chosen = (np.abs(block.values) >= cut) & (block.values != 0)
    return [kept_cells(block, chosen, block.values[chosen])]
