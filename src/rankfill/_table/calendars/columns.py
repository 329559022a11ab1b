"""A frame's columns of dates, as seconds on their local clock, which is what cycles follow."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rankfill._base.types import Floats
from rankfill._table.calendars.fields import DAY, as_dates
from rankfill._table.calendars.read import read_times
from rankfill._table.labels import cells_of, date_among, is_categorical, series_of
from rankfill._table.numbers import is_lazy
from rankfill._table.parser import Holes, is_number
from rankfill._table.table import column_name
from rankfill._table.timeline import as_numbers

# Other text with such a year may be a date, as 2024Q1 and 1/31/24 are, if all of it reads as one.
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)|^\d\d?(?:/\d\d?/|-[A-Za-z]{3}-)\d\d\b")
_OFFSET = re.compile(r"(:\d\d[.\d]*) ?(?:Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d(?::?\d\d)?)$")
_CELLS_TRIED = 50
_CENTURY = 36_525 * DAY


@dataclass(frozen=True)
class DateFormat:
    """What the fit's cells have settled, and new ones may leave open."""

    form: str = ""
    """For `strptime`, unless the cells could be read in one way only."""
    zone: str = ""
    middle: float = 0.0
    """A typical date, which gives a year of two digits its century."""


def date_formats(X: Any, named: Collection[int], others: Collection[int]) -> dict[int, DateFormat]:
    """Find a frame's columns of dates. Those `named` must be such, and the `others` never are."""
    if is_lazy(X):
        import dask

        if not named and all(dtype.kind in "fiub" for dtype in X.dtypes):
            return {}
        parts = dask.compute(*(dask.delayed(_examples)(p, named, others) for p in X.to_delayed()))
    else:
        parts = [_examples(X, named, others)]
    formats = {}
    for j in sorted(set().union(*parts)):
        cells = pd.concat([part[j] for part in parts if j in part]).drop_duplicates()
        if hasattr(first := next(iter(cells), None), "year") or cells.dtype.kind == "M":
            formats[j] = DateFormat(zone=_zone_name(getattr(first, "tzinfo", None)))
        elif of_text := text_format(cells, column_name(list(X.columns), j), is_named=j in named):
            formats[j] = of_text
    return formats


def text_format(cells: Any, name: str, *, is_named: bool) -> DateFormat | None:
    """Return the format of some distinct cells, if they are dates. Refuse dates with a fault."""
    texts = [cell for cell in map(str, cells[:_CELLS_TRIED]) if cell.strip() not in Holes()]
    is_sure = is_named or date_among(texts)
    if not (is_sure or _may_be_dates(texts)):
        return None
    try:
        seconds, form = _read(cells, DateFormat(), name)
    except ValueError:
        if is_sure:
            raise
        return None
    known = seconds[~np.isnan(seconds)]
    return DateFormat(form, middle=float(np.median(known)) if known.size else 0.0)


def with_seconds(X: Any, formats: dict[int, DateFormat]) -> Any:
    """Return a frame with numbers in the place of its dates."""
    if is_lazy(X):
        return X.map_partitions(
            lambda p: with_seconds(p, formats), meta=with_seconds(X._meta, formats)
        )
    names, columns = list(X.columns), series_of(X)
    seconds = {j: _seconds(columns[j], each, column_name(names, j)) for j, each in formats.items()}
    if hasattr(X, "get_columns"):
        return X.with_columns(type(columns[j])(names[j], cells) for j, cells in seconds.items())
    X = X.copy(deep=False)
    for j, cells in seconds.items():
        X.isetitem(j, cells)
    return X


def _may_be_dates(texts: list[str]) -> bool:
    return bool(texts) and all(_YEAR.search(text) and not is_number(text) for text in texts)


def _examples(X: Any, named: Collection[int], others: Collection[int]) -> dict[int, Any]:
    """Return distinct cells of the columns that may be dates. Of a date type, one is enough."""
    examples = {}
    for j, dtype in enumerate(X.dtypes):
        is_numeric = dtype.kind in "fiubcm" if hasattr(dtype, "kind") else dtype.is_numeric()
        if j not in named and (j in others or is_numeric):
            continue
        cells = _as_pandas(X.to_series(j) if hasattr(X, "get_columns") else X.iloc[:, j]).dropna()
        some = cells.iloc[:_CELLS_TRIED].tolist()
        texts = [cell for cell in some if isinstance(cell, str) and cell.strip() not in Holes()]
        may_be = not is_categorical(dtype) and (date_among(texts) or _may_be_dates(texts))
        if hasattr(next(iter(some), None), "year") or (not some and cells.dtype.kind == "M"):
            examples[j] = cells.iloc[:1]
        elif j in named or may_be:
            examples[j] = cells.drop_duplicates()
    return examples


def _as_pandas(column: Any) -> Any:
    if hasattr(column, "iloc"):
        return column
    cells, zone = pd.Series(cells_of(column)), getattr(column.dtype, "time_zone", None)
    return cells.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else cells


def _zone_name(zone: Any) -> str:
    """Rows are read on their own clock if the fit's zone has no name that pandas knows."""
    with suppress(KeyError, ValueError):
        return str(pd.Timestamp(0, tz=str(zone)).tz) if zone else ""
    return ""


def _seconds(column: Any, fitted: DateFormat, name: str) -> Floats:
    codes, distinct = pd.factorize(_as_pandas(column))
    first = next(iter(distinct[:1]), None)
    if hasattr(first, "year") and (seconds := as_numbers(distinct)) is not None:
        if zone := getattr(first, "tzinfo", None):
            seconds = _local(seconds, fitted.zone or zone)
    else:
        seconds = _read(distinct, fitted, name)[0]
    return np.asarray(np.append(seconds, np.nan)[codes])


def _local(seconds: Floats, zone: Any) -> Floats:
    clock = as_dates(seconds).tz_localize("UTC").tz_convert(zone).tz_localize(None)
    return np.asarray(as_numbers(clock))


def _read(cells: Any, fitted: DateFormat, name: str) -> tuple[Floats, str]:
    """Return the seconds of some distinct cells, and their form."""
    holes, texts = Holes(), [str(cell).strip().removesuffix(".0") for cell in cells]
    if not (known := [text for text in texts if text not in holes]):
        return np.full(len(texts), np.nan), ""
    is_converted = fitted.zone and _OFFSET.search(known[0])
    texts = ["" if t in holes else t if is_converted else _OFFSET.sub(r"\1", t) for t in texts]
    reading = read_times([np.array(texts, object)], lambda _: f"column {name}", form=fitted.form)
    if reading.kind != "dates":
        raise ValueError(
            f"Column {name} should hold dates, but has {known[0]!r}. Write them as 2024-01-31."
        )
    seconds = reading.times
    if "%y" in fitted.form and reading.form == fitted.form:
        seconds = seconds - _CENTURY * np.round((seconds - fitted.middle) / _CENTURY)
    return _local(seconds, fitted.zone) if is_converted else seconds, reading.form
