"""Files with the samples in columns, beside columns of annotation."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from typing import Any

import numpy as np
import pandas as pd

from rankfill._files.codes import any_holes
from rankfill._files.grid import Column, Grid, Line, Sideways, cell_text
from rankfill._files.names import NameIndex, listed
from rankfill._files.numbers import is_quantity
from rankfill._files.options import MAX_COLUMNS, ReadOptions, check_shape
from rankfill._files.stored import Kept, objects
from rankfill._table.parser import Holes, is_limit, is_number, with_either_mark

# The search for annotation ends after so many rows, or once numbers outnumber words by so many.
_ROWS_SEARCHED, _ENOUGH_NUMBERS = 2000, 20
# A spreadsheet turns a few gene symbols into numbers.
_MOST_NUMBERS_IN_ANNOTATION = 0.1
# Numeric annotation is sought in so many columns at each end, by so many rows.
_OUTER_COLUMNS, _FEWEST_ROWS, _ROWS_COMPARED = 20, 10, 500
# It is so many times further from its rows' medians than a sample is, and than rounding explains.
_TIMES_FURTHER, _ROUNDING = 3, 0.5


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
    searched = [row for _, row in body[:_ROWS_SEARCHED]]
    texts = _annotation(searched, samples, any_holes(options.na))
    samples = [p for p in samples if p not in texts]
    counts, are_sure = ([], False) if wanted else _counts(searched, samples)
    samples = [p for p in samples if not (are_sure and p in counts)]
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
    if names := [header[p] for p in counts]:
        drop = " ".join(f"--drop {shlex.quote(name)}" for name in names)
        grid.notes.append(
            f"Whole numbers unlike the measurements, so not samples: {listed(names, 20)}. "
            "--columns PATTERN names the samples."
            if are_sure
            else f"Read as samples, though unlike the others: {listed(names, 20)}. If they "
            f"describe the variables, give {drop}."
        )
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


def _counts(rows: list[Sequence[Any]], positions: list[int]) -> tuple[list[int], bool]:
    """The outer columns of whole numbers that are far from the samples, as counts of peptides are.

    The flag says that the samples have fractions. Else such a column may be a shallow sample.
    """
    if len(rows) < _FEWEST_ROWS or len(positions) < 2:
        return [], False
    outer = sorted({*positions[:_OUTER_COLUMNS], *positions[-_OUTER_COLUMNS:]})
    cells = [[cell_text(row[p]).strip() for p in outer] for row in rows[:_ROWS_COMPARED]]
    values = pd.DataFrame(
        [[with_either_mark(c, ".") for c in row] for row in cells], None, outer, float
    )
    measured = values.columns[(values % 1 > 0).any()]
    sizes = values.apply(np.arcsinh)
    samples = sizes[measured] if len(measured) else sizes
    distances = sizes.sub(samples.T.median(), axis=0).abs().median()
    limit = max(_TIMES_FURTHER * distances[samples.columns].median(), _ROUNDING)
    # A blank sample is all zeros.
    is_far = (distances > limit) & (values > 0).any() & ~values.columns.isin(measured)
    ends = [*takewhile(is_far.get, outer), *takewhile(is_far.get, outer[::-1])]
    return [p for p in outer if p in ends], len(measured) > 0
