"""Signs that a file needs an option: codes for holes, ids, angles, and time order."""

import math
import re
import shlex
from collections.abc import Iterator

import numpy as np

from rankfill._base.types import Floats
from rankfill._files.codes import advice
from rankfill._files.grid import number_text
from rankfill._files.names import counted, listed, quoted
from rankfill._files.table import Table, with_nan
from rankfill._report.likely_angles import is_likely_angle
from rankfill._report.likely_codes import hole_codes
from rankfill._table.calendars import read_times
from rankfill._table.kinds.angles import TURN

# A long file is searched for codes if it spans no more cells than this.
_MOST_MADE_DENSE = 20_000_000
# The search for time order reads only so much of a table, and in fewer rows chance can feign it.
_ROWS_TRIED, _COLUMNS_TRIED, _FEWEST_ROWS = 2000, 100, 20
# Dates that are written as numbers stand among so many first columns.
_FIRST_COLUMNS = 3
# Above this autocorrelation, the previous row is a better guess than the mean.
_ALIKE = 0.5
_ID_NAME = re.compile(
    r"(?i:(?:.*[ _.])?(?:id|index|row|no|nr|number|sample|date|timestamp)|id[ _.].*)|.*[a-z]I[Dd]"
)


def suspicions(table: Table, *, check_ids: bool = True, check_time: bool = True) -> Iterator[str]:
    """Sentences on numbers that are probably no measurements, and on dates."""
    cells = math.prod(table.values.shape)
    if not cells or (table.long and cells > _MOST_MADE_DENSE):
        return
    names = [name for name in table.numeric if name not in table.labels]
    values = with_nan(table.numbers(names))
    yield from _code_notes(table, names, values)
    if not check_ids:
        return
    yield from _angle_notes(table, names, values)
    if table.long:
        return
    if counters := [name for j, name in enumerate(names) if _counts_rows(name, values[:, j])]:
        yield (
            f"Counted as a measurement, though it looks like an id or a date: {listed(counters)}. "
            "--id COLUMN keeps a column out of the model."
        )
    if check_time and names and table.order is None and table.n_rows >= _FEWEST_ROWS:
        yield from _time_advice(table, values[:_ROWS_TRIED, :_COLUMNS_TRIED])


def _code_notes(table: Table, names: list[str], values: Floats) -> Iterator[str]:
    for code, columns in hole_codes(values).items():
        text, counts = number_text(code), (values == code).sum(axis=0)
        named = [names[j] for j in columns]
        spared = [names[j] for j in np.setdiff1d(np.flatnonzero(counts), columns)]
        spared += [name for name, labels in table.labels.items() if text in labels]
        keys = filter(None, [*table.ids, table.group])
        spared += [name for name in keys if (table.carried[name] == text).any()]
        yield (
            f"{text} stands apart from the other values, in "
            f"{counted(int(counts[columns].sum()), 'cell')} of {listed(named, 8)}. If it marks a "
            f"missing value, give {advice(text, named, spared, is_transposed=table.transposed)}."
        )


def _angle_notes(table: Table, names: list[str], values: Floats) -> Iterator[str]:
    rows = slice(None) if table.order is None else table.order.timeline.order
    highs = np.fmax.reduce(values, initial=0)
    for j in np.flatnonzero((highs > TURN / 2) & (highs <= TURN)):
        if names[j] not in table.kinds and is_likely_angle(names[j], values[rows, j]):
            kind = shlex.quote(f"{names[j]}=angle")
            yield (
                f"{quoted(names[j])} looks like a direction in degrees. As a plain number, halfway "
                f"from 350 to 10 is 180. If it is one, give --kind {kind}."
            )


def _counts_rows(name: str, column: Floats) -> bool:
    if len(column) < 3 or column[0] % 1 or (column[:100] % 1).any():
        return False
    only_rises = len(column) >= 10 and bool((np.diff(column) > 0).all())
    return only_rises or bool(_ID_NAME.fullmatch(name))


def _time_advice(table: Table, values: Floats) -> Iterator[str]:
    """A sentence, if a column holds dates and neighbouring rows of the first `values` are alike."""
    texts = [name for name, cells in table.carried.items() if cells.dtype == object]
    for name in [*texts, *table.numeric[:_FIRST_COLUMNS]]:
        cells = table.column(name)[: len(values)]
        if not any(map(str.isdigit, str(cells[0]))):
            continue
        try:
            times, kind, form, *_ = read_times([cells], str)
        except ValueError:
            continue
        # An amount such as 5 m reads as a duration too.
        if kind != "dates" and not form:
            continue
        if max(map(_autocorrelation, (values, values[np.argsort(times)]))) > _ALIKE:
            panel = ", and --group for the series" * (np.unique(times).size < times.size)
            yield (
                f"Neighbouring rows are alike, and {quoted(name)} holds dates. Give --time "
                f"{quoted(name)}{panel}, for better imputed values and for scores that hold on "
                "later rows."
            )
            return


def _autocorrelation(values: Floats) -> float:
    """The median over the columns, at a lag of one row."""
    seen = ~np.isnan(values)
    centred = np.where(seen, values - np.nansum(values, axis=0) / seen.sum(axis=0).clip(min=1), 0)
    squares = ((centred[1:] ** 2 + centred[:-1] ** 2) * (seen[1:] & seen[:-1])).sum(axis=0) / 2
    return float(np.median((centred[1:] * centred[:-1]).sum(axis=0) / (squares + 1e-300)))
