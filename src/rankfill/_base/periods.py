"""The option `periods`: the lengths of seasons, in steps or as durations."""

import re
from collections.abc import Iterable, Mapping
from datetime import timedelta
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from rankfill._base.options import is_auto

PERIODS_PARAMETER = """periods : "auto", None or list
        With `time`, the lengths of the seasons: in steps between rows, such as [24, 168], or as
        durations, such as ["1D", "1W", "1Y"]. "auto" finds them, and None models none. `periods_`
        lists those in use, in steps."""

_YEAR = 365.25 * 86_400
# pandas has no such durations, since they vary in length.
_YEARS = {"y": 1, "year": 1, "q": 1 / 4, "quarter": 1 / 4, "month": 1 / 12}
_YEARS |= {"w": 7 / 365.25, "week": 7 / 365.25}


class Period(NamedTuple):
    """A checked length."""

    length: float
    is_duration: bool
    """Whether it is in seconds, and not in steps."""
    given: str


def asked_periods(periods: Any, time: Any) -> tuple[Period, ...] | None:
    """Check the option. None stands for "find them"."""
    if is_auto(periods):
        return None
    if periods is None:
        return ()
    is_list = isinstance(periods, Iterable) and not isinstance(periods, str | Mapping)
    asked = tuple(map(_period, periods if is_list else [periods]))
    if asked and time is None:
        raise ValueError("periods needs the rows' order. Give time too, or leave periods out.")
    return asked


def _period(value: Any) -> Period:
    length, is_duration = np.nan, isinstance(value, str | timedelta | np.timedelta64)
    if is_duration:
        length = seconds(value)
    elif isinstance(value, Real) and not isinstance(value, bool):
        length = float(value)
    if not 0 < length < np.inf:
        raise ValueError(
            f'The period {value!r} is not valid. Give periods as "auto", None, or a list of '
            'lengths in steps or as durations, like [24, 168] or ["1D", "1W"].'
        )
    return Period(length, is_duration, str(value))


def seconds(duration: Any) -> float:
    """Return the length of a duration or of its text; NaN if it is none."""
    import pandas as pd

    if isinstance(duration, np.timedelta64):
        return float(duration.astype("m8[us]") / np.timedelta64(1, "s"))
    if isinstance(duration, str):
        # A bare number would be read as nanoseconds, and a capital M may mean months or minutes.
        if not re.search("[a-zA-Z:]", duration) or duration.strip().endswith("M"):
            return np.nan
        match = re.fullmatch(r"(\d+\.?\d*)?\s*([a-z]+?)s?", duration.strip().lower())
        if match and match[2] in _YEARS:
            return float(match[1] or 1) * _YEARS[match[2]] * _YEAR
    try:
        return float(pd.Timedelta(duration).total_seconds())
    except ValueError:
        return np.nan
