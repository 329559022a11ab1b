"""The text columns of a frame. In a block, a label is its position among its column's labels."""

import re
from collections.abc import Collection, Sequence
from itertools import filterfalse
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankfill._base.types import Floats
from rankfill._base.warn import warn
from rankfill._table.parser import Holes, TextColumn, is_number, parse, proven_decimal

Labels = dict[int, list[str]]
"""The labels of each text column, by the column's position."""

DATES_ELSEWHERE = "LowRankRegressor and LowRankClassifier take a column of dates as a predictor."
# More different numerals than this are measurements that were read as text.
_MOST_NUMERALS = 12
# What Dask lists as the only label of a categorical whose parts it has not looked at.
_UNKNOWN_TO_DASK = "__UNKNOWN_CATEGORIES__"
_MONTH = r"(?:0?[1-9]|1[0-2]|[a-z]{3,9})"
_DATE = re.compile(
    rf"(?:[12]\d{{3}}([-/.]){_MONTH}\1[0-3]?\d"
    rf"|[0-3]?\d([-/. ])(?:[0-3]\d|{_MONTH})\2[12]\d{{3}}"
    r"|[12]\d{3}-(?:0[1-9]|1[0-2]))"
    r"(?:[T ]\d\d?:\d\d.*)?",
    re.IGNORECASE,
)


class OpenLabels(list[str]):
    """Labels beside which others are expected, because the rare ones are not listed."""


def series_of(frame: Any) -> list[Any]:
    """Return the columns of a pandas or Polars frame."""
    if hasattr(frame, "get_columns"):
        return list(frame.get_columns())
    return [frame.iloc[:, j] for j in range(frame.shape[1])]


def for_numpy(cells: Any, otherwise: type = float) -> Any:
    """Narrow a Polars column of 128-bit integers, which NumPy lacks, to 64 bits or `otherwise`."""
    if str(getattr(cells, "dtype", None)) not in ("Int128", "UInt128"):
        return cells
    narrow = cells.cast(int, strict=False)
    return narrow if narrow.null_count() == cells.null_count() else cells.cast(otherwise)


def with_categoricals(frame: Any) -> Any:
    """Return a pandas frame with its Arrow dictionaries as categoricals, whose type has labels."""
    dtypes = frame.dtypes if hasattr(frame, "iloc") and frame.ndim == 2 else ()
    for j in [j for j, dtype in enumerate(dtypes) if is_dictionary(dtype)]:
        import pyarrow

        frame = frame.copy(deep=False)
        frame.isetitem(j, pyarrow.array(frame.iloc[:, j]).to_pandas().array)
    return frame


def is_dictionary(dtype: Any) -> bool:
    """Tell whether a pandas type is an Arrow dictionary."""
    return hasattr(getattr(dtype, "pyarrow_dtype", None), "ordered")


def cells_of(column: Any) -> NDArray[Any]:
    """Return a column as an array. The bins of `pandas.cut` become text."""
    if not are_bins(dtype := getattr(column, "dtype", None)):
        return np.asarray(for_numpy(column).to_numpy())
    texts = np.array([*map(str, declared_labels(dtype)), None], dtype=object)
    return np.asarray(texts.take(getattr(column, "cat", column).codes))


def are_bins(dtype: Any) -> bool:
    """Tell whether a type's labels are intervals."""
    return any(type(label).__name__ == "Interval" for label in declared_labels(dtype)[:1])


def has_plain_types(frame: Any, kinds: str = "fiubcmM") -> bool:
    """Tell whether all of a frame's columns are NumPy arrays of these kinds."""
    return all(isinstance(dtype, np.dtype) and dtype.kind in kinds for dtype in set(frame.dtypes))


def distinct_texts(frame: Any) -> dict[int, set[str]]:
    """Return the different texts of each column that holds text and nothing else."""
    import pandas as pd

    texts = {}
    for j, cells in enumerate(map(cells_of, [] if has_plain_types(frame) else series_of(frame))):
        may_be_text = cells.dtype.kind in "OU"
        if may_be_text and pd.api.types.infer_dtype(cells[~pd.isna(cells)]) == "string":
            texts[j] = {label for label in pd.factorize(cells)[1] if label.strip()}
    return texts


def in_order(texts: dict[int, set[str]], dtypes: Sequence[Any]) -> Labels:
    """Put labels in the order of their categorical type, or else sort them."""
    labels = {}
    for j, words in sorted(texts.items()):
        declared = {str(label): place for place, label in enumerate(declared_labels(dtypes[j]))}
        labels[j] = sorted(map(str, words), key=lambda label: (declared.get(label, 0), label))
    return labels


def declared_labels(dtype: Any) -> list[Any]:
    """Return the labels that a pandas categorical or a Polars Enum lists."""
    labels = list(dtype.categories) if type(dtype).__name__ in ("CategoricalDtype", "Enum") else []
    return [] if labels == [_UNKNOWN_TO_DASK] else labels


def is_categorical(dtype: Any) -> bool:
    """Tell whether a pandas or Polars type says that its values are labels."""
    return type(dtype).__name__ in ("CategoricalDtype", "Categorical", "Enum")


def numeric_categoricals(table: Any, texts: Collection[int]) -> dict[int, bool]:
    """Return a frame's categoricals but the `texts`, and whether their order is the numbers'."""
    return {
        j: has_order(dtype)
        and (dtype.categories.is_monotonic_increasing or dtype.categories.is_monotonic_decreasing)
        for j, dtype in enumerate(getattr(table, "dtypes", ()))
        if j not in texts and type(dtype).__name__ == "CategoricalDtype"
    }


def date_among(labels: Collection[str]) -> str | None:
    """Return one of the labels, if they are mostly dates that are written as text."""
    dates = [label for label in labels if _DATE.fullmatch(label.strip())]
    return dates[0] if len(dates) > len(labels) / 2 else None


def has_order(dtype: Any) -> bool:
    """Tell whether a type says in which order its labels come."""
    return type(dtype).__name__ == "Enum" or bool(getattr(dtype, "ordered", False))


def are_labels(texts: list[str], limit: float, name: str) -> bool:
    """Tell whether a column's different texts are labels or numbers, or refuse them as neither.

    They are numbers if they have no other word, and a limit or many numerals. ND is below `limit`.
    """
    if date := date_among(texts):
        raise ValueError(
            f"Column {name} of X holds dates or times, such as {date!r}. Drop it, turn it into "
            'numbers, or name it as time. If they are labels, give it the kind "category". '
            + DATES_ELSEWHERE
        )
    column = TextColumn.of(texts)
    parsed = parse(column, proven_decimal([column]) or ".", Holes(), limit)
    # Numbers with the other mark are refused when the cells are read.
    word = next(filterfalse(is_number, parsed.strays.values()), None)
    # Among a few answers such as "<1" and "2", "None" is one more.
    if parsed.sides is not None and not (word or parsed.has_limits_as_labels or "None" in texts):
        return False
    if sum(map(is_number, column.cells())) <= max(len(texts) / 2, _MOST_NUMERALS):
        return True
    if word := word or column.first_code():
        raise ValueError(
            f"Column {name} of X holds text that is mostly numbers, but has {word!r}. Turn it into "
            'numbers with NaN for the missing values, or give it the kind "category".'
        )
    return False


def coded(cells: NDArray[Any], labels: list[str], name: str) -> Floats:
    """Return the cells' positions among the labels, and NaN for a hole.

    Any other label gets −1 less the first row that has it, so that it can be written back.
    """
    import pandas as pd

    places, distinct = pd.factorize(cells)
    codes = pd.Index(labels, dtype=object).get_indexer(distinct.astype(object)).astype(np.float64)
    if (others := np.flatnonzero(codes < 0)).size:
        seen, firsts = np.unique(places, return_index=True)
        are_blank = np.array([not str(label).strip() for label in distinct[others]])
        codes[others] = np.where(are_blank, np.nan, -1 - firsts[seen >= 0][others])
        if not isinstance(labels, OpenLabels):
            warn_of_unseen(distinct[others[~are_blank]].tolist(), name)
    known: Floats = np.append(codes, np.nan)[places]
    return known


def spelled(codes: Floats, labels: list[str], column: Any) -> NDArray[Any]:
    """Undo `coded` for a frame's `column`. NaN stays empty, as does a column without labels."""
    places = np.nan_to_num(codes, nan=len(labels)).astype(np.intp)
    texts: NDArray[Any] = np.array([*labels, None], dtype=object)[places.clip(min=0)]
    if (others := places < 0).any():
        texts[others] = cells_of(column)[-1 - places[others]]
    return texts


def warn_of_unseen(labels: list[Any], name: str) -> None:
    """Name the labels of a column that the fit did not see, if there are any."""
    if labels:
        shown = ", ".join(map(repr, labels[:5])) + ", ..." * (len(labels) > 5)
        warn(
            f"Column {name} has labels that the fit did not see, which count as missing: {shown}. "
            "Check their spelling, or fit again with rows that have them."
        )
