"""The order of a table's rows in time, and windows of consecutive rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from rankfill._base.types import Bools, Floats, Ints


class Window(NamedTuple):
    """Some rows in time order, of which the core is answered for, and the rest are its halo."""

    rows: Ints
    steps: Floats
    is_core: Bools
    times: Floats
    series: Ints
    """Each row's unit in a panel, numbered from 0."""


@dataclass(frozen=True, eq=False)
class Timeline:
    """One series, or a panel of them one after the other. The fields are (n,), in that order."""

    order: Ints
    """The rows of the table."""
    times: Floats
    begins: Bools
    """Where a series does."""
    are_dates: bool = False
    """Whether the times are seconds from 1970."""

    @classmethod
    def of(
        cls, times: Floats, units: Ints | None, place: Callable[[int], str], are_dates: bool = False
    ) -> Self:
        """Order the rows. `place` says where a row is, for a message."""
        for row in np.flatnonzero(~np.isfinite(times)).tolist():
            raise ValueError(
                f"The time in {place(row)} is missing. Fill it in, or leave the row out."
            )
        units = np.zeros(times.size, np.intp) if units is None else units
        order = np.lexsort((times, units))
        begins = np.diff(units[order], prepend=-2) != 0
        for i in np.flatnonzero((np.diff(times[order]) == 0) & ~begins[1:]).tolist():
            raise RepeatedTimeError(
                f"The time in {place(order[i + 1])} repeats that in {place(order[i])}."
            )
        return cls(order, times[order], begins, are_dates)

    @property
    def usual_step(self) -> float:
        """The median time between two rows of a series."""
        steps = np.diff(self.times)[~self.begins[1:]]
        return float(np.median(steps)) if steps.size else 1.0

    def window(self, places: Ints, unit: float, is_core: Bools | None = None) -> Window:
        """Return the rows at these rising places. After a jump, they begin a new series."""
        steps = np.diff(self.times[places], prepend=0) / unit
        steps[self.begins[places] | (np.diff(places, prepend=-2) > 1)] = np.inf
        is_core = np.ones(places.size, bool) if is_core is None else is_core
        series = np.searchsorted(np.flatnonzero(self.begins), places, side="right") - 1
        return Window(self.order[places], steps, is_core, self.times[places], series)

    def around(self, places: Ints, reach: int, unit: float) -> Window:
        """Return the rows at these rising places, with `reach` rows of their series either side."""
        firsts = np.append(np.flatnonzero(self.begins), self.order.size)
        series = np.searchsorted(firsts, places, side="right")
        starts = np.maximum(places - reach, firsts[series - 1])
        stops = np.minimum(places + reach + 1, firsts[series])
        starts[1:] = np.maximum(starts[1:], stops[:-1])
        sizes = stops - starts
        wide = np.arange(sizes.sum()) + np.repeat(starts - np.cumsum(sizes) + sizes, sizes)
        return self.window(wide, unit, np.isin(wide, places))

    def runs(self, length: int) -> Iterator[Ints]:
        """Yield all places, so many at a time."""
        for start in range(0, self.order.size, length):
            yield np.arange(start, min(start + length, self.order.size))

    def stretches(self, count: int) -> Ints:
        """Number each row of the table by its stretch of time, which all series share."""
        ranks = np.searchsorted(np.sort(self.times), self.times)
        stretches = np.empty(self.order.size, np.intp)
        stretches[self.order] = np.unique(ranks * count // ranks.size, return_inverse=True)[1]
        return stretches


class RepeatedTimeError(ValueError):
    """The caller knows how a panel is asked for."""


def as_numbers(times: Any) -> Floats | None:
    """Return numbers as they are, and dates or durations in seconds; None for anything else."""
    import pandas as pd

    index = pd.Index(times)
    if isinstance(index, pd.CategoricalIndex):
        index = pd.Index(np.asarray(index))
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if isinstance(index.dtype, pd.ArrowDtype) and index.dtype.kind in "mM":
        index = index.astype(object)
    if index.dtype == object:
        held = pd.api.types.infer_dtype(index)
        if held in ("date", "datetime"):
            index = pd.to_datetime(index, utc=True)
        elif held == "timedelta":
            index = pd.to_timedelta(index)
    if isinstance(index, pd.DatetimeIndex):
        index = (index.tz_convert(None) if index.tz else index) - pd.Timestamp(0).as_unit("s")
    if isinstance(index, pd.TimedeltaIndex):
        return np.asarray(index.to_numpy() / np.timedelta64(1, "s"), np.float64)
    if index.inferred_type in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
        return np.asarray(index.to_numpy(np.float64, na_value=np.nan))
    return None
