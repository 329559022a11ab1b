"""Where a table's holes are. Sparse tables stay sparse."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from rankfill._base.types import Floats, Ints
from rankfill._table import Block, observe
from rankfill._table.labels import distinct_texts, in_order
from rankfill._table.numbers import is_frame


def observed_pattern(X: Any) -> Any:
    """A CSR array of shape (n, d) that stores True at each observed cell of `X`."""
    labels = in_order(distinct_texts(X), list(X.dtypes)) if is_frame(X) else None
    return sparse.vstack(observe(X, labels=labels).sum(_block_pattern), format="csr")


def _block_pattern(block: Block) -> list[Any]:
    cells = block.to_sparse()
    return [cells.to_csr(cells.mask).astype(bool)]


def missing_shares(pattern: Any, most_rows: int, most_columns: int) -> Floats:
    """The share of holes in each tile, with neighbours merged to fit the given size."""
    n, d = pattern.shape
    row_tile, column_tile = _tiles(n, most_rows), _tiles(d, most_columns)
    width = column_tile[-1] + 1
    starts = pattern.indptr[np.searchsorted(row_tile, np.arange(row_tile[-1] + 2))]
    seen = [
        np.bincount(column_tile[pattern.indices[start:stop]], minlength=width)
        for start, stop in pairwise(starts)
    ]
    shares: Floats = 1 - np.array(seen) / np.outer(np.bincount(row_tile), np.bincount(column_tile))
    return shares


def _tiles(size: int, most: int) -> Ints:
    return np.arange(size) * min(size, most) // size
