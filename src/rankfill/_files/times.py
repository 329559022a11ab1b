"""A file's column of times, as numbers."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from rankfill._base.types import Floats
from rankfill._files.names import quoted
from rankfill._table.parser import is_number, to_number
from rankfill._table.timeline import RepeatedTimeError, Timeline, as_numbers

_PERIOD = re.compile(r"(\d{4})[- ]?([QM])(\d\d?)")
_CLOCK = re.compile(r"\d+:\d\d:\d\d(?:\.\d+)?")
# A form is guessed from so many cells across the column, since one may fit a wrong form.
_CELLS_TRIED = 5


@dataclass(frozen=True)
class Order:
    """The rows' places in time."""

    # What the model calls the time.
    name: str
    times: Floats
    are_dates: bool
    # Each row's series, in a panel.
    units: Any
    timeline: Timeline

    @classmethod
    def of(
        cls, name: str, times: Floats, are_dates: bool, units: Any, place: Callable[[int], str]
    ) -> "Order":
        """Check that each series has each time once."""
        try:
            timeline = Timeline.of(times, None if units is None else pd.factorize(units)[0], place)
        except RepeatedTimeError as error:
            cure = "If the rows are of several series, name their column with --group; else keep"
            raise ValueError(f"{error} {cure if units is None else 'Keep'} one of them.") from None
        return cls(name, times, are_dates, units, timeline)

    def index(self, rows: Any) -> Any:
        """The index by which an estimator knows the order of these rows."""
        if self.units is None:
            return pd.Index(self.times[rows], name=self.name)
        return pd.MultiIndex.from_arrays(
            [self.units[rows], self.times[rows]], names=[None, self.name]
        )


def read_times(cells: Any, decimal: str, place: Callable[[int], str]) -> tuple[Floats, str | None]:
    """Numbers, or else dates in seconds and how they were read. An empty cell is NaN."""
    texts = pd.Series(cells, dtype=object)
    filled = texts[texts != ""]
    if 2 * sum(map(is_number, filled[:20])) > len(filled[:20]) or filled.empty:
        # A typed number has become text with a point, whatever the file's mark.
        numbers = [to_number(text, decimal if "," in text else ".") for text in texts]
        readings: dict[str | None, Floats] = {None: np.array(numbers, float)}
    else:
        readings = dict(_as_dates(texts, filled))
    failures = {how: np.isnan(readings[how]) & (texts != "").to_numpy() for how in readings}
    if not (whole := [how for how in readings if not failures[how].any()]):
        row = int(min(failures.values(), key=np.count_nonzero).argmax())
        raise ValueError(
            f"The time {quoted(texts[row])} in {place(row)} cannot be read. Write all times as "
            "numbers, or as dates in one form, such as 2024-01-31 08:00."
        )
    first, *others = (readings[how] for how in whole)
    if others and not np.array_equal(first, others[0], equal_nan=True):
        # The wrong reading of 01/02 turns a steady series into one that jumps.
        jumps = {how: _unevenness(readings[how]) for how in whole}
        if len(set(jumps.values())) == 1:
            raise ValueError(
                f"The date {quoted(filled.iloc[0])} in {place(int(filled.index[0]))} may have its "
                "day or its month first, and no other settles it. Write dates as 2024-01-31."
            )
        whole.sort(key=jumps.__getitem__)
    return readings[whole[0]], whole[0]


def _as_dates(texts: Any, filled: Any) -> Any:
    """Yield each form that the dates may have, with their seconds under it."""
    first = filled.iloc[0]
    if _CLOCK.fullmatch(first):
        yield "hours, minutes and seconds", as_numbers(pd.to_timedelta(texts, errors="coerce"))
        return
    if _PERIOD.fullmatch(first):
        texts = texts.str.replace(_PERIOD, _first_day, regex=True)
    forms: list[str | None] = []
    if not re.match(r"\d{4}-", texts[filled.index[0]]):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            for text in filled[:: len(filled) // _CELLS_TRIED + 1]:
                # No one writes the year, the day and then the month, nor 01.31.2024.
                if not text[:4].isdigit():
                    forms.append(guess_datetime_format(text, dayfirst=True))
                if not re.match(r"\d\d?\.", text):
                    forms.append(guess_datetime_format(text, dayfirst=False))
    for form in dict.fromkeys(filter(None, forms)) or ["ISO8601"]:
        yield form, as_numbers(pd.to_datetime(texts, format=form, errors="coerce", utc=True))


def _first_day(period: re.Match[str]) -> str:
    return f"{period[1]}-{int(period[3]) * 3 - 2 if period[2] == 'Q' else int(period[3]):02}-01"


def _unevenness(times: Floats) -> float:
    steps = np.diff(np.unique(times[~np.isnan(times)]))
    if steps.size < 2:
        return 0.0
    # Months differ in length by a tenth, and are even all the same.
    return float(np.mean(np.abs(np.log(steps / np.median(steps))) > 0.2))
