"""A classifier's target."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import column_or_1d

from rankfill._base.types import Floats
from rankfill._table.kinds.category import are_ids
from rankfill._table.labels import cells_of, declared_labels, for_numpy
from rankfill._table.numbers import is_lazy, unwrapped

# With no more rows than this, classes of one row each may be meant.
_FEW_ROWS = 20


def class_codes(y: Any, n_rows: int) -> tuple[NDArray[Any], Floats]:
    """Return the sorted labels, and (n,) each row's position among them; NaN where it has none."""
    import pandas as pd

    if y is None:
        raise ValueError("LowRankClassifier requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise ValueError("y is a sparse matrix. Pass a dense array, with one label for each row.")
    y = y.compute() if is_lazy(y := unwrapped(y)) else for_numpy(y, str)
    y = cells_of(y) if declared_labels(getattr(y, "dtype", None)) else y
    # NumPy would make the label "nan" of a NaN in a list of text, and floats of nullable integers.
    is_nullable = pd.api.types.is_extension_array_dtype(y)
    cells = np.asarray(y, dtype=object if isinstance(y, list | tuple) or is_nullable else None)
    if cells.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"y has shape {cells.shape}, but X has {n_rows} rows. Give one label for each row of X."
        )
    labels = pd.Series(cells.ravel())
    column_or_1d(np.zeros(cells.shape), warn=True)
    known = (labels.notna() & ~labels.isin([""])).to_numpy()
    given = labels[known].infer_objects().to_numpy()
    _refuse_unless_classes(given)
    classes, places = np.unique(given, return_inverse=True)
    codes = np.full(n_rows, np.nan)
    codes[known] = places
    return classes.astype(cells.dtype) if cells.dtype.kind == "U" else classes, codes


def _refuse_unless_classes(labels: NDArray[Any]) -> None:
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        raise ValueError("y holds infinity. Replace it with a label, or with NaN for none.")
    if labels.dtype.kind == "c" or (labels.dtype.kind == "f" and (labels % 1).any()):
        raise ValueError(
            "Unknown label type: y is continuous, with fractions. Use PCR for such a target, or "
            "give the classes as text or whole numbers."
        )
    if labels.dtype == object and not all(isinstance(label, str) for label in set(labels)):
        raise ValueError(
            "Unknown label type: y mixes text with other values, or holds neither text nor "
            "numbers. Give all classes as text, or all as whole numbers, with None or NaN for none."
        )


def refuse_unless_learnable(codes: Floats, *, weighted: bool) -> None:
    """Refuse codes with under two classes, or with classes that are more like ids."""
    counts = np.unique(codes[~np.isnan(codes)], return_counts=True)[1]
    if counts.size < 2:
        raise ValueError(
            f"y has {'only one class' if counts.size else 'no label: it is all NaN'}, so there is "
            f"nothing to tell apart. Give rows of at least two classes{' some weight' * weighted}."
        )
    if counts.sum() > _FEW_ROWS and are_ids(counts.astype(np.float64)):
        raise ValueError(
            f"y has {counts.size:,} classes, and most rows are of a rare one, as with ids or "
            "measurements. Group the classes, or use LowRankRegressor for a number."
        )
