"""Turn cells into numbers: the spellings of a hole, and decimal points against commas."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from rankfill._base.types import Floats
from rankfill._files.grid import EDGE, Column

HOLES = ("", "NA", "NaN", "N/A", "#N/A", "<NA>", "null", "None", "?", ".", "..", ":", "-", "–", "—")

_ENOUGH_VOTES = 400
_FEW_WORDS = 3
_OTHER_MARK = {".": ",", ",": "."}
_GROUPERS = " \u00a0\u202f\u2009'’"


def _pattern(decimal: str) -> str:
    mark, groupers = re.escape(decimal), _OTHER_MARK[decimal] + _GROUPERS
    whole = rf"(?:\d+|[1-9]\d?\d?(?:[{groupers}]\d\d\d)+)"
    return rf"[+\-−]?(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:[eE][+\-−]?\d+)?"


def _whole_cell(pattern: str, before: str = "") -> re.Pattern[str]:
    return re.compile(rf"{EDGE}\s*{before}({pattern})\s*(?={EDGE})")


_LIMIT = r"(?:[<>≤≥]=?\s*)?"
_NUMBER = {mark: re.compile(_pattern(mark)) for mark in ".,"}
_EITHER = f"(?:{_pattern('.')}|{_pattern(',')})"
_ANY_NUMBER = re.compile(_EITHER)
# A quantity that is not a plain number: a detection limit, a percentage, a price, infinity.
_QUANTITY = re.compile(
    rf"(?:[<>≤≥~≈$€£]=?\s*)?{_EITHER}\s*[%‰$€£*-]?|\({_EITHER}\)|[+\-−]?(?i:inf|infinity|∞)"
)
_QUANTITY_CELL = _whole_cell(_QUANTITY.pattern)
_WITH_UNIT = re.compile(rf"{_EITHER}(?:\s*(?:±|\+/-).*|\s+[^\s\d]{{1,8}})")
_CELL = re.compile(f"[^{EDGE}]+")
_ONLY_READ_WITH = {
    mark: _whole_cell(rf"(?!{_pattern(other)}\s*{EDGE}){_pattern(mark)}", _LIMIT)
    for mark, other in _OTHER_MARK.items()
}
_THOUSAND_OR_NOT = {
    mark: _whole_cell(rf"[+\-−]?[1-9]\d?\d?{re.escape(mark)}\d\d\d", _LIMIT) for mark in ".,"
}
# Leading zeros, or more digits than a float holds.
_CODE = _whole_cell(r"0\d+|\d{16,}")
_TO_PYTHON = {
    mark: str.maketrans({mark: ".", "−": "-"} | dict.fromkeys(other + _GROUPERS))
    for mark, other in _OTHER_MARK.items()
}


def is_number(text: str) -> bool:
    """Whether text is a number with either decimal mark."""
    return _ANY_NUMBER.fullmatch(text) is not None


def is_quantity(text: str) -> bool:
    """Whether text is a number, or one with a sign such as < or % on it."""
    return _QUANTITY.fullmatch(text) is not None


def has_unit(text: str) -> bool:
    """Whether text is like 1.5 mg or 1.5 ± 0.1."""
    return _WITH_UNIT.fullmatch(text) is not None


def to_number(text: str, decimal: str) -> float | None:
    """The value of text, or None if it is no number with this decimal mark."""
    if _NUMBER[decimal].fullmatch(text):
        return float(text.translate(_TO_PYTHON[decimal]))
    return None


def looks_like_quantities(column: Column, holes: "Holes") -> bool:
    """Whether at least half of the first few filled cells are quantities."""
    filled: Iterator[str] = (match[0].strip() for match in _CELL.finditer(column.packed))
    first = list(islice((cell for cell in islice(filled, 2000) if cell not in holes), 12))
    return 2 * sum(map(is_quantity, first)) >= len(first)


def proven_decimal(columns: Iterable[Column]) -> str | None:
    """The mark for which there are more cells like 0.5 or 1,234.5, which read one way only."""
    votes = dict.fromkeys(".,", 0)
    for column in columns:
        for mark in sorted(votes, key=lambda mark: mark not in column.packed):
            # Without its own mark, only a cell like 1.234.567 proves a format: a slow search.
            if mark in column.packed or not any(votes.values()):
                votes[mark] += len(list(islice(_ONLY_READ_WITH[mark].finditer(column.packed), 20)))
        if max(votes.values()) >= _ENOUGH_VOTES:
            break
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def first_ambiguous(column: Column, marks: str) -> tuple[int, str] | None:
    """The row and text of a cell like 1.234, which may be a thousand."""
    for mark in marks:
        if mark in column.packed and (match := _THOUSAND_OR_NOT[mark].search(column.packed)):
            return column.packed.count(EDGE, 0, match.start()), match[1]
    return None


def first_code(column: Column) -> str | None:
    """A cell like 007 in a column of whole numbers, which reading as a number would change."""
    if "." in column.packed or "," in column.packed:
        return None
    match = _CODE.search(column.packed)
    return match[1] if match else None


def holds_quantities(column: Column) -> bool:
    """Whether any cell is, or is close to, a number."""
    return column.typed is not None or _QUANTITY_CELL.search(column.packed) is not None


class Holes:
    """The spellings of a hole: the usual ones and the user's, in any letter case."""

    def __init__(self, extra: Sequence[str] = ()) -> None:
        self._extra = [text.strip() for text in extra]
        spellings = [*HOLES, *self._extra]
        self._folded = {text.casefold() for text in spellings}
        self.to_nan = dict.fromkeys([*spellings, *self._folded, "NULL"], "nan")

    def __contains__(self, text: str) -> bool:
        return text.casefold() in self._folded

    def is_given(self, text: str) -> bool:
        """Whether the user gave this spelling."""
        return any(text.casefold() == given.casefold() for given in self._extra)

    def values(self, decimal: str) -> list[float]:
        """The user's spellings that are numbers, so that -999 also covers -999.0."""
        readings = (
            to_number(text, decimal if _NUMBER[decimal].fullmatch(text) else _OTHER_MARK[decimal])
            for text in self._extra
        )
        return [value for value in readings if value is not None]


@dataclass(frozen=True)
class Parsed:
    """A column as numbers, and the cells that are neither numbers nor holes (NaN in `values`)."""

    values: Floats
    stray_rows: list[int]
    stray_words: list[str]
    sides: NDArray[np.int8] | None = None
    """−1 or 1 where a value is a limit that the cell is below or above."""

    def is_meant_as_numbers(self) -> bool:
        """Whether the words are accidents among numbers, and not the column's content."""
        numbers = self.values[~np.isnan(self.values)]
        words = {word for word in set(self.stray_words) if not is_quantity(word)}
        n_words = sum(word in words for word in self.stray_words)
        n_quantities = len(numbers) + len(self.stray_words) - n_words
        # A sensor may time out, or an analyte go undetected, in most rows, but in few words.
        is_repetitive = len(words) <= _FEW_WORDS and n_words > len(words) and len(numbers) > 0
        return n_quantities >= n_words or is_repetitive or len(np.unique(numbers)) > len(words)


def parse(column: Column, decimal: str, holes: Holes) -> Parsed:
    """Read every cell of a column as a number or a hole."""
    rows: list[int] = []
    words: list[str] = []
    if column.typed is not None and not column.has_text:
        values = column.typed
    else:
        cells = column.cells()
        plain = _parse_plain(list(map(holes.to_nan.get, cells, cells)), decimal)
        if plain is not None:
            values = plain
        else:
            meaning = {c: np.nan if c in holes else to_number(c, decimal) for c in set(cells)}
            rows = [row for row, cell in enumerate(cells) if meaning[cell] is None]
            words = [cells[row] for row in rows]
            values = np.array([meaning[cell] for cell in cells], dtype=np.float64)
        if column.typed is not None:
            values = np.where(np.isnan(column.typed), values, column.typed)
    if sentinels := holes.values(decimal):
        values = np.where(np.isin(values, sentinels), np.nan, values)
    return Parsed(values, rows, words)


def _parse_plain(cells: list[str], decimal: str) -> Floats | None:
    """The quick way, for columns with nothing but ungrouped numbers and "nan"."""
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
