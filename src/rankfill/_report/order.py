"""Rows in time order: the advice to say so, and plots of the filled series."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._files.names import quoted
from rankfill._files.table import Table
from rankfill._files.times import read_times

_ROWS_TRIED, _FEWEST_ROWS, _COLUMNS_TRIED = 2000, 20, 100
# The median correlation of a cell with the next row's.
_ALIKE = 0.5
_MOST_PLOTS, _ROWS_SHOWN, _LEVEL = 4, 200, 0.9
_BLUE, _ORANGE = "#0072B2", "#D55E00"


def time_advice(table: Table) -> list[str]:
    """A sentence, if a column holds dates and neighbouring rows are alike."""
    if table.order is not None or table.long or table.n_rows < _FEWEST_ROWS:
        return []
    numbers = [name for name in table.numeric if name not in table.labels][:_COLUMNS_TRIED]
    for name, cells in table.carried.items():
        if cells.dtype != object or not any(map(str.isdigit, cells[0])) or not numbers:
            continue
        try:
            times, form = read_times(cells[:_ROWS_TRIED], ".", str)
        except ValueError:
            continue
        values = table.values[:_ROWS_TRIED, [table.numeric.index(own) for own in numbers]]
        if form and max(_likeness(values), _likeness(values[np.argsort(times)])) > _ALIKE:
            panel = ", and --group for the series" * (np.unique(times).size < times.size)
            return [
                f"Neighbouring rows are alike, and {quoted(name)} holds dates. Give --time "
                f"{quoted(name)}{panel}, for better fills and for scores that hold on later rows."
            ]
    return []


def _likeness(values: Floats) -> float:
    seen = ~np.isnan(values)
    centred = np.where(seen, values - np.nansum(values, axis=0) / seen.sum(axis=0).clip(min=1), 0)
    squares = ((centred[1:] ** 2 + centred[:-1] ** 2) * (seen[1:] & seen[:-1])).sum(axis=0) / 2
    return float(np.median((centred[1:] * centred[:-1]).sum(axis=0) / (squares + 1e-300)))


def series_plans(model: Any, table: Table) -> Iterator[tuple[str, str, Callable[..., Any]]]:
    """A plot for each of the columns with the most holes, around its longest gap."""
    if (order := table.order) is None or not hasattr(model, "interval"):
        return
    timeline, counts = order.timeline, np.isnan(table.values).sum(axis=0)
    counts *= (counts < table.n_rows) & np.array(
        [
            model.kinds_[n] not in ("category", "time") and n not in table.labels
            for n in table.numeric
        ]
    )
    if not counts.any():
        return
    X = table.matrix()
    fills, ends = model.transform(X), model.interval(X, _LEVEL)
    series = np.cumsum(timeline.begins)
    for j in (j for j in np.argsort(-counts, kind="stable")[:_MOST_PLOTS] if counts[j]):
        holes = np.isnan(table.values[timeline.order, j])
        runs = np.cumsum(~holes | timeline.begins)
        gap = np.flatnonzero(holes & (runs == np.bincount(runs, holes).argmax()))
        middle, half = gap[gap.size // 2], max(_ROWS_SHOWN // 2, gap.size)
        places = np.arange(max(middle - half, 0), min(middle + half, table.n_rows))
        rows = timeline.order[places[series[places] == series[middle]]]
        own = fills.iloc[:, j].to_numpy(float) if hasattr(fills, "iloc") else fills[:, j]
        yield (
            f"{table.numeric[j]} in time"
            + ("" if order.units is None else f": {order.units[rows[0]]}"),
            f"Around its longest gap. Fills are orange, inside their {_LEVEL:.0%} interval.",
            partial(_series, table, j, rows, own, [end[:, j] for end in ends]),
        )


def _series(table: Table, j: int, rows: Ints, fills: Floats, ends: list[Floats], ax: Any) -> None:
    assert table.order is not None
    x, holes = table.order.times[rows], np.isnan(table.values[rows, j])
    if table.order.are_dates:
        from matplotlib.dates import ConciseDateFormatter

        x = (x * 1000).astype("datetime64[ms]")
        ax.xaxis_date()
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    ax.fill_between(x, ends[0][rows], ends[1][rows], color=_ORANGE, alpha=0.25, linewidth=0)
    ax.plot(x, fills[rows], color=_BLUE, linewidth=0.8)
    ax.plot(x[holes], fills[rows][holes], ".", color=_ORANGE, markersize=4)
