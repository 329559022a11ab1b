"""The rows that a series lacks, where its times lie on a regular grid."""

from typing import Any, NamedTuple

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._table.calendars.fields import DAY, as_dates, first_days
from rankfill._table.timeline import Timeline

# A grid allows this share of jitter in a step, and of steps that do not fit it.
_TOLERANCE = 0.1
# A grid with more absent rows for each present one is mostly imagined.
_MOST_ABSENT = 10
_BY_CHANCE = 0.05


class Absent(NamedTuple):
    """Rows in the order of a timeline."""

    after: Ints
    """The place in the timeline of the last row before each."""
    times: Floats


def absent_rows(timeline: Timeline) -> Absent | None:
    """Return those between the first and the last row of each series; None without a grid."""
    times, inside = timeline.times, ~timeline.begins[1:]
    months = _months(times) if timeline.are_dates else None
    axis = times if months is None else months
    if not inside.any():
        return None
    steps = np.diff(axis) * inside
    if not (step := np.quantile(steps[inside], 0.5, method="lower")):
        return None
    ratios = steps / steps[np.abs(steps / step - 1) < _TOLERANCE].mean()
    counts = (np.round(ratios) - 1).clip(min=0)
    is_off = np.abs(ratios - counts - 1) > _TOLERANCE
    if is_off[inside].mean() > _TOLERANCE or counts.sum() > _MOST_ABSENT * times.size:
        return None
    after = np.repeat(np.arange(counts.size), counts.astype(np.intp))
    ranks = np.arange(after.size) - np.searchsorted(after, after) + 1
    if not timeline.are_dates:
        return Absent(after, _between(times, after, ranks / (counts[after] + 1)))
    points = axis[after] + ranks * step
    kept = np.ones(after.size, bool)
    for cycle in (DAY, 7 * DAY) if months is None else (12,):
        if (n_slots := round(cycle / step)) > 1 and n_slots * step == cycle:
            present, absent = (
                np.round((each - axis[0]) / step).astype(np.intp) % n_slots
                for each in (axis, points[kept])
            )
            kept[kept.copy()] = ~_are_closed(present, absent, n_slots)
    if months is not None:
        points = times[after] + DAY * (first_days(points) - first_days(months[after]))
    return Absent(after[kept], points[kept])


def _months(times: Floats) -> Floats | None:
    """Number the months, if all dates are on one day of theirs, or on the last."""
    # A zone's offset can move a date to the day before.
    days = np.floor(times / DAY + 0.5)
    if np.unique(days[:100]).size < np.unique(times[:100]).size:
        return None
    for dates in (as_dates((days + later) * DAY) for later in (1, 0)):
        if dates.day.nunique() == 1:
            return np.asarray(12 * (dates.year - 1970) + dates.month - 1, np.float64)
    return None


def _between(times: Floats, after: Ints, shares: Floats) -> Any:
    """Interpolate, to no more decimals than the times have."""
    decimals = next((k for k in range(12) if (np.round(times, k) == times).all()), 12)
    return np.round(times[after] + shares * (times[after + 1] - times[after]), decimals)


def _are_closed(present: Ints, absent: Ints, n_slots: int) -> Bools:
    """Tell which absent rows are in slots that never have one, such as weekends or nights."""
    is_unseen = np.bincount(present, minlength=n_slots)[absent] == 0
    others = np.count_nonzero(~is_unseen)
    rate = (others + 1) / (others + present.size + 2)
    chances = n_slots * rate ** np.bincount(absent, minlength=n_slots)[absent]
    return np.asarray(is_unseen & (chances < _BY_CHANCE))
