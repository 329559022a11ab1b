"""The columns that pass through a command, as their file had them."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from rankfill._files.formulas import unguard
from rankfill._files.grid import Column, number_text
from rankfill._files.stored import Kept, Spelled, Stored, objects
from rankfill._files.table import Cells
from rankfill._table.parser import EDGE

_NO_NUMBER = ("", "NA", "NaN", "nan")
# With no plus, leading zero or grouping, and few enough digits, it can only be a number.
_PLAIN = {
    ".": re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.\d+)?(?:e[+-]?\d+|E[+-]\d+)?"),
    ",": re.compile(r"-?(?:0|[1-9]\d{0,14})(?:,\d+)?(?:e[+-]?\d+|E[+-]\d+)?"),
}


@dataclass(frozen=True)
class Originals:
    """Gives a column by its name, or None if its numbers in the model are all there is to it."""

    columns: dict[str, Column]
    rows: slice | Cells
    # None unless the file is text.
    decimal: str | None
    ids: Collection[str]

    def __call__(self, name: str) -> Kept | None:
        if name not in self.columns:
            return None
        decimal = None if name in self.ids else self.decimal
        found = as_found(self.columns[name], decimal, self.decimal is not None)
        return found[self.rows] if len(found) else found


def worth_keeping(column: Column, values: Cells | None) -> Column | None:
    """What must stay in memory of a column, which the model has as `values` if it is numeric."""
    if values is None or np.isnan(values).all():
        return column
    if not isinstance(stored := column.original, Stored):
        return None
    # Floats are written from the model's copy, so their type is enough.
    is_float = stored.array.type in ("float", "double")
    return Column("", None, stored[np.array([], np.intp)] if is_float else stored)


def as_found(column: Column, decimal: str | None, is_text_file: bool) -> Kept:
    """A column with its types. In a text file, numbers are recognised by this `decimal` mark."""
    if column.original is not None:
        return column.original
    if is_text_file:
        texts = list(map(unguard, column.cells())) if "'" in column.packed else column.cells()
        return objects(texts) if decimal is None else _of_text(texts, decimal)
    texts = column.packed[1:-1].split(EDGE)
    if column.typed is None:
        return objects(texts)
    if not column.has_text:
        return _whole_if_so(column.typed)
    return objects([t or v for t, v in zip(texts, column.typed.tolist(), strict=True)])


def _of_text(texts: list[str], decimal: str) -> Cells:
    words = set(texts).difference(_NO_NUMBER)
    if not all(map(_PLAIN[decimal].fullmatch, words)):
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
