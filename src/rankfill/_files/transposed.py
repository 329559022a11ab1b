"""Files with the samples in columns, beside columns of annotation."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from rankfill._files.grid import Column, Grid, Line, Sideways, cell_text
from rankfill._files.names import NameIndex, listed
from rankfill._files.numbers import is_quantity
from rankfill._files.options import MAX_COLUMNS, ReadOptions, check_shape
from rankfill._files.stored import Kept, objects
from rankfill._table.parser import Holes, is_limit, is_number

# The search for annotation ends after so many rows, or once numbers outnumber words by so many.
_ROWS_SEARCHED, _ENOUGH_NUMBERS = 2000, 20
# A spreadsheet turns a few gene symbols into numbers.
_MOST_NUMBERS_IN_ANNOTATION = 0.1


def by_rows(
    rows: Iterator[Line], header: list[str], header_line: int | None, options: ReadOptions
) -> Grid:
    """Each row of the file becomes a column, named by its first cell."""
    body = list(islice(((line, row) for line, row in rows if row), MAX_COLUMNS + 1))
    check_shape(len(body), len(header), transposed=True)
    first, *used = (
        position
        for position, name in enumerate(header)
        if name or any(cell_text(row[position]).strip() for _, row in body)
    )
    index = NameIndex([header[p] for p in used])
    dropped, dropping = _picked(index, options.drop)
    wanted, choosing = _picked(index, options.columns)
    samples = [p for j, p in enumerate(used) if j not in dropped and (j in wanted or not wanted)]
    texts = _annotation([row for _, row in body[:_ROWS_SEARCHED]], samples, Holes(options.na))
    samples = [p for p in samples if p not in texts]
    ids = [header[position] or str(number + 1) for number, position in enumerate(samples)]
    others = sorted({first, *used} - set(samples))
    annotation: dict[int, tuple[str, Kept]] = {
        p: (header[p], objects([row[p] for _, row in body])) for p in others
    }
    grid = Grid(
        [header[first], *(cell_text(row[first]).strip() for _, row in body)],
        [Column.of_cells(ids), *(Column.of_cells([row[p] for p in samples]) for _, row in body)],
        len(samples) if body else 0,
        [header_line or 0, *(line for line, _ in body)],
        sideways=Sideways(annotation, dict.fromkeys(samples), frozenset(dropping + choosing)),
        decisions=["samples in columns"],
    )
    if texts:
        grid.notes.append(f"Text, so not samples: {listed((header[p] for p in texts), 20)}.")
    return grid


def _picked(index: NameIndex, typed: Sequence[str]) -> tuple[set[int], list[str]]:
    """The file's columns that names or patterns pick, and those of them that pick any."""
    picks = {pattern: index.matches(pattern) for pattern in index.split(typed)}
    return {j for some in picks.values() for j in some}, [text for text in picks if picks[text]]


def _annotation(rows: list[Sequence[Any]], positions: list[int], holes: Holes) -> list[int]:
    """The columns that have words where others have numbers."""
    measured = [row for row in rows if any(is_number(cell_text(row[p]).strip()) for p in positions)]

    def is_text(position: int) -> bool:
        numbers = words = 0
        for row in measured:
            if (text := cell_text(row[position]).strip()) not in holes:
                is_value = is_quantity(text) or is_limit(text)
                numbers, words = numbers + is_value, words + (not is_value)
                if numbers > _ENOUGH_NUMBERS + words:
                    return False
        return numbers < _MOST_NUMBERS_IN_ANNOTATION * words

    return list(filter(is_text, positions))
