"""Numbers, and the dates that they may stand for, such as 201605 and 05.2016."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._table.calendars.fields import from_fields, to_fields
from rankfill._table.calendars.reading import Reading

_USUAL = ("%Y%m", "%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%m.%Y", "%Y.%m")
# Too many plain numbers fit these.
_UNUSUAL = ("%y%m%d", "%d%m%Y", "%m%d%Y", "%Y%V", "%Y%j", "%Y%q", "%Y.%q", "%Y")
_WIDTHS = {"Y": 4, "j": 3, "q": 1}
_FIRST_YEAR, _LAST_YEAR = 1800, 2199
# A form is tried on all cells only if it fits some of so many.
_CELLS_TRIED = 50


def numeral_readings(numbers: Floats) -> Iterator[Reading]:
    """Yield the numbers as they are, and then the forms of dates that some of them have."""
    yield Reading(numbers, "numbers", "", _plainly)
    some = numbers[:: numbers.size // _CELLS_TRIED + 1]
    for form in (*_USUAL, *_UNUSUAL):
        if not np.isnan(_dates(some, form)).all():
            # A reader drops the last zero of 1.2020, and 1.2 is then more likely a number.
            is_unusual = form in _UNUSUAL or ("." in form and _have_spare_zeros(numbers, form))
            yield Reading(_dates(numbers, form), "dates", form, partial(_spelled, form), is_unusual)


def _dates(numbers: Floats, form: str) -> Floats:
    digits = np.where(np.abs(numbers) < 1e15, numbers, np.nan) * 10.0 ** _decimals(form)
    rest = np.where(np.abs(digits - np.round(digits)) < 1e-6, np.round(digits), np.nan)
    fields = {}
    first, *others = re.findall("%(.)", form)
    for letter in reversed(others):
        rest, fields[letter] = np.divmod(rest, 10 ** _WIDTHS.get(letter, 2))
    fields[first] = rest
    if (years := fields.get("Y")) is not None:
        fields["Y"] = np.where((years >= _FIRST_YEAR) & (years <= _LAST_YEAR), years, np.nan)
    return from_fields(fields)


def _decimals(form: str) -> int:
    return _WIDTHS.get(form[-1], 2) if "." in form else 0


def _have_spare_zeros(numbers: Floats, form: str) -> bool:
    shorter = np.round(numbers, _decimals(form) - 1)
    return np.allclose(shorter, numbers, rtol=0, atol=1e-9, equal_nan=True)


def _plainly(times: Floats, _: Ints) -> list[list[str]]:
    return [[repr(time).removesuffix(".0") for time in times.tolist()]]


def _spelled(form: str, times: Floats, _: Ints) -> list[list[str]]:
    fields = to_fields(times, re.findall("%(.)", form))
    template = re.sub("%(.)", lambda field: f"{{:0{_WIDTHS.get(field[1], 2)}}}", form)
    return [list(map(template.format, *fields.values()))]
