"""The columns that pass through a command, as their file had them."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rankfill._files.formulas import unguard
from rankfill._files.grid import Column, Grid, Sideways, number_text
from rankfill._files.stored import Kept, Spelled, Stored, objects
from rankfill._files.table import Cells
from rankfill._table.parser import EDGE

_NO_NUMBER = ("", "NA", "NaN", "nan")
# With no plus, leading zero or grouping, and few enough digits, it can only be a number.
_PLAIN = r"-?(?:0|[1-9]\d{0,14})(?:[%s]\d+)?(?:e[+-]?\d+|E[+-]\d+)?"


@dataclass(frozen=True)
class Originals:
    """Gives a column by its name, or None if its numbers in the model are all there is to it."""

    columns: dict[str, Column]
    rows: slice | Cells
    # None unless the file is text.
    decimal: str | None
    ids: Collection[str]

    @classmethod
    def of(
        cls,
        grid: Grid,
        rows: slice | Cells,
        decimal: str | None,
        numbers: dict[int, Cells],
        ids: Collection[int | None],
    ) -> Self:
        """Keep what must stay in memory of a grid, of whose columns the model has the `numbers`."""
        columns = {}
        for j, (name, column) in enumerate(zip(grid.names, grid.columns, strict=True)):
            if j not in numbers or np.isnan(numbers[j]).all():
                columns[name] = column
            elif isinstance(stored := column.original, Stored):
                # Floats are written from the model's copy, so their type is enough.
                is_float = stored.array.type in ("float", "double") and stored.file_cells is None
                columns[name] = Column("", None, stored[np.empty(0, int)] if is_float else stored)
        return cls(columns, rows, decimal, {grid.names[j] for j in ids if j is not None})

    def __call__(self, name: str) -> Kept | None:
        if name not in self.columns:
            return None
        cells = _as_typed(self.columns[name], self.decimal, name in self.ids)
        return cells[self.rows] if len(cells) else cells


def typed_annotation(file: Sideways, decimal: str | None) -> Sideways:
    """Annotation passes through as any other column does. The first names the variables."""
    annotation, first = dict(file.annotation), min(file.annotation)
    for j, (name, cells) in file.annotation.items():
        if not isinstance(cells, Stored):
            annotation[j] = name, _as_typed(Column.of_cells(cells.tolist()), decimal, j == first)
    return replace(file, annotation=annotation)


def _as_typed(column: Column, decimal: str | None, is_id: bool) -> Kept:
    """A column with its types. A text file has a `decimal` mark, by which numbers are told."""
    if column.original is not None:
        return column.original
    if decimal is not None:
        texts = list(map(unguard, column.cells())) if "'" in column.packed else column.cells()
        return objects(texts) if is_id else _of_text(texts, decimal)
    texts = column.packed[1:-1].split(EDGE)
    if column.typed is None:
        return objects(texts)
    if not column.has_text:
        return _whole_if_so(column.typed)
    return objects([t or v for t, v in zip(texts, column.typed.tolist(), strict=True)])


def _of_text(texts: list[str], decimal: str) -> Cells:
    words = set(texts).difference(_NO_NUMBER)
    if not all(map(re.compile(_PLAIN % decimal).fullmatch, words)):
        return objects(texts)
    # The output has decimal points.
    spellings = {word: word.replace(",", ".") for word in words}
    values = {word: float(spelling) for word, spelling in spellings.items()}
    if len(set(values.values())) < len(words) or np.isinf(list(values.values())).any():
        return objects(texts)  # 1.1 and 1.10 are versions.
    cells = {word: Spelled.of(np.nan, word) for word in _NO_NUMBER}
    cells |= {word: Spelled.of(values[word], spellings[word]) for word in words}
    if all(number_text(float(cells[text])) == cells[text].text for text in set(texts)):
        return _whole_if_so(np.array([cells[text] for text in texts], np.float64))
    return objects([cells[text] for text in texts])


def _whole_if_so(values: Cells) -> Cells:
    """Whole numbers as integers, so that they join with the ids of other tables."""
    holes = np.isnan(values)
    known = values[~holes]
    if not known.size or (np.abs(known) > 2**53).any() or (known % 1).any():
        return values
    whole = np.nan_to_num(values).astype(np.int64)
    return np.where(holes, None, whole.astype(object)) if holes.any() else whole  # type: ignore[call-overload]
