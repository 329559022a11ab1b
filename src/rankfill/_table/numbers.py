"""Turn what a user passes into a numeric array or a CSR matrix, or say what is wrong with it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rankfill._base.warn import warn
from rankfill._table.labels import (
    DATES_ELSEWHERE,
    Labels,
    cells_of,
    coded,
    for_numpy,
    has_plain_types,
    series_of,
)
from rankfill._table.limits import Limits
from rankfill._table.parser import (
    Holes,
    Parsed,
    TextColumn,
    is_number,
    parse,
    proven_decimal,
)
from rankfill._table.table import column_name

_CURE_FOR_TEXT = (
    "Drop the column, or turn it into numbers with NaN for the missing values. A category is a "
    "column of a frame that holds only text."
)


def is_frame(table: Any) -> bool:
    """Tell whether this is a pandas or Polars frame."""
    return hasattr(table, "columns") and hasattr(table, "to_numpy")


def has_columns(table: Any) -> bool:
    """Tell whether this is such a frame, or one of Dask's."""
    return is_frame(table) or (is_lazy(table) and hasattr(table, "columns"))


def is_lazy(table: Any) -> bool:
    """Tell whether this is a Dask collection, without importing Dask."""
    return hasattr(unwrapped(table), "__dask_graph__")


def unwrapped(table: Any) -> Any:
    """Take the array out of an xarray DataArray, which looks like Dask's whatever it holds."""
    return table.data if hasattr(type(table), "dims") else table


def dense_cells(
    table: Any, labels: Labels | None, limits: Limits | None
) -> tuple[NDArray[Any], NDArray[np.int8] | None]:
    """Return X as `dense_numbers` does, and each cell's side if some are texts such as "<0.5".

    A frame's columns that have `labels` may hold any text.
    """
    labels = labels or {}
    if not is_frame(table) or (not labels and has_plain_types(table, "fiu")):
        return dense_numbers(table), None
    names, numbers, texts = list(table.columns), np.empty(table.shape, order="F"), {}
    for j, column in enumerate(series_of(table)):
        name = column_name(names, j)
        if j in labels:
            numbers[:, j] = coded(cells_of(column), labels[j], name)
        elif (cells := for_numpy(column).to_numpy()).dtype.kind in "OU" and cells.size:
            is_text = np.array([isinstance(cell, str) for cell in cells])
            typed = _column_numbers(np.where(is_text, np.nan, cells.astype(object)), "X", name)
            texts[j] = TextColumn.of(np.where(is_text, cells, "").tolist(), typed)
        else:
            numbers[:, j] = _column_numbers(cells, "X", name)
    sides, decimal = np.zeros(table.shape, np.int8), proven_decimal(texts.values())
    for j, column in texts.items():
        limit = limits.below[j] if limits and j < limits.below.size else np.nan
        parsed = _parsed(column, proven_decimal([column]) or decimal, limit, column_name(names, j))
        numbers[:, j], sides[:, j] = parsed.values, 0 if parsed.sides is None else parsed.sides
    return numbers, sides


def _parsed(column: TextColumn, decimal: str | None, limit: float, name: str) -> Parsed:
    """Read a frame's column as a file's is read. Where nothing proves a mark, it is a point."""
    where = f"Column {name} of X"
    cure = "Write the column's numbers with decimal points, and no marks between thousands."
    if decimal is None:
        column.refuse_ambiguous(",", lambda row: f"row {row}, column {name} of X", cure)
    elif decimal == "," and (thousand := column.first_ambiguous(".")):
        warn(
            f"{where} has decimal commas, so the point in {thousand[1]!r} parts the thousands. In "
            f"new rows or a Dask partition that have no comma, it would be a decimal point. {cure}"
        )
    parsed = parse(column, decimal or ".", Holes(), limit)
    for row, text in parsed.strays.items():
        if is_number(text):
            raise ValueError(f"{where} mixes decimal marks, as {text!r} in row {row} shows. {cure}")
        raise ValueError(f"{where} holds text, such as {text!r} in row {row}. {_CURE_FOR_TEXT}")
    for row in parsed.unstated:
        raise ValueError(
            f"{where} holds {column.cells()[row]!r}, which is below a limit that it does not "
            "state. Give the limit as censored_below, or write it in the cells, as '<0.5'."
        )
    return parsed


def dense_numbers(table: Any, label: str = "X") -> NDArray[Any]:
    """Return a real array with NaN in the holes. Numeric arrays are not copied."""
    if is_frame(table) and not has_plain_types(table, "fiu"):
        names, numbers = list(table.columns), np.empty(table.shape, order="F")
        for j, column in enumerate(series_of(table)):
            numbers[:, j] = _column_numbers(
                for_numpy(column).to_numpy(), label, column_name(names, j)
            )
        return numbers
    if isinstance(table, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(table), np.nan, dense_numbers(table.filled(0), label))
    try:
        array = np.asarray(for_numpy(table))
    except ValueError as error:
        raise ValueError(f"The rows of {label} differ in length. Pad them with NaN.") from error
    if array.dtype.kind in "fiub" or array.ndim not in (1, 2) or array.size == 0:
        return array
    if array.dtype.kind in "US" and isinstance(table, list | tuple):
        # NumPy has made text of the numbers too, which would hide the column at fault.
        array = np.array(table, dtype=object)
    columns = array.reshape(len(array), -1).T
    converted = [_column_numbers(column, label, str(j)) for j, column in enumerate(columns)]
    return np.column_stack(converted).reshape(array.shape)


def sparse_numbers(matrix: Any, names: Sequence[Any] | None, absent: str) -> Any:
    """Return a CSR matrix with sorted columns, with its stored zeros kept."""
    if matrix.dtype.kind == "c":
        raise ValueError("Complex data not supported. Pass the real part or the magnitude of X.")
    if matrix.format == "csr" and matrix.has_canonical_format:
        compressed = sparse.csr_array(matrix)
    else:
        cells = matrix.tocoo(copy=True)
        compressed = sparse.csr_array(cells)
        compressed.sum_duplicates()
        if compressed.nnz < cells.nnz:
            places = np.sort(cells.row.astype(np.int64) * matrix.shape[1] + cells.col)
            row, column = divmod(int(places[1:][np.diff(places) == 0][0]), matrix.shape[1])
            raise ValueError(
                f"X stores the cell in row {row}, column {column_name(names, column)} twice. "
                "Keep one value, or their mean, for each cell."
            )
    values = compressed.data
    if absent == "missing" and values.size > 1 and values.min() == values.max():
        warn(
            f"All stored values of the sparse X equal {values[0]}, and its absent entries count as "
            'missing. If they mean zero, as after one-hot encoding, pass absent="zero".',
        )
    return compressed


def _column_numbers(column: NDArray[Any], label: str, name: str) -> NDArray[Any]:
    where = f"Column {name} of {label}"
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported. {where} is complex: pass its real part.")
    if column.dtype.kind in "mM":
        others = f" {DATES_ELSEWHERE}" * (label == "X" and column.dtype.kind == "M")
        raise ValueError(f"{where} holds dates or times. Drop it, or turn it into numbers.{others}")
    if column.dtype.kind in "fiub":
        return column
    from pandas import isna

    cells = np.where(isna(column), np.nan, column.astype(object))
    for row, cell in enumerate(cells):
        if isinstance(cell, str | bytes):
            cure = "For classes, use LowRankClassifier." if label == "y" else _CURE_FOR_TEXT
            raise ValueError(f"{where} holds text, such as {cell!r} in row {row}. {cure}")
    try:
        return cells.astype(np.float64)
    except (TypeError, ValueError) as error:
        row, cell = next(pair for pair in enumerate(cells) if not _is_real(pair[1]))
        others = f" {DATES_ELSEWHERE}" * (label == "X" and hasattr(cell, "year"))
        # scikit-learn asks for a TypeError in its own words where a cell is a container.
        kind = TypeError if isinstance(cell, dict | list | set) else ValueError
        raise kind(
            f"{where} holds a value of type {type(cell).__name__}, {cell} in row {row} ({error}). "
            f"Drop the column, or turn it into numbers or text.{others}"
        ) from None


def _is_real(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return True
