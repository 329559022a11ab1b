"""The one parser from text to numbers and detection limits, for files and for frames.

A number has a decimal point or a decimal comma, and may have marks between its thousands. Cells
such as 0.5 read one way only, and settle the mark for those such as 1,234, which read both ways.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rankfill._base.types import Floats

HOLES = ("", "NA", "NaN", "N/A", "#N/A", "<NA>", "null", "None", "?", ".", "..", ":", "-", "–", "—")
EDGE = "\0"
MARK_NAMES = {".": "point", ",": "comma"}
OTHER_MARK = {".": ",", ",": "."}

# These bound the search for the decimal mark, and keep one column from outvoting the others.
_ENOUGH_VOTES, _VOTES_PER_COLUMN = 400, 20
_GROUPERS = " \u00a0\u202f\u2009'’"


def _numeral(decimal: str) -> str:
    mark, groupers = re.escape(decimal), OTHER_MARK[decimal] + _GROUPERS
    whole = rf"(?:\d+|[1-9]\d?\d?(?:[{groupers}]\d\d\d)+)"
    return rf"[+\-−]?(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:[eE][+\-−]?\d+)?"


def whole_cell(pattern: str, before: str = "") -> re.Pattern[str]:
    """Compile the search of a packed column for a cell that is `pattern`, its group 1."""
    return re.compile(rf"{EDGE}\s*{before}({pattern})\s*(?={EDGE})")


NUMERAL = f"(?:{_numeral('.')}|{_numeral(',')})"
_ANY_NUMBER = re.compile(NUMERAL)
_NUMBER = {mark: re.compile(_numeral(mark)) for mark in ".,"}
_TO_PYTHON = {
    mark: str.maketrans({mark: ".", "−": "-"} | dict.fromkeys(other + _GROUPERS))
    for mark, other in OTHER_MARK.items()
}
_SIDE = r"(?:[<>≤≥]=?\s*)"
_LIMIT = re.compile(f"{_SIDE}({NUMERAL})")
_UNDETECTED = re.compile(r"n\.?\s?d\.?|bdl|bql|blq|(?:<\s*|b)(?:l?lo[dq]|m?dl|rl)", re.IGNORECASE)
_ONLY_READ_WITH = {
    mark: whole_cell(rf"(?!{_numeral(other)}\s*{EDGE}){_numeral(mark)}", f"{_SIDE}?")
    for mark, other in OTHER_MARK.items()
}
_AMBIGUOUS = {
    mark: whole_cell(rf"[+\-−]?[1-9]\d?\d?{re.escape(mark)}\d\d\d", f"{_SIDE}?") for mark in ".,"
}
# Leading zeros, or more digits than a float holds.
_CODE = whole_cell(r"0\d+|\d{16,}")


def is_number(text: str) -> bool:
    """Tell whether text is a number with either decimal mark."""
    return _ANY_NUMBER.fullmatch(text) is not None


def is_limit(text: str) -> bool:
    """Tell whether text is like <0.5 or ND."""
    return bool(_LIMIT.fullmatch(text) or _UNDETECTED.fullmatch(text))


def to_number(text: str, decimal: str) -> float | None:
    """Return the value of text, or None if it is no number with this decimal mark."""
    return float(text.translate(_TO_PYTHON[decimal])) if _NUMBER[decimal].fullmatch(text) else None


def with_either_mark(text: str, preferred: str) -> float | None:
    """The same for what was typed by hand, and so may have the other mark."""
    value = to_number(text, preferred)
    return to_number(text, OTHER_MARK[preferred]) if value is None else value


def pack(cells: Sequence[str]) -> str:
    """Join cells into one string, each followed by EDGE."""
    packed = EDGE.join(cells) + EDGE
    if packed.count(EDGE) > len(cells):
        return "".join(cell.replace(EDGE, "") + EDGE for cell in cells)
    return packed


@dataclass(frozen=True)
class TextColumn:
    """The cells of one column.

    Text is packed into one string with EDGE around every cell. That takes a tenth of the memory
    of a list, and lets one regular expression search the whole column. Cells that came as numbers
    are in `typed`, which is NaN elsewhere, and are empty in `packed`.
    """

    packed: str
    typed: Floats | None = None

    @classmethod
    def of(cls, texts: Sequence[str], typed: Floats | None = None) -> Self:
        """Pack some cells."""
        return cls(EDGE + pack(texts), typed)

    @property
    def has_text(self) -> bool:
        """Whether any cell holds text."""
        return bool(self.packed.strip(EDGE + " "))

    @property
    def has_marks(self) -> bool:
        """Whether any cell holds a point or a comma."""
        return "." in self.packed or "," in self.packed

    def cells(self) -> list[str]:
        """Return the text cells, without the spaces around them."""
        cells = self.packed[1:-1].split(EDGE)
        if " " in self.packed or "\t" in self.packed or not self.packed.isascii():
            return list(map(str.strip, cells))
        return cells

    def first_code(self) -> str | None:
        """Return a cell like 007 among whole numbers, which reading as a number would change."""
        match = None if self.has_marks else _CODE.search(self.packed)
        return match[1] if match else None

    def first_ambiguous(self, mark: str) -> re.Match[str] | None:
        """Find a cell like 1.234, in which `mark` may be decimal or stand between thousands."""
        return _AMBIGUOUS[mark].search(self.packed) if mark in self.packed else None

    def refuse_ambiguous(self, marks: str, place: Callable[[int], str], cure: str) -> None:
        """Refuse such a cell, in a table that proves no decimal mark. `place` names a row."""
        for match in filter(None, map(self.first_ambiguous, marks)):
            text, row = match[1], self.packed.count(EDGE, 0, match.start())
            raise ValueError(
                f"{text!r} in {place(row)} is {to_number(text, '.'):g} with decimal points and "
                f"{to_number(text, ','):g} with decimal commas, and no other cell settles it. "
                + cure
            )


def proven_decimal(columns: Iterable[TextColumn]) -> str | None:
    """Return the mark that has more cells like 0.5 or 1,234.5, which read one way only."""
    votes = dict.fromkeys(".,", 0)
    for column in columns:
        for mark in sorted(votes, key=lambda mark: mark not in column.packed):
            # Without its mark, only a cell like 1.234.567 proves a format: a slow search.
            if mark in column.packed or not any(votes.values()):
                proofs = _ONLY_READ_WITH[mark].finditer(column.packed)
                votes[mark] += len(list(islice(proofs, _VOTES_PER_COLUMN)))
        if max(votes.values()) >= _ENOUGH_VOTES:
            break
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


class Holes:
    """The spellings of a missing value: the usual ones and the user's, in any letter case."""

    def __init__(self, given: Sequence[str] = ()) -> None:
        spellings = [text.strip() for text in given]
        self.given = {text.casefold() for text in spellings}
        self._folded = self.given | {text.casefold() for text in HOLES}
        self.to_nan = dict.fromkeys([*HOLES, *spellings, *self._folded, "NULL"], "nan")

    def __contains__(self, text: str) -> bool:
        return text.casefold() in self._folded

    def values(self, decimal: str) -> list[float]:
        """Return the user's spellings that are numbers, so that -999 also covers -999.0."""
        readings = (with_either_mark(text, decimal) for text in sorted(self.given))
        return [value for value in readings if value is not None]


@dataclass(frozen=True)
class Parsed:
    """A column as numbers."""

    values: Floats
    strays: dict[int, str]
    """By row, the cells that are neither numbers, limits nor holes. They are NaN in `values`."""
    sides: NDArray[np.int8] | None = None
    """−1 or 1 where a value is a limit that the cell is below or above."""

    @property
    def unstated(self) -> list[int]:
        """The rows of cells such as ND, if their column has no limit."""
        if self.sides is None:
            return []
        return list(np.flatnonzero(np.isnan(self.values) & (self.sides != 0)))

    @property
    def has_limits_as_labels(self) -> bool:
        """With no plain number, <30 beside >30 are labels, and so is ND without a limit."""
        if self.sides is None or not np.isnan(self.values[self.sides == 0]).all():
            return False
        return bool(np.ptp(self.sides) == 2 or np.isnan(self.values).all())


def parse(
    column: TextColumn, decimal: str, holes: Holes, below: Floats | float | None = None
) -> Parsed:
    """Read each cell as a number, a hole or a limit.

    `below` is the limit that ND stands for, by row or for all rows, or NaN. With None, the column
    can have no limits.
    """
    strays, sides = {}, np.zeros(1, np.int8)
    if column.typed is not None and not column.has_text:
        values = column.typed
    elif (plain := _parse_plain(cells := column.cells(), decimal, holes)) is not None:
        values = plain
    else:
        meaning = {cell: _meaning(cell, decimal, holes, below is not None) for cell in set(cells)}
        by_row = list(map(meaning.__getitem__, cells))
        strays = {row: cells[row] for row, (value, _) in enumerate(by_row) if value is None}
        values = np.array([value for value, _ in by_row], np.float64)
        sides = np.array([side for _, side in by_row], np.int8)
    if column.typed is not None and values is not column.typed:
        values = np.where(np.isnan(column.typed), values, column.typed)
    if sentinels := holes.values(decimal):
        values = np.where(np.isin(values, sentinels) & (sides == 0), np.nan, values)
    if below is None or not sides.any():
        return Parsed(values, strays)
    return Parsed(np.where(np.isnan(values) & (sides != 0), below, values), strays, sides)


def _meaning(text: str, decimal: str, holes: Holes, has_limits: bool) -> tuple[float | None, int]:
    """Return a cell's value, or None for a stray, and its side."""
    if text in holes:
        return np.nan, 0
    if (value := to_number(text, decimal)) is not None or not has_limits:
        return value, 0
    if limit := _LIMIT.fullmatch(text):
        return with_either_mark(limit[1], decimal), -1 if text[0] in "<≤" else 1
    return (np.nan, -1) if _UNDETECTED.fullmatch(text) else (None, 0)


def _parse_plain(cells: list[str], decimal: str, holes: Holes) -> Floats | None:
    """The quick way, for columns with nothing but holes and numbers without thousands marks."""
    cells = list(map(holes.to_nan.get, cells, cells))
    joined = EDGE.join(cells)
    # float() also takes 309_1 and "infinity", so the alphabet is checked first.
    if joined.encode().translate(None, f"0123456789eE+-na{EDGE}{decimal}".encode()):
        return None
    if decimal == ",":
        cells = joined.replace(",", ".").split(EDGE)
    try:
        return np.fromiter(map(float, cells), np.float64, len(cells))
    except ValueError:
        return None
