"""A user's sampling weights, and the rows that they leave in the sample."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from scipy import sparse

from rankfill._base.types import Bools, Floats
from rankfill._table.numbers import dense_numbers, is_lazy, sparse_numbers, unwrapped

# A row with less than this share of the largest weight would be lost to rounding in every sum.
_NEGLIGIBLE = 1e-16


@dataclass(frozen=True, eq=False)
class Weighting:
    """What a fitted estimator remembers of its weights."""

    n_effective: float
    """Kish's effective sample size."""
    n_zeros: int
    of_cv_rows: Annotated[Floats, "weighted_predictions"]
    """The weights of the rows whose held-out predictions a predictor keeps."""


def checked_weights(
    given: Any,
    n_rows: int,
    name: str = "sample_weight",
    place: Callable[[int], str] = "row {}".format,
) -> Floats:
    """Return (n,) weights, of which the largest is 1. `place` says where a row is."""
    given = unwrapped(given)
    weights = dense_numbers(given.compute() if is_lazy(given) else given, name)
    if weights.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} has shape {weights.shape}, but X has {n_rows} rows. Give one weight for each "
            "row of X."
        )
    weights = weights.astype(np.float64).ravel()
    faults = {"missing": np.isnan(weights), "infinite": np.isinf(weights), "negative": weights < 0}
    for fault, rows in faults.items():
        for first in np.flatnonzero(rows)[:1].tolist():
            raise ValueError(
                f"{name} has {rows.sum():,} {fault} value(s), the first in {place(first)}. "
                "Give each row a positive number, or 0 to leave it out of the fit."
            )
    if not weights.any():
        raise ValueError(f"{name} is zero in every row. Give some rows a positive weight.")
    return relative(weights)


def relative(weights: Floats) -> Floats:
    """Divide weights by the largest, so that their sums cannot overflow."""
    shares: Floats = weights / weights.max()
    return np.where(shares < _NEGLIGIBLE, 0.0, shares)


def row_count(table: Any) -> int:
    """Return the length of any table or column. That of a Dask one may take a pass."""
    table = unwrapped(table)
    shape = table.shape if hasattr(table, "shape") else np.asarray(table, dtype=object).shape
    if not is_lazy(table):
        return int(shape[0]) if shape else 0
    return len(table.copy().compute_chunk_sizes() if hasattr(table, "chunks") else table)


def kept_rows(table: Any, kept: Bools, name: str, absent: str = "missing") -> Any:
    """Return some rows of a table or a column, in a container of the same sort."""
    if table is None or kept.all():
        return table
    table, rows = unwrapped(table), np.flatnonzero(kept)
    if (n_rows := row_count(table)) != kept.size:
        raise ValueError(f"{name} has {n_rows} rows, but X has {kept.size}. Give one for each.")
    if is_lazy(table):
        from rankfill._table.distributed import lazy_rows

        return lazy_rows(table, kept)
    if sparse.issparse(table):
        return sparse_numbers(table, None, absent)[rows]
    if isinstance(table, list | tuple):
        return [table[row] for row in rows]
    if hasattr(table, "iloc"):
        return table.iloc[rows]
    if hasattr(table, "take") and not isinstance(table, np.ndarray):
        return table.take(rows)
    return table[rows] if hasattr(table, "__getitem__") else np.asarray(table)[rows]
