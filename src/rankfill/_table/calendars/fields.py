"""Dates from their fields, and back. A field is known by its letter in `strftime`."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from rankfill._base.types import Floats

DAY = 86_400
# The letters q and h are ours, for a quarter and a half of the year.
_MONTHS_IN = {"m": 1, "q": 3, "h": 6}
_RANGES = {"Y": (1, 9999), "y": (0, 99), "m": (1, 12), "q": (1, 4), "h": (1, 2), "V": (1, 53)}
_RANGES |= {"u": (1, 7), "j": (1, 366), "d": (1, 31), "H": (0, 24), "M": (0, 59), "S": (0, 60)}
# POSIX takes two digits up to these for a year after 2000.
_LAST_SHORT_YEAR = 68


def from_fields(fields: Mapping[str, Floats]) -> Floats:
    """Return the seconds of the first moment with these fields; NaN where there is none."""
    valid = np.all([_is_valid(letter, values) for letter, values in fields.items()], axis=0)
    known = {letter: np.where(valid, values, 1) for letter, values in fields.items()}
    years = known["Y"] if "Y" in known else full_years(np.where(valid, known["y"], np.nan))
    months = 12 * (np.nan_to_num(years) - 1970)
    months += sum((known.get(letter, 1) - 1) * size for letter, size in _MONTHS_IN.items())
    days, end = first_days(months), first_days(months + (1 if "d" in known else 12))
    if "V" in known:
        # ISO 8601: a week belongs to the year of its Thursday, and 1970 began on one.
        thursdays = days + -days % 7 + 7 * (known["V"] - 1)
        valid &= thursdays < end
        days = thursdays - 4 + known.get("u", 1)
    else:
        days += known.get("d", known.get("j", 1)) - 1
        valid &= days < end
    clock = 3600 * known.get("H", 0) + 60 * known.get("M", 0) + known.get("S", 0)
    return np.where(valid, days * DAY + clock, np.nan)


def to_fields(times: Floats, letters: Collection[str]) -> dict[str, Any]:
    """Undo `from_fields`."""
    dates = as_dates(times)
    weeks = dates.isocalendar()
    years = weeks.year if "V" in letters else dates.year
    fields = {"Y": years, "y": years % 100, "V": weeks.week, "u": weeks.day, "j": dates.day_of_year}
    fields |= {"d": dates.day, "H": dates.hour, "M": dates.minute, "S": dates.second}
    fields |= {letter: (dates.month - 1) // size + 1 for letter, size in _MONTHS_IN.items()}
    return {letter: fields[letter].tolist() for letter in letters}


def as_dates(times: Floats) -> Any:
    """Return seconds as a pandas index."""
    return pd.DatetimeIndex(np.round(times * 1e6).astype("datetime64[us]"))


def first_days(months: Floats) -> Floats:
    """Return the days on which these months begin. Both are counted from 1970."""
    return months.astype(np.int64).astype("datetime64[M]").astype("datetime64[D]").astype(float)


def full_years(short: Floats) -> Floats:
    """Give years of two digits the centuries that keep them closest together."""
    if not (distinct := np.unique(short[~np.isnan(short)])).size:
        return short
    last = distinct[np.diff(distinct, append=distinct[0] + 100).argmax()]
    return np.asarray(last + (2000 if last <= _LAST_SHORT_YEAR else 1900) - (last - short) % 100)


def _is_valid(letter: str, values: Floats) -> Any:
    low, high = _RANGES[letter]
    return (values >= low) & (values <= high) & ((values == np.floor(values)) | (letter == "S"))
