"""The option `time`: where a table's times are, and the order that they give its rows."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from rankfill._base.types import Floats
from rankfill._table.labels import cells_of
from rankfill._table.numbers import is_frame, is_lazy
from rankfill._table.timeline import RepeatedTimeError, Timeline, as_numbers

TIME_PARAMETER = """time : str, optional
        For rows in time order: the name of a frame's column of dates or numbers, or "index", or
        "rows" if they are evenly spaced as they stand. An index of two levels, the unit and the
        time, is a panel. A row's result then depends on the other rows that come with it."""


def time_column(time: Any, X: Any) -> int | None:
    """Return the position of the column that `time` names, if X has it."""
    names = list(X.columns) if time is not None and hasattr(X, "columns") else []
    return names.index(time) if time in names else None


def without_times(time: Any, X: Any, *, is_a_feature: bool) -> Any:
    """Return X without its times. A feature keeps its place, as zeros, which no model uses."""
    if time_column(time, X) is None:
        return X
    if is_lazy(X):
        return X.map_partitions(partial(without_times, time, is_a_feature=is_a_feature))
    if hasattr(X, "get_columns"):
        import polars as pl

        return X.with_columns(pl.lit(0.0).alias(time)) if is_a_feature else X.drop(time)
    if not is_a_feature:
        return X.drop(columns=time)
    X = X.copy(deep=False)
    X[time] = 0.0
    return X


def timeline_of(time: Any, X: Any, n_rows: int) -> Timeline:
    """Order the rows of X. Of a Dask table, only the times and the units come to this process."""
    if sparse.issparse(X):
        raise ValueError("time needs a dense table. Pass an array with NaN for the holes.")
    named = time_column(time, X) is not None or (
        hasattr(X, "iloc") and not is_lazy(X) and time in X.index.names
    )
    if time == "rows" and not named:
        times, units = np.arange(n_rows, dtype=np.float64), None
    elif is_lazy(X) and hasattr(X, "columns"):
        import dask

        stamps = dask.compute(*(dask.delayed(_stamps)(time, part) for part in X.to_delayed()))
        times = np.concatenate([part[0] for part in stamps])
        units = None if stamps[0][1] is None else np.concatenate([part[1] for part in stamps])
    else:
        times, units = _stamps(time, X)
    import pandas as pd

    codes = None if units is None else pd.factorize(units)[0]
    try:
        return Timeline.of(times, codes, "row {} of X".format)
    except RepeatedTimeError as error:
        raise ValueError(
            f"{error} Keep one of them or, for several series, give X an index of unit and time, "
            'and use time="index".'
        ) from None


def _stamps(time: Any, X: Any) -> tuple[Floats, Any]:
    """Return each row's time, and the name of its series if there are several."""
    index = getattr(X, "index", None) if is_frame(X) else None
    levels = [] if index is None else [index.get_level_values(i) for i in range(index.nlevels)]
    names = [level.name for level in levels]
    if time in names:
        cells = levels.pop(names.index(time))
    elif time_column(time, X) is not None:
        cells, levels = cells_of(X[time]) if index is None else X[time], []
    elif time == "index" and levels:
        # Dates are the time wherever they stand.
        dates = [i for i, level in enumerate(levels) if level.dtype.kind == "M"]
        cells = levels.pop(dates[-1] if dates else -1)
    else:
        raise ValueError(
            f"time={time!r} is not valid for this X. Give the name of a frame's column, "
            '"index" for a pandas index, or "rows".'
        )
    if len(levels) > 1:
        raise ValueError("The index of X has over two levels. Give it two: the unit and the time.")
    times, units = as_numbers(cells), np.asarray(levels[0], object) if levels else None
    return _of_text(cells) if times is None else times, units


def _of_text(cells: Any) -> Floats:
    """Only ISO 8601 reads one way."""
    import pandas as pd

    texts = pd.Series(np.asarray(cells, object))
    dates = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    for row in np.flatnonzero(dates.isna() & texts.notna()):
        raise ValueError(
            f"The time in row {row} of X, {texts[row]!r}, is no number and no date like "
            "2024-01-31 08:00. Correct it, or convert the column with pandas.to_datetime."
        )
    return np.asarray(as_numbers(dates))
