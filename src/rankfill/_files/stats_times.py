"""In SPSS, Stata and SAS, a time is a number that only its display format marks as one."""

import re
from typing import Any

import numpy as np

from rankfill._base.types import Floats
from rankfill._files.stored import Variable

_DAY = 86_400
_SPSS_EPOCH, _EPOCH = np.datetime64("1582-10-14"), np.datetime64("1960-01-01")
_EARLIEST, _LATEST = np.datetime64("0001-01-01"), np.datetime64("9999-12-31T23:59:59.999")
_WIDTH = r"\d*\.?\d*"
# For each program: the formats, what they show, and the seconds in one unit.
_FORMATS: dict[str, list[tuple[str, str, float]]] = {
    "SPSS": [
        (rf"([AEJS]?DATE|MOYR|QYR|WKYR){_WIDTH}", "date", 1),
        (rf"(DATETIME|YMDHMS){_WIDTH}", "datetime", 1),
        (rf"[DM]?TIME{_WIDTH}", "duration", 1),
    ],
    "Stata": [(r"%-?t?d.*", "date", _DAY), (r"%-?t[cC].*", "datetime", 0.001)],
    "SAS": [
        (
            r"(DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM[A-Z]*|EURDFDT"
            rf"|(B|E|IS)8601(D[NTXZ]|LX)){_WIDTH}",
            "datetime",
            1,
        ),
        (
            r"(DATE|DAY|DOWNAME|JULDAY|JULIAN|MONNAME|MONTH|MONYY|QTRR?|WEEK(DAT[EX]|DAY|[UVW])"
            r"|WORDDAT[EX]|YEAR|YYMON|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|NLDATE[A-Z]*"
            rf"|EURDF(DD|DE|MY|WDX|WKX)|(B|E|IS)8601DA){_WIDTH}",
            "date",
            _DAY,
        ),
        (rf"(TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|(B|E|IS)8601(T[MXZ]|LZ)){_WIDTH}", "duration", 1),
    ],
}
# Stata also counts these from 1960. Its year has 52 weeks, of which the last is longer.
_STATA_PERIOD, _PERIODS_IN_A_YEAR = (
    re.compile(r"%-?t([hqmw]).*"),
    {"h": 2, "q": 4, "m": 12, "w": 52},
)


def as_times(numbers: Floats, variable: Variable) -> Any:
    """The dates, times or durations that the numbers stand for, or None if they are numbers."""
    program, shown = variable.file_format.split()[0], variable.display_format or ""
    if program == "Stata" and (period := _STATA_PERIOD.fullmatch(shown)):
        return _first_days(numbers, _PERIODS_IN_A_YEAR[period[1]])
    for pattern, kind, seconds in _FORMATS[program]:
        if not re.fullmatch(pattern, shown.upper() if program == "SAS" else shown):
            continue
        # As seconds since 1582, a float is exact to some microseconds only.
        spans = _whole(np.round(numbers * (seconds * 1000)), "ms")
        if kind == "duration":
            return spans
        times = _checked((_SPSS_EPOCH if program == "SPSS" else _EPOCH) + spans)
        return times.astype("datetime64[D]") if kind == "date" else times
    return None


def _first_days(periods: Floats, in_a_year: int) -> Any:
    years, within = np.divmod(np.floor(periods), in_a_year)
    months, days = (0, 7 * within) if in_a_year == 52 else (within * (12 // in_a_year), 0 * within)
    return _checked(
        _EPOCH.astype("datetime64[M]") + _whole(12 * years + months, "M") + _whole(days, "D")
    )


def _whole(counts: Floats, unit: str) -> Any:
    if (np.abs(counts) > 2**50).any():
        raise OverflowError
    return counts.astype(f"timedelta64[{unit}]")


def _checked(times: Any) -> Any:
    if ((times < _EARLIEST) | (times > _LATEST)).any():
        raise OverflowError
    return times
