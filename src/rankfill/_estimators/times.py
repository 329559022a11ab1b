"""The option `time`: where a table's times are, and the order that they give its rows."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from rankfill._table.labels import cells_of
from rankfill._table.numbers import is_frame, is_lazy
from rankfill._table.timeline import RepeatedTimeError, Timeline

TIME_PARAMETER = """time : str or list, optional
        For rows in time order: the name of a frame's column of dates or numbers, or "index", or
        "rows" if they are evenly spaced as they stand. A list names the year, the month and so on,
        or a date and a time of day. An index of two levels, the unit and the time, is a panel. A
        row's result then depends on the other rows that come with it."""


def time_keys(time: Any, keys: Sequence[Any]) -> list[Any]:
    """Return those of some columns that hold the time. The command joins several by commas."""
    if time is None or not isinstance(time, Hashable | list):
        return []
    if not isinstance(time, list) and time in keys:
        return [time]
    parts = time.split(",") if isinstance(time, str) else time
    return list(parts) if isinstance(parts, list | tuple) and set(parts) <= set(keys) else []


def time_name(time: Any) -> Any:
    """Return one name for the time, also if it is split over columns."""
    return ",".join(map(str, time)) if isinstance(time, list | tuple) else time


def time_columns(time: Any, X: Any) -> list[Any]:
    """Return the columns that `time` names, if X has them."""
    return [] if time is None else time_keys(time, list(getattr(X, "columns", ())))


def without_times(time: Any, X: Any, *, is_a_feature: bool) -> Any:
    """Return X without its times. A feature keeps its place, as zeros, which no model uses."""
    if not (names := time_columns(time, X)):
        return X
    if is_lazy(X):
        return X.map_partitions(partial(without_times, time, is_a_feature=is_a_feature))
    if hasattr(X, "get_columns"):
        import polars as pl

        zeros = [pl.lit(0.0).alias(name) for name in names]
        return X.with_columns(zeros) if is_a_feature else X.drop(names)
    if not is_a_feature:
        return X.drop(columns=names)
    X = X.copy(deep=False)
    for name in names:
        X[name] = 0.0
    return X


def timeline_of(time: Any, X: Any, n_rows: int, step: float | None) -> Timeline:
    """Order the rows of X. Of a Dask table, only the times and the units come to this process.

    New rows come with the usual `step` of the fit.
    """
    import pandas as pd

    from rankfill._table.calendars import read_times

    if sparse.issparse(X):
        raise ValueError("time needs a dense table. Pass an array with NaN for the missing values.")
    named = time_columns(time, X) or (
        hasattr(X, "iloc") and not is_lazy(X) and time in list(X.index.names)
    )
    place = "row {} of X".format
    if time == "rows" and not named:
        return Timeline.of(np.arange(n_rows, dtype=np.float64), None, place)
    if is_lazy(X) and hasattr(X, "columns"):
        import dask

        parts = dask.compute(*(dask.delayed(_stamps)(time, part) for part in X.to_delayed()))
        columns, units = (
            [first.append(others) for first, *others in zip(*each, strict=True)]
            for each in zip(*parts, strict=True)
        )
    else:
        columns, units = _stamps(time, X)
    codes = pd.factorize(units[0])[0] if units else None
    reading = read_times(columns, place, codes, step=step)
    try:
        return Timeline.of(reading.times, codes, place, are_dates=reading.kind == "dates")
    except RepeatedTimeError as error:
        raise ValueError(
            f"{error} Keep one of them or, for several series, give X an index of unit and time, "
            'and use time="index".'
        ) from None


def _stamps(time: Any, X: Any) -> tuple[list[Any], list[Any]]:
    """Return the columns of the time, and any that names the series, each as a pandas index."""
    import pandas as pd

    index = getattr(X, "index", None) if is_frame(X) else None
    levels = [] if index is None else [index.get_level_values(i) for i in range(index.nlevels)]
    names = [level.name for level in levels]
    if named := time_keys(time_name(time), names) or time_keys(time, names):
        columns = [levels[names.index(name)] for name in named]
        levels = [level for level in levels if level.name not in named]
    elif named := time_columns(time, X):
        columns = [pd.Index(cells_of(X[name]) if index is None else X[name]) for name in named]
        levels = []
    elif time == "index" and levels:
        # Dates are the time wherever they stand.
        dates = [i for i, level in enumerate(levels) if level.dtype.kind == "M"]
        columns = [levels.pop(dates[-1] if dates else -1)]
    else:
        raise ValueError(
            f"time={time!r} is not valid for this X. Give the name of a frame's column, or a list "
            'of several; "index" for a pandas index; or "rows".'
        )
    if len(levels) > 1:
        raise ValueError("The index of X has over two levels. Give it two: the unit and the time.")
    return columns, levels
