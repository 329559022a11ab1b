"""Observed against imputed values, column by column."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from rankfill._base.types import Bools
from rankfill._files.grid import cell_text
from rankfill._files.names import plain
from rankfill._files.table import Cells, are_known
from rankfill._report.figures import BLUE, MOST_PANELS, ORANGE, Picture, panels

# More make a panel unreadable.
_MOST_BARS, _MOST_BINS = 10, 30
# Positive values are drawn on a log scale if the largest is so many times the median.
_LONG_TAIL = 20


class Imputed(NamedTuple):
    """The values of an incomplete column."""

    name: str
    observed: Cells
    drawn: Cells
    """Of all the draws."""
    n_holes: int


def distribution_pictures(
    draws: Sequence[Mapping[str, Any]], is_imputed: Bools, source: str, title: str = ""
) -> list[Picture]:
    """One picture, if any column has both sorts of value.

    Each draw has the columns of the (rows, columns) `is_imputed`, and `source` describes them.
    """
    names, counts, columns = list(draws[0]), is_imputed.sum(axis=0), []
    incomplete = np.flatnonzero((counts > 0) & (counts < len(is_imputed)))
    for j in np.sort(incomplete[np.argsort(-counts[incomplete], kind="stable")[:MOST_PANELS]]):
        cells, holes = [np.asarray(draw[names[j]]) for draw in draws], is_imputed[:, j]
        observed, drawn = cells[0][~holes], np.concatenate([each[holes] for each in cells])
        # Cells that do not apply are neither.
        if (observed := observed[are_known(observed)]).size:
            columns.append(Imputed(names[j], observed, drawn, counts[j]))
    remark = f" The imputed values are {source}."
    if incomplete.size > MOST_PANELS:
        remark += f" These are the {len(columns)} least complete columns, of {incomplete.size:,}."
    plots = [partial(_compare, column) for column in columns]
    return [panels("Observed and imputed values", plots, remark, title)] if plots else []


def _compare(column: Imputed, ax: Axes) -> None:
    both = np.concatenate([column.observed, column.drawn])
    if both.dtype == object or np.unique(both).size <= _MOST_BARS:
        _bars(column, both, ax)
    else:
        _histograms(column, both[np.isfinite(both)], ax)
    ax.set_title(f"{plain(column.name, 22)}: {column.n_holes:,} imputed", loc="left", fontsize=9)


def _bars(column: Imputed, both: Cells, ax: Axes) -> None:
    labels = pd.Series(both).value_counts().index
    shown = sorted(labels[:_MOST_BARS], key=str if both.dtype == object else float)
    places = np.arange(len(shown))
    for cells, offset, colour in (column.observed, -0.2, BLUE), (column.drawn, 0.2, ORANGE):
        shares = pd.Series(cells).value_counts(normalize=True).reindex(shown, fill_value=0)
        ax.barh(places + offset, shares, 0.4, color=colour)
    names = [f"{label:.6g}" if isinstance(label, float) else cell_text(label) for label in shown]
    ax.set_yticks(places, [plain(name, 16) for name in names])
    ax.invert_yaxis()
    ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    if len(shown) < len(labels):
        ax.set_xlabel(f"the {len(shown)} commonest of {len(labels):,} labels")


def _histograms(column: Imputed, both: Cells, ax: Axes) -> None:
    count = int(np.clip(2 * np.sqrt(min(column.observed.size, column.drawn.size)), 8, _MOST_BINS))
    low, high = both.min(), both.max()
    if low > 0 and high > _LONG_TAIL * np.median(both):
        edges = np.geomspace(low, high, count + 1)
        ax.set_xscale("log")
    else:
        edges = np.linspace(low, high, count + 1)
        if not (both % 1).any():
            # Bins that hold unequal numbers of whole values would show a comb.
            width = np.ceil((high - low + 1) / count)
            edges = low - 0.5 + width * np.arange((high - low) // width + 2)
        ax.xaxis.set_major_locator(MaxNLocator(4))
    observed, drawn = (np.histogram(c, edges)[0] / c.size for c in (column.observed, column.drawn))
    ax.stairs(observed, edges, fill=True, color=BLUE, alpha=0.45)
    ax.stairs(drawn, edges, color=ORANGE, linewidth=1.5)
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
