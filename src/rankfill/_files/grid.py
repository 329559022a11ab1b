"""A file split into columns, before anything is known of what the cells mean."""

import datetime
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rankfill._files.names import quoted
from rankfill._files.stored import Kept, Spelled, Stored, objects
from rankfill._table.parser import EDGE, TextColumn, pack

# A row with its line number. Cells are text, or anything if they come from a sheet.
Line = tuple[int, Sequence[Any]]

# A float holds 53 bits.
_LARGEST_EXACT_INTEGER = 2**53


def number_text(value: float) -> str:
    """The shortest text that reads back as `value`; a hole is empty."""
    return repr(value).removesuffix(".0") if value == value else ""


def cell_text(cell: object) -> str:
    """A cell of a typed file as a person would write it."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        return cell.text if isinstance(cell, Spelled) else number_text(cell)
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=cell_text)
    if isinstance(cell, bytes):
        return cell.hex()
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time() and not cell.tzinfo:
        return cell.date().isoformat()
    return "" if cell is None else str(cell)


@dataclass(frozen=True)
class Column(TextColumn):
    """The cells of one column of a file."""

    # The cells with their types, if the file has types that text and floats do not hold.
    original: Kept | None = None

    @classmethod
    def of_cells(cls, cells: Sequence[Any]) -> Self:
        """From a mix of text, numbers, dates and None."""
        is_number = [
            isinstance(cell, float) or (type(cell) is int and abs(cell) <= _LARGEST_EXACT_INTEGER)
            for cell in cells
        ]
        pairs = list(zip(cells, is_number, strict=True))
        packed = EDGE + pack(["" if number else cell_text(cell) for cell, number in pairs])
        is_plain = all(number or type(cell) is str for cell, number in pairs)
        original = None if is_plain else objects(cells)
        if not any(is_number):
            return cls(packed, None, original)
        typed = np.array([cell if number else np.nan for cell, number in pairs], float)
        return cls(packed, typed, original)

    @classmethod
    def of_array(cls, array: NDArray[Any]) -> Self:
        """From an array of any type."""
        if array.dtype.kind == "f" or (
            array.dtype.kind in "iu" and np.abs(array).max(initial=0) <= _LARGEST_EXACT_INTEGER
        ):
            return cls(EDGE * (len(array) + 1), array.astype(np.float64, copy=False))
        return cls.of_cells(array.tolist())

    def as_text(self) -> list[str]:
        """Every cell as text, typed numbers included."""
        if self.typed is None:
            return self.cells()
        pairs = zip(self.cells(), self.typed.tolist(), strict=True)
        return [text or number_text(number) for text, number in pairs]


@dataclass(frozen=True)
class Sideways:
    """The columns of a file that has its samples in them, by their positions."""

    # Those that are no samples, with their names. The first names the variables.
    annotation: dict[int, tuple[str, Kept]]
    # The others, with their types if the file has any.
    samples: dict[int, Stored | None]
    # What was given to --drop and --columns, and picked among these columns.
    settled: frozenset[str] = frozenset()


class Place(NamedTuple):
    """Where a cell is in its file."""

    line_word: str
    line: int
    column: str


@dataclass
class Grid:
    """Named columns, and where in the file they came from."""

    names: list[str]
    columns: list[Column]
    n_rows: int
    # The line of each row in the file or, if transposed, of each column.
    lines: Sequence[int]
    line_word: str = "row"
    sideways: Sideways | None = None
    # The columns that the file itself marks as naming the rows.
    index: list[int] = field(default_factory=list)
    # The line of the header, if that was a guess.
    guessed_header: int | None = None
    # Rows with nothing in them, which may be blank lines or samples that are all holes.
    blank_rows: list[int] = field(default_factory=list)
    separator: str | None = None
    # What was given to --drop.
    drop: Sequence[str] = ()
    decisions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def transposed(self) -> bool:
        """Whether the file's rows are these columns."""
        return self.sideways is not None

    def place(self, row: int, column: int) -> str:
        """Where a user finds a cell."""
        name = quoted(self.names[column])
        if self.transposed:
            sample = self.columns[0].as_text()[row]
            return f"{self.line_word} {self.lines[column]} ({name}), column {quoted(sample)}"
        return f"{self.line_word} {self.lines[row]}, column {name}"

    def locator(self) -> Callable[[int, str], Place]:
        """The same by a column's name, without holding the cells in memory."""
        word, lines, names = self.line_word, self.lines, self.names
        if not self.transposed:
            return lambda row, name: Place(word, int(lines[row]), name)
        samples = self.columns[0].as_text()
        return lambda row, name: Place(word, int(lines[names.index(name)]), samples[row])
