"""Check and complete the names of the columns."""

import re
from itertools import count

import numpy as np

from rankfill._base.types import Floats
from rankfill._files.formulas import unguard
from rankfill._files.grid import Grid
from rankfill._files.names import NameIndex, clean, quoted
from rankfill._table.parser import EDGE, is_number, to_number

# What pandas calls an unnamed index after reading it and writing it again.
_INDEX_NAMES = ("", "Unnamed: 0")


def tidy_names(grid: Grid, *, has_header: bool) -> None:
    """Drop empty unnamed columns and name the others, but for an index."""
    names = [clean(name.strip(EDGE)) for name in grid.names]
    if grid.separator:
        names = [unguard(name) for name in names]
    are_empty = [not column.has_text and column.typed is None for column in grid.columns]
    may_drop = has_header and not grid.transposed
    kept = [j for j, name in enumerate(names) if name or not (may_drop and are_empty[j])]
    grid.columns = [grid.columns[j] for j in kept]
    grid.names = [names[j] for j in kept]
    grid.index = [place for place, j in enumerate(kept) if j in grid.index]
    is_index = grid.transposed or (has_header and bool(kept) and grid.names[0] in _INDEX_NAMES)
    for j in range(is_index, len(kept)):
        if not grid.names[j]:
            grid.names[j] = f"x{j + 1}"
            if has_header:
                grid.notes.append(f"Column {j + 1} has no name, and is called 'x{j + 1}'.")
    if is_index and 0 not in grid.index:
        grid.index.insert(0, 0)


def check_distinct(grid: Grid) -> None:
    """Refuse a name that stands twice, unless --drop names it. Its repeats then get numbers."""
    index = NameIndex(grid.names)
    dropped = {grid.names[j] for j in map(index.get, index.split(grid.drop)) if j is not None}
    seen: dict[str, int] = {}
    for j, name in enumerate(grid.names):
        first = seen.setdefault(name, j)
        if first == j:
            continue
        if name in dropped:
            numbered = (f"{name}.{number}" for number in count(1))
            grid.names[j] = next(new for new in numbered if new not in grid.names)
            grid.notes.append(f"A repeat of {quoted(name)} is called {quoted(grid.names[j])}.")
            continue
        if grid.transposed:
            place = f"{grid.line_word}s {grid.lines[first]} and {grid.lines[j]}".capitalize()
        else:
            place = f"Columns {first + 1} and {j + 1}"
        hint = " If the file has no header, give --header 0." if is_number(name) else ""
        raise ValueError(f"{place} are both named {quoted(name)}. Rename one of them.{hint}")


def check_is_header(grid: Grid, columns: dict[int, Floats], decimal: str) -> None:
    """Refuse to guess where numbers as names could as well be the first sample."""
    if grid.guessed_header is None or not columns:
        return
    readings = {j: to_number(grid.names[j], decimal) for j in columns}
    numbers = {j: value for j, value in readings.items() if value is not None}
    words = (grid.names[j] for j in columns if j not in numbers)
    if not numbers or any(not re.fullmatch(r"x\d+|\W+|NA|NaN", word) for word in words):
        return
    steps = np.diff(list(numbers.values()))
    is_even = len(steps) > 1 and steps[0] and np.allclose(steps, steps[0], rtol=0.05)
    if len(numbers) == len(columns) and (is_even or list(numbers.values()) == [0, 1]):
        return  # An even scale: wavelengths, years, or the 0, 1, 2 of an unnamed frame.
    like_data = 0
    for j, value in numbers.items():
        low, high = np.fmin.reduce(columns[j]), np.fmax.reduce(columns[j])
        reach = 2 * (high - low) or abs(high)
        like_data += bool(low - reach <= value <= high + reach)
    if 2 * like_data >= len(numbers):
        line = grid.guessed_header
        raise ValueError(
            f"The first row of the table, {grid.line_word} {line}, holds numbers like those under "
            f"it. Give --header 0 if the file has no header, or --header {line} if they are names."
        )
