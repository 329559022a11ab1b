"""Dates and periods as text."""

import re
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from rankfill._base.types import Floats, Ints
from rankfill._table.calendars.fields import as_dates, from_fields, full_years, to_fields
from rankfill._table.calendars.reading import Reading
from rankfill._table.timeline import as_numbers

_ISO = "ISO8601"
_PERIODS = (
    re.compile(r"(?i)^(?P<year>\d{4})[-_/ ]?(?P<unit>[QMSHW])(?P<number>\d\d?)(?:-(?P<day>\d))?$"),
    re.compile(r"(?i)^(?P<unit>[QSHW])(?P<number>\d\d?)[-_/ ](?P<year>\d{4})$"),
)
_LETTERS = {"Q": "q", "M": "m", "S": "h", "H": "h", "W": "V"}
_UTC = r" ?(?:UTC|GMT)(?=$|[+-]\d\d:?\d\d$)"
_ZONE_NAME = re.compile(r"(?<=:\d\d)(?: [AP]M)?( [A-Z]{3,4})$")
_ZONE = re.compile(
    r"(?:(?<=:\d\d)|(?<=T\d{6}))([.\d]*(?: ?[AP]M)?)( ?[A-Z]*(?:([+-])(\d\d):?(\d\d)?)?)$"
)
_DATE_AND_CLOCK = re.compile(r"(?s)^(.*?)(?:(,? +|T)(\d\d?:\d\d.*))?$")
_SHORT_DATE = re.compile(r"\d\d?([-/. ])(?:\d\d?|[A-Za-z]{3,9})\1\d\d?")
# pandas guesses none of these. A space stands for the cells' separator.
_PAIRS = [f"{month} {other}" for other in ("%Y", "%y", "%d") for month in ("%m", "%b", "%B")]
_PAIRS += ["%Y %m", "%Y %b", "%Y %B"]
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p", "%I:%M%p")
# A form is guessed from so many cells across the column, since one may fit a wrong form.
_CELLS_TRIED = 5


def date_readings(texts: Any) -> Iterator[Reading]:
    """Yield each form that a series of text may have. At least one cell is not empty."""
    first = texts[texts != ""].iloc[0]
    for pattern in _PERIODS:
        if pattern.match(first):
            yield _periods(texts, pattern)
            return
    bare = texts
    if re.search(_UTC, first):
        bare = texts.str.replace(_UTC, "", regex=True)
    elif zone := _ZONE_NAME.search(first):
        # Its offset is unknown, but changes no step. A cell in another zone is not read.
        bare = texts.str.removesuffix(zone[1])
    elif re.fullmatch(r"[\d-]{10}/[\d-]{10}", first):
        # So pandas writes a week.
        bare = texts.str[:10]
    filled = bare[bare != ""]
    forms = [] if re.match(r"\d{4}-\d(?!.*[AP]M$)", first) else _forms(filled)
    for form in forms or [_ISO]:
        dates = _read(bare, form)
        if "%y" in form and (early := full_years(_years(dates) % 100) < _years(dates)).any():
            dates = dates.mask(early, dates - pd.DateOffset(years=100))
        spelled = partial(_spelled, texts, filled, form)
        yield Reading(np.asarray(as_numbers(dates)), "dates", form * (form != _ISO), spelled)


def _years(dates: Any) -> Floats:
    return np.asarray(dates.dt.year, np.float64)


def _forms(filled: Any) -> list[str]:
    forms: list[str] = []
    for text in filled[:: len(filled) // _CELLS_TRIED + 1]:
        date, space, _ = _DATE_AND_CLOCK.findall(text)[0]
        clocks = [space + clock for clock in _CLOCKS] if space else [""]
        # pandas guesses zones and other clocks, but seldom one of twelve hours.
        forms += _fitting(text, [day + clock for day in _day_forms(date) for clock in clocks]) or (
            _guesses(text)
        )
    return list(dict.fromkeys(forms))


def _day_forms(date: str) -> list[str]:
    if short := _SHORT_DATE.fullmatch(date):
        orders = ["%d %m %y", "%d %b %y", "%d %B %y", *["%m %d %y", "%y %m %d"] * (short[1] != ".")]
        return [order.replace(" ", short[1]) for order in orders]
    if pair := re.fullmatch(r"\w+([-/. ])\w+", date):
        return [form.replace(" ", pair[1]) for form in _PAIRS]
    return [*_guesses(date), "%d%b%Y", "%d%b%y"]


def _guesses(text: str) -> list[str]:
    # No one writes the year, the day and then the month, nor 01.31.2024.
    orders = [True] * (not text[:4].isdigit()) + [False] * (not re.match(r"\d\d?\.", text))
    return list(filter(None, (_guess(text, dayfirst=dayfirst) for dayfirst in orders)))


def _fitting(text: str, forms: list[str]) -> list[str]:
    return [form for form in forms if _read(pd.Series([text]), form).notna().all()]


def _read(texts: Any, form: str) -> Any:
    if form != _ISO and "%y" not in form.lower():
        # Any leap year will do.
        texts, form = "2000 " + texts, f"%Y {form}"
    return pd.to_datetime(texts, format=form, errors="coerce", utc=True)


def _guess(text: str, *, dayfirst: bool) -> str | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        form: str | None = guess_datetime_format(text, dayfirst=dayfirst)
    return form


def _spelled(texts: Any, bare: Any, form: str, times: Floats, rows: Ints) -> list[list[str]]:
    if form == _ISO:
        longest = _ZONE.sub(r"\1", bare[bare.str.len().idxmax()])
        form = _guess(longest, dayfirst=False) or "%Y-%m-%d %H:%M:%S"
    zones = [_ZONE.search(text) for text in texts.iloc[rows]]
    offsets = [
        int(f"{zone[3]}60") * (60 * int(zone[4]) + int(zone[5] or 0)) if zone and zone[3] else 0
        for zone in zones
    ]
    local = as_dates(times + offsets).strftime(re.sub(" ?%[zZ]|Z$", "", form))
    return [[text + (zone[2] if zone else "") for text, zone in zip(local, zones, strict=True)]]


def _periods(texts: Any, pattern: re.Pattern[str]) -> Reading:
    """A period counts as its first day."""
    parts, times = texts.str.extract(pattern), np.full(len(texts), np.nan)
    numbers = parts.drop(columns="unit").astype(float)
    for unit, some in numbers.groupby(parts.unit.str.upper()):
        fields = {"Y": some.year.to_numpy(), _LETTERS[unit]: some.number.to_numpy()}
        if "day" in some:
            fields["u"] = some.day.fillna(1).to_numpy()
        times[some.index] = from_fields(fields)
    width = parts.number.dropna().str.len().min()
    return Reading(times, "dates", "", partial(_spelled_periods, texts, pattern, int(width)))


def _spelled_periods(
    texts: Any, pattern: re.Pattern[str], width: int, times: Floats, rows: Ints
) -> list[list[str]]:
    by_unit = {unit: to_fields(times, ["Y", letter, "u"]) for unit, letter in _LETTERS.items()}
    cells = []
    for i, cell in enumerate(texts.iloc[rows]):
        match = pattern.match(cell)
        assert match is not None
        year, number, day = (values[i] for values in by_unit[match["unit"].upper()].values())
        new = {"year": f"{year:04}", "number": f"{number:0{width}}", "day": str(day)}
        for name in sorted(new.keys() & match.groupdict().keys(), key=match.start, reverse=True):
            if match[name]:
                cell = cell[: match.start(name)] + new[name] + cell[match.end(name) :]
        cells.append(cell)
    return [cells]
