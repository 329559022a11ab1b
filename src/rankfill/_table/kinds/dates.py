"""Dates as predictors. In a block, a date is the seconds from 1970 on its local clock.

It becomes a trend, and a cosine and a sine for each cycle of the calendar that the data can show.
The trend is flat beyond the dates of the fit, so that a later row looks to every model like a
recent one, unless a predictor has found that it goes on.
"""

from dataclasses import dataclass

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._table import Block, ColumnSummary, Observed
from rankfill._table.sampling import row_budget, sample

_SECONDS = {"year": 365.2425 * 86_400, "week": 7 * 86_400, "day": 86_400}
# A cycle must be seen to repeat, or it is confounded with the trend. It needs three phases.
_FEWEST_PERIODS, _FEWEST_PHASES = 1.5, 2.9
# Evenly spread dates then have a variance of 1, as a contrast has.
_TREND_RANGE = 12**0.5
# A placeholder such as 9999-12-31 lies far beyond these quantiles, and must not squash the trend.
_BULK = 0.05, 0.95
# A date follows another if the time between them varies by less than this share of its own spread.
_CLOSE = 0.5


@dataclass(frozen=True)
class Calendar:
    """One column of dates."""

    column: int
    first: float
    last: float
    """The ends of the trend, in seconds."""
    cycles: list[str]
    since: int | None = None
    """An earlier column that this one follows closely, as a delivery does an order.

    The trend is then the time between the two, which two trends that end would lose.
    """
    goes_on: bool = False
    """Whether the trend goes on after `last`, for as long again as the dates of the fit."""

    @property
    def is_consistent(self) -> bool:
        """Whether the cycles are known, and the trend has a length."""
        return self.first < self.last and set(self.cycles) <= _SECONDS.keys()

    def names(self, name: str) -> list[str]:
        """Name the working columns."""
        pairs = [f"{part}({name}, {cycle})" for cycle in self.cycles for part in ("cos", "sin")]
        return [f"trend({name})", *pairs]

    def places(self, block: Block) -> Floats:
        """Return (n,) where the rows are, with the fit's from 0 to 1; NaN where that is unknown."""
        origins = 0.0 if self.since is None else block.column(self.since)
        return (block.column(self.column) - origins - self.first) / (self.last - self.first)

    def trend(self, places: Floats) -> Floats:
        """Return the first working column."""
        places = np.nan_to_num(places, nan=0.5).clip(0, 1 + self.goes_on)
        return np.asarray((places - 0.5) * _TREND_RANGE)

    def seconds(self, trend: Floats) -> Floats:
        """Undo `places` and `trend`."""
        return self.first + (trend / _TREND_RANGE + 0.5) * (self.last - self.first)

    def working(self, block: Block) -> Floats:
        """Return (n, working columns) for the rows that have a date."""
        periods = np.array([_SECONDS[cycle] for cycle in self.cycles])
        turns = np.nan_to_num(block.column(self.column))[:, None] % periods / periods
        pairs = np.exp(2j * np.pi * turns).view(np.float64)
        return np.column_stack([self.trend(self.places(block)), pairs])


def calendars(table: Observed, columns: Ints, summary: ColumnSummary) -> list[Calendar]:
    """Describe some columns of dates from a sample of the rows."""
    if not columns.size:
        return []
    learned: list[Calendar] = []
    counts = summary.count[columns]
    cells = sample(table, row_budget(1) * table.n_rows / counts.clip(min=1).max(), 0)
    for j in columns.tolist():
        seconds = cells.column(j)
        first, last = _ends(seconds, summary.low[j], summary.high[j])
        step = np.diff(np.unique(seconds[~np.isnan(seconds)])).min(initial=np.inf)
        cycles = [
            cycle
            for cycle, period in _SECONDS.items()
            if _FEWEST_PHASES * step <= period <= (last - first) / _FEWEST_PERIODS
        ]
        calendar = Calendar(j, first, last, cycles)
        for leader in (each.column for each in learned if each.since is None):
            lags = seconds - cells.column(leader)
            is_known = 2 * np.isfinite(lags).sum() > np.isfinite(seconds).sum()
            if is_known and np.ptp(_bulk(lags)) < _CLOSE * np.ptp(_bulk(seconds)):
                calendar = Calendar(j, *_ends(lags), cycles, leader)
        learned.append(calendar)
    return learned


def _bulk(values: Floats) -> Floats:
    return np.asarray(np.nanquantile(values, _BULK))


def _ends(values: Floats, *extremes: float) -> tuple[float, float]:
    if np.isnan(values).all():
        return 0.0, 1.0
    low, high = _bulk(values)
    values, reach = np.append(values, extremes), 3 * (high - low) or np.inf
    near = values[(values >= low - reach) & (values <= high + reach)]
    return float(near.min()), float(max(near.max(), near.min() + 1))
