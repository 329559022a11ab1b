"""Signs that a file needs an option: codes for holes, ids among the numbers, and time order."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from rankfill._base.types import Floats
from rankfill._files.grid import number_text
from rankfill._files.names import counted, listed, quoted
from rankfill._files.table import Table
from rankfill._files.times import read_times
from rankfill._table.codes import NINES

# A rarer extreme is no code unless it looks like one, and fewer other levels give no scale for it.
_FEWEST_REPEATS, _FEWEST_OTHERS = 3, 5
# A long tail has wide gaps too, but none wider than so many of the steps before it.
_NEARBY_STEPS = 10
# In units of asinh, this is a factor of about a thousand.
_FAR_BELOW_INTENSITIES = 7.0
# The search for time order reads only so much of a table, and in fewer rows chance can feign it.
_ROWS_TRIED, _COLUMNS_TRIED, _FEWEST_ROWS = 2000, 100, 20
# Above this autocorrelation, the previous row is a better guess than the mean.
_ALIKE = 0.5
_NINES = re.compile(NINES)
_ID_NAME = re.compile(r"(?:.*[ _.])?(?:id|index|row|no|nr|number|sample|date|timestamp)", re.I)


def suspicions(table: Table, *, check_ids: bool = True, check_time: bool = True) -> Iterator[str]:
    """Sentences on numbers that are probably no measurements, and on dates."""
    if sparse.issparse(table.values) or not table.values.size:
        return
    names = [name for name in table.numeric if name not in table.labels]
    values = table.numbers(names)
    for code, columns in hole_codes(values).items():
        text, count = number_text(code), int((values[:, columns] == code).sum())
        yield (
            f"{text} stands far from the other values, in {counted(count, 'cell')} of "
            f"{listed(names[j] for j in columns)}. If it marks a missing value, give --na {text}."
        )
    if not check_ids:
        return
    if counters := [name for j, name in enumerate(names) if _counts_rows(name, values[:, j])]:
        yield (
            f"Counted as a measurement, though it looks like an id or a date: {listed(counters)}. "
            "--id COLUMN keeps a column out of the model."
        )
    if check_time and names and table.order is None and table.n_rows >= _FEWEST_ROWS:
        yield from _time_advice(table, values[:_ROWS_TRIED, :_COLUMNS_TRIED])


def hole_codes(values: Floats) -> dict[float, list[int]]:
    """Each likely code of an (n, d) table, as −200 among concentrations, with its columns."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    codes: dict[float, list[int]] = {}
    for ends in (low, high):
        counts = (values == ends).sum(axis=0)
        for code, columns in pd.Series(ends)[low < high].groupby(ends[low < high]).groups.items():
            # A value may be repeated across the columns as well as within one.
            fewest = 1 if _NINES.fullmatch(number_text(code)) else _FEWEST_REPEATS
            if counts[columns].sum() < fewest:
                continue
            isolated = [j for j in columns if _is_isolated(code, values[:, j])]
            # A top that other columns reach in the ordinary way is a ceiling.
            if counts[isolated].sum() >= fewest and (code <= 0 or 2 * len(isolated) > len(columns)):
                alone = [j for j in columns if code < 0 and (values[:, j] < 0).sum() == counts[j]]
                codes[code] = sorted({*isolated, *alone, *codes.get(code, [])})
    return codes


def _is_isolated(code: float, column: Floats) -> bool:
    """Whether the gap to the other values is wider than their spread and their steps explain."""
    others = column[(column != code) & ~np.isnan(column)]
    levels = np.unique(others)
    if levels.size < _FEWEST_OTHERS:
        return bool(_NINES.fullmatch(number_text(code))) and np.abs(others).max() < abs(code) / 2
    if code <= 0 and np.arcsinh(others.min()) > _FAR_BELOW_INTENSITIES:
        return True
    nearby = (levels if code < levels[0] else levels[::-1])[: _NEARBY_STEPS + 1]
    steps = _NEARBY_STEPS * np.ptp(nearby) / (nearby.size - 1)
    return bool(abs(nearby[0] - code) > max(np.ptp(np.quantile(others, [0.25, 0.75])), steps))


def _counts_rows(name: str, column: Floats) -> bool:
    if len(column) < 3 or column[0] % 1 or (column[:100] % 1).any():
        return False
    only_rises = len(column) >= 10 and bool((np.diff(column) > 0).all())
    return only_rises or bool(_ID_NAME.fullmatch(name))


def _time_advice(table: Table, values: Floats) -> Iterator[str]:
    """A sentence, if a column holds dates and neighbouring rows of the first `values` are alike."""
    for name, cells in table.carried.items():
        if cells.dtype != object or not any(map(str.isdigit, cells[0])):
            continue
        try:
            times, form = read_times(cells[: len(values)], ".", str)
        except ValueError:
            continue
        if form and max(map(_autocorrelation, (values, values[np.argsort(times)]))) > _ALIKE:
            panel = ", and --group for the series" * (np.unique(times).size < times.size)
            yield (
                f"Neighbouring rows are alike, and {quoted(name)} holds dates. Give --time "
                f"{quoted(name)}{panel}, for better fills and for scores that hold on later rows."
            )
            return


def _autocorrelation(values: Floats) -> float:
    """The median over the columns, at a lag of one row."""
    seen = ~np.isnan(values)
    centred = np.where(seen, values - np.nansum(values, axis=0) / seen.sum(axis=0).clip(min=1), 0)
    squares = ((centred[1:] ** 2 + centred[:-1] ** 2) * (seen[1:] & seen[:-1])).sum(axis=0) / 2
    return float(np.median((centred[1:] * centred[:-1]).sum(axis=0) / (squares + 1e-300)))
