"""The order that a file's times give its rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from rankfill._base.types import Ints
from rankfill._table.absent import Absent, absent_rows
from rankfill._table.calendars import Reading
from rankfill._table.calendars.fields import as_dates
from rankfill._table.timeline import RepeatedTimeError, Timeline


@dataclass(frozen=True)
class Order:
    """The rows' places in time."""

    # What the model calls the time, and the file's columns that hold it.
    name: Any
    columns: list[str]
    reading: Reading
    # Each row's series, in a panel.
    units: Any
    timeline: Timeline

    @classmethod
    def of(
        cls, columns: list[str], reading: Reading, units: Any, place: Callable[[int], str]
    ) -> "Order":
        """Check that each series has each time once. Without `columns`, the times count rows."""
        are_dates = reading.kind == "dates"
        try:
            timeline = Timeline.of(reading.times, series_numbers(units), place, are_dates=are_dates)
        except RepeatedTimeError as error:
            cure = "If the rows are of several series, name their column with --group; else keep"
            raise ValueError(f"{error} {cure if units is None else 'Keep'} one of them.") from None
        return cls(",".join(columns) or "rows", columns, reading, units, timeline)

    @cached_property
    def absent(self) -> Absent | None:
        """The rows that the series lack, if the times lie on a regular grid."""
        return absent_rows(self.timeline) if self.columns else None

    def stamps(self, rows: Any) -> Any:
        """The times of these rows as a pandas index, of dates if they are such."""
        times = self.reading.times[rows]
        return as_dates(times) if self.timeline.are_dates else pd.Index(times)

    def index(self, rows: Any) -> Any:
        """The index by which an estimator knows the order of these rows."""
        if self.units is None:
            return self.stamps(rows).rename(self.name)
        return pd.MultiIndex.from_arrays(
            [self.units[rows], self.stamps(rows)], names=[None, self.name]
        )


def series_numbers(units: Any) -> Ints | None:
    """Number the series of a panel."""
    return None if units is None else pd.factorize(units)[0]
