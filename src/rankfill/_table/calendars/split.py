"""A time that is split over columns: from the year on, or as a date and a time of day."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rankfill._base.types import Floats, Ints
from rankfill._table.calendars.durations import duration_reading
from rankfill._table.calendars.fields import DAY, from_fields, to_fields
from rankfill._table.calendars.reading import Reading

_NAMES = {"Y": "year", "y": "year", "m": "month", "d": "day", "H": "hour", "M": "minute"}
_NAMES |= {"S": "second", "q": "quarter", "V": "week", "j": "day of the year"}
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
MOST_COLUMNS = 6


def field_readings(columns: Sequence[Any]) -> Iterator[Reading]:
    """Yield the readings of some series of text, of which the first holds years."""
    numbers = list(map(_numbers, columns))
    named = columns[1].str[:3].str.lower().map({name: i + 1 for i, name in enumerate(_MONTHS)})
    numbers[1] = np.where(named.isna(), numbers[1], np.array(named, np.float64))
    year = "Y" if (numbers[0] > 99).any() else "y"
    others = ["q", "V", "j"] if len(columns) == 2 and named.isna().all() else []
    for rest in ["mdHMS"[: len(columns) - 1], *others]:
        letters = year + rest
        times = from_fields(dict(zip(letters, numbers, strict=True)))
        form = ", ".join(_NAMES[letter] for letter in letters)
        yield Reading(times, "dates", form, partial(_spelled, columns, letters), rest in others)


def clock_reading(columns: Sequence[Any]) -> Reading:
    """Read what follows a date: a time of day, or the hour, the minute and the second."""
    if len(columns) == 1 and (columns[0] != "").any() and (clock := duration_reading(columns[0])):
        return clock
    letters = "HMS"[: len(columns)]
    fields = dict(zip(letters, map(_numbers, columns), strict=True))
    times = from_fields(fields | {"Y": np.full(len(columns[0]), 1970.0)})
    return Reading(times, "durations", "", partial(_spelled, columns, letters))


def with_clock(dates: Reading, clock: Reading) -> Reading:
    """Join the readings of the day and of the time in it."""

    def spelled(times: Floats, rows: Ints) -> list[list[str]]:
        assert dates.spelled
        assert clock.spelled
        return dates.spelled(times - times % DAY, rows) + clock.spelled(times % DAY, rows)

    return dates._replace(times=dates.times + clock.times, spelled=spelled)


def _numbers(texts: Any) -> Floats:
    return np.array(pd.to_numeric(texts, errors="coerce"), np.float64)


def _spelled(columns: Sequence[Any], letters: str, times: Floats, _: Ints) -> list[list[str]]:
    cells = []
    for texts, numbers in zip(columns, to_fields(times, letters).values(), strict=True):
        if texts.iloc[0].isalpha():
            names = {text[:3].lower(): text for text in texts.unique()}
            cells.append([names.get(_MONTHS[n - 1], _MONTHS[n - 1].title()) for n in numbers])
        else:
            width = texts.str.len().min()
            cells.append([f"{number:0{width}}" for number in numbers])
    return cells
