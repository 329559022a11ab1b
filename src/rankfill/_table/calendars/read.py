"""Find the readings that the cells allow, and choose one by the steps that it gives."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rankfill._base.types import Bools, Floats, Ints
from rankfill._table.calendars.dates import date_readings
from rankfill._table.calendars.durations import duration_reading, past_midnight
from rankfill._table.calendars.numerals import numeral_readings
from rankfill._table.calendars.reading import Reading
from rankfill._table.calendars.split import MOST_COLUMNS, clock_reading, field_readings, with_clock
from rankfill._table.parser import is_number, to_number
from rankfill._table.timeline import as_numbers

# Months differ in length by a tenth, and are even all the same.
_EVEN = 0.2


def read_times(
    columns: Sequence[Any],
    place: Callable[[int], str],
    series: Ints | None = None,
    *,
    decimal: str = ".",
    step: float | None = None,
    form: str = "",
) -> Reading:
    """Read one column of any type, or a time that is split over several. A hole becomes NaN.

    `place` says where a row is, and `series` numbers the units of a panel. New rows come with the
    usual `step` of their fit or with its `form`, and are read as that was.
    """
    if len(columns) > MOST_COLUMNS:
        raise ValueError(
            f"A time has at most {MOST_COLUMNS} columns, from the year to the second. Name fewer."
        )
    series = np.zeros(len(columns[0]), np.intp) if series is None else series
    readings = list(_readings(columns, decimal))
    if form:
        readings = _agreeing(readings, form, len(series))
    is_filled = np.all([_is_filled(cells) for cells in columns], axis=0)
    failures = [np.isnan(reading.times) & is_filled for reading in readings]

    def shown(row: int) -> str:
        cells = " ".join(str(_texts(pd.Index(cells)[[row]])[0]) for cells in columns)
        return f"in {place(row)}, {cells[:60]!r},"

    whole = [each for each, fails in zip(readings, failures, strict=True) if not fails.any()]
    if not whole:
        cure = "Write all times as numbers, or as dates in one form, such as 2024-01-31 08:00."
        if form:
            cure = f"Write all dates as {form}, as in the fit, or all as 2024-01-31."
        elif len(columns) > 1:
            cure = (
                "Correct it, or name the columns in the order year, month, day, hour, minute; or "
                "as a date and a time of day."
            )
        row = int(min(failures, key=np.count_nonzero).argmax())
        raise ValueError(f"The time {shown(row)} cannot be read. {cure}")
    if readings[0].kind == "numbers":
        if step is not None:
            whole = [min(whole, key=lambda reading: _distance(reading, series, step))]
        elif len(dates := _likely_dates(readings, whole)):
            whole = dates
        _refuse_near_dates(whole[0], readings, failures, series, step, shown)
    elif usual := [each for each in whole if not each.is_unusual]:
        least = min(_unevenness(each.times) for each in usual)
        whole = [each for each in whole if _unevenness(each.times) < least] or usual
    best = _most_regular(whole, series, step, shown)
    if "%d" in best.form and "%y" not in best.form.lower() and _is_unsorted(best, series):
        raise ValueError(
            f"The date {shown(int(is_filled.argmax()))} has no year, and the rows are not in the "
            "order of one year. Write dates as 2024-01-31."
        )
    return past_midnight(best, series)


def _readings(columns: Sequence[Any], decimal: str) -> Iterator[Reading]:
    if len(columns) > 1:
        texts, first = list(map(_texts, columns)), _readings(columns[:1], decimal)
        dates = [each for each in first if each.kind == "dates" and each.form != "%Y"]
        if dates and len(columns) < MOST_COLUMNS - 1:
            clock = clock_reading(texts[1:])
            yield from (with_clock(each, clock) for each in dates)
        else:
            yield from field_readings(texts)
        return
    if (typed := as_numbers(cells := pd.Index(columns[0]))) is not None:
        cell = next(iter(cells.dropna()[:1]), 0)
        if hasattr(cell, "year"):
            yield Reading(typed, "dates")
        elif hasattr(cell, "total_seconds"):
            yield Reading(typed, "durations")
        else:
            yield from numeral_readings(typed)
        return
    filled = (words := _texts(cells))[words != ""]
    if 2 * sum(map(is_number, filled[:20])) > len(filled[:20]) or filled.empty:
        numbers = [to_number(text, decimal) for text in words]
        if decimal == "," and numbers.count(None) > len(words) - len(filled):
            # 05.2016 has a point whatever the file's mark, and so has a number that had a type.
            numbers = [to_number(text, "," if "," in text else ".") for text in words]
        yield from numeral_readings(np.array(numbers, float))
    elif durations := duration_reading(words):
        yield durations
    else:
        yield from date_readings(words)


def _agreeing(readings: list[Reading], form: str, n: int) -> list[Reading]:
    """Return the reading in this form, or else those that do not swap its day and its month."""
    same = [each for each in readings if each.form == form and not np.isnan(each.times).all()]
    others = [each for each in readings if {each.form[:2], form[:2]} != {"%d", "%m"}]
    return same or others or [Reading(np.full(n, np.nan), "dates")]


def _is_filled(cells: Any) -> Bools:
    cells = pd.Series(pd.Index(cells).to_flat_index())
    return np.asarray(
        cells.notna() & ~cells.isin([""]) if cells.dtype.kind == "O" else cells.notna()
    )


def _texts(cells: Any) -> Any:
    cells = pd.Series(np.asarray(pd.Index(cells).astype(object)), dtype=object)
    if pd.api.types.infer_dtype(cells) != "string":
        cells = cells.map(lambda cell: str(cell).removesuffix(".0"), na_action="ignore")
    return cells.astype(object).where(cells.notna(), "").str.strip().astype(object)


def _likely_dates(readings: list[Reading], whole: list[Reading]) -> list[Reading]:
    """Numbers seldom all fit a usual form by chance. Any other form must make the steps even."""
    dates = [each for each in whole if each.kind == "dates"]
    usual = [each for each in dates if not each.is_unusual] or [readings[0]]
    least = min(_unevenness(each.times) for each in usual)
    better = [each for each in dates if _unevenness(each.times) < min(least, 0.5)]
    return better or usual[:1]


def _refuse_near_dates(
    chosen: Reading,
    readings: list[Reading],
    failures: list[Bools],
    series: Ints,
    step: float | None,
    shown: Callable[[int], str],
) -> None:
    """One slip, such as 201613, must not turn dates into plain numbers."""
    for dates, fails in zip(readings, failures, strict=True):
        if dates.is_unusual or not 0 < fails.sum() < fails.size / 2:
            continue
        if step is None:
            are_dates = _unevenness(dates.times) < _unevenness(chosen.times[~fails])
        else:
            are_dates = _distance(dates, series, step) < _distance(chosen, series, step)
        if are_dates:
            raise ValueError(
                f"The time {shown(int(fails.argmax()))} is no date, although most others are, as "
                f"{dates.form}. Correct it or, if they are plain numbers, count them from 0."
            )


def _most_regular(
    readings: list[Reading], series: Ints, step: float | None, shown: Callable[[int], str]
) -> Reading:
    """The wrong reading of 01/02 turns a steady series into one that jumps."""
    first = readings[0].times
    if all(np.array_equal(first, each.times, equal_nan=True) for each in readings[1:]):
        return readings[0]

    def faults(reading: Reading) -> tuple[bool, float, bool]:
        is_far = step is not None and _distance(reading, series, step) > _EVEN
        return _is_unsorted(reading, series), _unevenness(reading.times), is_far

    best, *others = sorted(readings, key=faults)
    rival = next(e for e in others if not np.array_equal(best.times, e.times, equal_nan=True))
    is_unsorted, unevenness, _ = faults(best)
    if faults(best) == faults(rival) or (is_unsorted and unevenness > 0.5):
        row = int((np.abs(best.times - rival.times) > 0).argmax())
        forms = f"{best.form} or {rival.form}"
        doubt = f"may be {forms}"
        if best.form[:2] + rival.form[:2] in ("%d%m", "%m%d"):
            doubt = "may have its day or its month first"
        raise ValueError(
            f"The date {shown(row)} {doubt}, and no other settles it. Write dates as 2024-01-31."
        )
    return best


def _is_unsorted(reading: Reading, series: Ints) -> bool:
    steps = _steps(reading.times, series, np.argsort(series, kind="stable"))
    return bool((steps > 0).any() and (steps < 0).any())


def _steps(times: Floats, series: Ints, order: Ints) -> Floats:
    return np.asarray(np.diff(times[order])[np.diff(series[order]) == 0])


def _unevenness(times: Floats) -> float:
    """The share of the steps that are unlike the usual one."""
    steps = np.diff(np.unique(times[np.isfinite(times)]))
    if steps.size < 2:
        return 0.0
    return float(np.mean(np.abs(np.log(steps / np.median(steps))) > _EVEN))


def _distance(reading: Reading, series: Ints, step: float) -> float:
    """How far the usual step is from the fit's, as a logarithm."""
    steps = _steps(reading.times, series, np.lexsort((reading.times, series)))
    if not (steps := steps[steps > 0]).size:
        # A lone row has no step, so that of its form stands in: 1, or else about a day.
        steps = np.array([1.0 if reading.kind == "numbers" else 86_400.0])
    return abs(float(np.log(np.median(steps) / step)))
