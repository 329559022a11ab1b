"""A regression's targets, as a table of their own."""

from typing import Any

import numpy as np
from scipy import sparse

from rankfill._table.numbers import dense_numbers, is_lazy, unwrapped


def target_table(y: Any, n_rows: int) -> tuple[Any, bool]:
    """Return y as an (n, t) array, lazy if y is, and whether y had only one dimension."""
    if y is None:
        raise ValueError("A regression requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise ValueError("y is a sparse matrix. Pass a dense array, with NaN for missing targets.")
    if not is_lazy(y := unwrapped(y)):
        table = dense_numbers(y, "y")
    else:
        # Unless it is optimised first, a frame may lose partitions on the way to an array.
        table = y.astype("float64").optimize().values if hasattr(y, "divisions") else y.copy()
        if np.isnan(table.shape).any():
            table.compute_chunk_sizes()
    if table.ndim not in (1, 2) or len(table) != n_rows or table.size == 0:
        raise ValueError(
            f"y has shape {table.shape}, but X has {n_rows} rows. Give one target, or one row of "
            "targets, for each row of X."
        )
    single = table.ndim == 1
    return (table[:, None] if single else table).astype("float64"), single


def target_names(y: Any, count: int) -> list[str]:
    """Return the names of a frame's columns or of a series, or else make some."""
    if hasattr(y, "columns"):
        return [str(name) for name in y.columns]
    # A Dask array's name is that of its tasks.
    name = None if hasattr(y, "chunks") else getattr(y, "name", None)
    if name not in (None, ""):
        return [str(name)]
    return ["y"] if count == 1 else [f"y{target}" for target in range(count)]
