"""Durations and times of day as text."""

import re
import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rankfill._base.types import Floats, Ints
from rankfill._table.calendars.fields import DAY, as_dates
from rankfill._table.calendars.reading import Reading
from rankfill._table.timeline import as_numbers

_CLOCK = re.compile(
    r"(?i)^(?P<sign>-?)(?P<H>\d+):(?P<M>[0-5]\d)(?::(?P<S>[0-5]\d))?(?P<fraction>[.,]\d+)?"
    r" ?(?P<half>[AP]M)?(?: ?(?:UTC|GMT|Z))?$"
)
_UNIT = r"(?:w|week|d|day|h|hr|hour|m|min|minute|s|sec|second|ms|us|ns)s?"
_AMOUNT = re.compile(rf"(?i)(-?[\d.]+)( ?{_UNIT})")
_DURATION = re.compile(rf"(?i)-?PT?\d.*[WDHMS]|(?:{_AMOUNT.pattern[4:]},? ?)+(?:\+?\d+:[\d:.]+)?")
_TIME_OF_DAY = "hours and minutes"


def duration_reading(texts: Any) -> Reading | None:
    """Read a series of text, if the first cell that is not empty is a duration."""
    first = texts[texts != ""].iloc[0]
    if not (_CLOCK.match(first) or _DURATION.fullmatch(first)):
        return None
    parts = texts.str.extract(_CLOCK)
    times = _of_clock(parts)
    # Python writes 23:00:00, and then 1 day, 0:00:00.
    if (others := texts.str.fullmatch(_DURATION).to_numpy(bool)).any():
        times[others] = _of_units(texts[others])
    return Reading(times, "durations", _TIME_OF_DAY * (not others.any()), partial(_spelled, texts))


def past_midnight(reading: Reading, series: Ints) -> Reading:
    """Times of day that rise but for a fall at midnight go on into the next day."""
    times, order = reading.times, np.argsort(series, kind="stable")
    if reading.form != _TIME_OF_DAY or not ((times >= 0) & (times < DAY)).all():
        return reading
    steps = np.diff(times[order])[np.diff(series[order]) == 0]
    if not ((steps < 0).any() and ((steps % DAY > 0) & (steps % DAY < DAY / 2)).all()):
        return reading
    days = (pd.Series(times).groupby(series).diff() < 0).groupby(series).cumsum().to_numpy()
    spelled = reading.spelled
    assert spelled is not None
    return reading._replace(
        times=times + DAY * days,
        form=f"{_TIME_OF_DAY} that pass midnight",
        spelled=lambda others, rows: spelled(others % DAY, rows),
    )


def _of_clock(parts: Any) -> Floats:
    hours, minutes, seconds = (parts[name].astype(float) for name in "HMS")
    half = parts.half.fillna("").str.upper()
    hours = hours.where(half == "", hours.where(hours <= 12) % 12 + 12 * (half == "PM"))
    fraction = parts.fraction.fillna("0").str.replace(",", ".").astype(float)
    # 12:30.5 can only be minutes and seconds.
    unit = 1 if (seconds.isna() & parts.fraction.notna()).any() else 60
    times = (60 * hours + minutes) * unit + seconds.fillna(0) + fraction
    return np.array(times.where(parts.sign != "-", -times), np.float64)


def _of_units(texts: Any) -> Floats:
    with warnings.catch_warnings():
        # pandas deprecates some spellings of units, which files have all the same.
        warnings.simplefilter("ignore")
        texts = texts.str.replace(r"(?i)weeks?", "W", regex=True).str.replace("hrs", "h")
        return np.asarray(as_numbers(pd.to_timedelta(texts, errors="coerce")))


def _spelled(texts: Any, times: Floats, rows: Ints) -> list[list[str]]:
    return [list(map(_like, texts.iloc[rows], times.tolist()))]


def _like(cell: str, time: float) -> str:
    if amount := _AMOUNT.fullmatch(cell):
        return f"{time / _of_units(pd.Series([f'1{amount[2]}']))[0]:.15g}{amount[2]}"
    if not (clock := _CLOCK.match(cell)):
        span = pd.Timedelta(microseconds=round(time * 1e6))
        return str(span.isoformat() if "P" in cell.upper() else span)
    if clock["half"]:
        form = "%I:%M:%S %p" if clock["S"] else "%I:%M %p"
        return str(as_dates(np.array([time])).strftime(form)[0])
    digits = len(clock["fraction"] or ".") - 1
    minutes, seconds = divmod(round(abs(time), digits), 60)
    last = f":{seconds:0{2 + digits + bool(digits)}.{digits}f}"
    if digits and not clock["S"]:
        return f"{'-' * (time < 0)}{minutes:02.0f}{last}"
    return f"{'-' * (time < 0)}{minutes // 60:02.0f}:{minutes % 60:02.0f}{last * bool(clock['S'])}"
