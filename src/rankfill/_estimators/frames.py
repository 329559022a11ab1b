"""Frames with text columns: which of those are read as labels, and how they come back."""

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from importlib.util import find_spec
from numbers import Integral
from typing import Any

import numpy as np

from rankfill._base.types import Bools, Floats
from rankfill._estimators.times import time_columns, without_times
from rankfill._table import Block
from rankfill._table import labels as text
from rankfill._table.kinds import Coding
from rankfill._table.kinds.angles import direction
from rankfill._table.kinds.asked import Asked, asked_kinds
from rankfill._table.kinds.kind import AUTO, CATEGORY, DATE, ORDINAL
from rankfill._table.limits import Limits
from rankfill._table.numbers import has_columns, is_lazy
from rankfill._table.table import column_name


def dates_to_fit(X: Any, kinds: Any) -> dict[int, Any]:
    """Return the formats of a frame's columns of dates, unless they are given another kind."""
    if not has_columns(X):
        return {}
    from rankfill._table.calendars.columns import date_formats

    single = asked_kinds(kinds, list(X.columns), len(X.columns)).single
    named = {j for j, kind in single.items() if kind is DATE}
    return date_formats(X, named, {j for j, kind in single.items() if kind is not AUTO})


def labels_to_fit(X: Any, asked: Asked, limits: Limits | None) -> text.Labels:
    """Return the labels of a frame's text columns, unless their kind is one for numbers."""
    if is_lazy(X):
        from rankfill._table.distributed import collected_labels

        texts, dtypes = collected_labels(X)
    else:
        texts, dtypes = text.distinct_texts(X), list(text.with_categoricals(X).dtypes)
    names, labels = list(X.columns), {}
    for j, words in text.in_order(texts, dtypes).items():
        kind, name = asked.of_text(j), column_name(names, j)
        if kind is DATE:
            raise ValueError(f"Column {name} of X is a date. Drop it. {text.DATES_ELSEWHERE}")
        if kind is ORDINAL and not text.has_order(dtypes[j]):
            raise ValueError(
                f'Column {name} of X holds text in no order, so it cannot be "ordinal". Make it an '
                'ordered categorical or a Polars Enum, or give it the kind "category".'
            )
        if kind is not AUTO:
            is_category = kind in (CATEGORY, ORDINAL)
        elif text.is_categorical(dtypes[j]):
            is_category = not text.are_bins(dtypes[j])
        else:
            is_category = text.are_labels(words, limits.below[j] if limits else np.nan, name)
        if is_category:
            labels[j] = words
    return labels


def like(X: Any, rows: Any, coding: Coding) -> Any:
    """Return (n, d) results as they are or, if some columns are text, as a frame of X's type."""
    if not coding.labels:
        return rows
    if is_lazy(X):
        from rankfill._table.distributed import mapped_with_parts

        return mapped_with_parts(partial(_pandas, coding=coding), rows, X)
    return (_polars if hasattr(X, "get_columns") else _pandas)(rows, X, coding)


def like_with_times(X: Any, rows: Any, coding: Coding, time: Any, is_a_feature: bool) -> Any:
    """Return (n, d) results as a frame of X's type, with its times as they were."""
    if is_lazy(X):
        from rankfill._table.distributed import mapped_with_parts

        return mapped_with_parts(
            lambda some, part: like_with_times(part, some, coding, time, is_a_feature), rows, X
        )
    cells, names = without_times(time, X, is_a_feature=is_a_feature), time_columns(time, X)
    if hasattr(X, "get_columns"):
        return (
            _polars(rows, cells, coding).with_columns(X[name] for name in names).select(X.columns)
        )
    frame = _pandas(rows, cells, coding)
    for name in names:
        frame[name] = X[name].array
    return frame[list(X.columns)]


def _merged(declared: list[Any], fitted: Sequence[Any]) -> list[Any]:
    """Return a type's labels. If it lacks some of the fit's, the fit's order comes first."""
    return declared if set(fitted) <= set(declared) else list(dict.fromkeys([*fitted, *declared]))


def _pandas(rows: Floats, X: Any, coding: Coding) -> Any:
    import pandas as pd

    columns: dict[int, Any] = dict(enumerate(rows.T))
    given, X = list(X.dtypes), text.with_categoricals(X)
    for j, dtype in enumerate(X.dtypes):
        if j in coding.labels:
            columns[j] = text.spelled(columns[j], coding.labels[j], X.iloc[:, j])
        if isinstance(dtype, pd.CategoricalDtype) and coding.kinds[j] in ("category", "ordinal"):
            spell = str if j in coding.labels else float
            declared = {spell(label): label for label in text.declared_labels(dtype)}
            order = _merged(list(declared), coding.labels_of(j))
            is_same = declared and order == list(declared)
            known = dtype.categories if is_same else [declared.get(k, k) for k in order]
            codes = pd.Index(order).get_indexer(columns[j])
            columns[j] = pd.Categorical.from_codes(codes, known, dtype.ordered)
            if text.is_dictionary(given[j]):
                columns[j] = _as_dictionary(columns[j], given[j])
        elif coding.kinds[j] == "category" and j not in coding.labels and dtype.kind in "iub":
            columns[j] = pd.Series(columns[j]).astype(dtype).array
        elif j in coding.labels:
            # A column that is all holes may have come as numbers.
            is_text = pd.api.types.is_string_dtype(dtype)
            columns[j] = pd.Series(columns[j], X.index, dtype if is_text else object).array
    frame = pd.DataFrame(columns, X.index).set_axis(X.columns, axis=1)
    return frame.astype({X.columns[j]: object for j in coding.labels if X.dtypes.iloc[j] == object})  # noqa: E721


def _as_dictionary(labels: Any, dtype: Any) -> Any:
    import pandas as pd
    import pyarrow

    return pd.arrays.ArrowExtensionArray(pyarrow.array(labels).cast(dtype.pyarrow_dtype))


def in_container(result: Any, container: str) -> Any:
    """Return a Polars result as pandas if `set_output` asks for that.

    scikit-learn would convert it as one array, and so lose the columns' types.
    """
    if container != "pandas" or not hasattr(result, "get_columns"):
        return result
    if find_spec("pyarrow"):
        return result.with_columns(map(text.for_numpy, result.get_columns())).to_pandas()
    import pandas as pd

    return pd.DataFrame({column.name: text.cells_of(column) for column in result.get_columns()})


def _polars(rows: Floats, X: Any, coding: Coding) -> Any:
    import polars as pl

    columns = [pl.Series(name, cells) for name, cells in zip(X.columns, rows.T, strict=True)]
    for j, labels in coding.labels.items():
        dtype = X.dtypes[j] if isinstance(X.dtypes[j], pl.Categorical) else pl.String
        if declared := text.declared_labels(X.dtypes[j]):
            dtype = pl.Enum(_merged(declared, labels))
        cells = text.spelled(rows[:, j], labels, X.to_series(j))
        columns[j] = pl.Series(X.columns[j], cells.tolist(), dtype)
    for j in (each.column for each in coding.categories if each.column not in coding.labels):
        is_whole = X.dtypes[j].is_integer() or X.dtypes[j] == pl.Boolean
        columns[j] = columns[j].fill_nan(None).cast(X.dtypes[j]) if is_whole else columns[j]
    return pl.DataFrame(columns)


def from_expanded(rows: Any, coding: Coding, names: list[Any]) -> Any:
    """Undo logarithms, and give each category its likeliest label; in a frame, if one is text."""
    if coding.is_identity and not coding.labels:
        return rows
    if is_lazy(rows):
        raise ValueError(
            "Categories, angles and logarithms need an array here. Call .compute() on X."
        )
    firsts = np.searchsorted(coding.expanded_sources, coding.columns)
    values = coding.transforms.back(rows[:, firsts], coding.columns)
    values[:, coding.angles] = direction(*(rows[:, firsts[coding.angles] + k] for k in (0, 1)))
    for category in coding.categories:
        chances = category.by_label(rows[:, coding.expanded_sources == category.column])
        values[:, category.column] = coding.likeliest(category, chances)
    if not coding.labels:
        return values
    import pandas as pd

    for j in coding.labels:
        values[:, j] = coding.support.fills(values[:, j], np.array(j))
    return _pandas(values, pd.DataFrame(values, columns=names), coding)


def integer_columns(X: Any, d: int) -> Bools:
    """Tell which of the d columns have a type with more digits than a float."""
    if not hasattr(X, "dtypes"):
        return np.full(d, _is_long(X if hasattr(X, "dtype") else np.asarray(X)))
    if text.has_plain_types(X):
        return np.array([dtype.kind in "iu" and dtype.itemsize > 4 for dtype in X.dtypes])
    return np.array([_is_long(column) for column in text.series_of(getattr(X, "_meta", X))])


def _is_long(cells: Any) -> bool:
    dtype = getattr(getattr(cells.dtype, "categories", None), "dtype", cells.dtype)
    if str(dtype) == "object" and not is_lazy(cells):
        return any(isinstance(cell, Integral | Decimal) for cell in np.ravel(cells))
    return bool(re.search("int64|int128|decimal", str(dtype), re.IGNORECASE))


def with_all_digits(block: Block, integers: Bools, names: Sequence[Any] | None) -> Block:
    """Refuse a block in which some of these columns may have lost digits."""
    low, high = block.column_range()
    for j in np.flatnonzero(integers & (np.maximum(high, -low) >= 2**53)).tolist():
        raise ValueError(
            f"Column {column_name(names, j)} of X holds integers near {max(high[j], -low[j]):.3g}, "
            "which would come back rounded, as floats. If they are ids or times, leave the column "
            "out. If rounding does no harm, convert it to floats first."
        )
    return block
