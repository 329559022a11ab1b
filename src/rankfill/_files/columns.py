"""Decide which columns are numbers and which are text, and stop where that is not clear."""

import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from rankfill._files import numbers
from rankfill._files.codes import Codes, advice
from rankfill._files.formulas import unguard
from rankfill._files.grid import Grid
from rankfill._files.names import counted, listed, quoted
from rankfill._files.roles import Roles
from rankfill._files.table import Cells, text_array
from rankfill._table import parser
from rankfill._table.parser import EDGE, MARK_NAMES, OTHER_MARK, Holes, Parsed

# A column with no more different cells than this may be meant as labels.
_FEW_LABELS = 15
# The faulty columns that one message lists.
_MOST_NAMED = 200


def decide_decimal(grid: Grid, holes: Holes, roles: Roles) -> str:
    """One decimal mark for the whole file, from the cells that read one way only."""

    def has_marked_numbers(j: int) -> bool:
        return grid.columns[j].has_marks and numbers.looks_like_quantities(grid.columns[j], holes)

    evidence = filter(has_marked_numbers, roles.not_left_out)
    if mark := parser.proven_decimal(grid.columns[j] for j in evidence):
        return mark
    # Where commas separate the cells, a point is a decimal point by convention.
    marks = "," if grid.separator == "," else ",."
    for j in filter(has_marked_numbers, roles.modelled):
        cure = "Give --decimal point or --decimal comma."
        grid.columns[j].refuse_ambiguous(marks, partial(grid.place, column=j), cure)
    return "."


@dataclass
class ColumnReader:
    """Reads the columns of one grid."""

    grid: Grid
    decimal: str
    codes: Codes
    # In a long file, the column that each line belongs to.
    variables: list[str]
    # For each column that may have limits, what ND is below: (n_rows,) or one number, or NaN.
    limits: dict[int, Any]
    empty_is_censored: bool
    # For each column that has limits, the side of each cell.
    sides: dict[int, Cells] = field(default_factory=dict)
    # For each column that cannot be read, one of its bad cells and what to say about it.
    faults: dict[int, tuple[str, Callable[[], str]]] = field(default_factory=dict)
    # For each such cell, the columns that have it.
    _having: dict[str, dict[str, None]] = field(default_factory=dict)

    def holes(self, j: int) -> Holes:
        """The spellings of a missing value in a column."""
        return self.codes.everywhere if self.variables else self.codes.holes(self.grid.names[j])

    def read(self, roles: Roles) -> list[Cells]:
        """Every column, as its role asks. If any cannot be read, stop and name them all."""
        modelled = set(roles.modelled)

        def column(j: int) -> Cells:
            if j not in modelled:
                has_numbers = j not in roles.keys and numbers.holds_quantities(self.grid.columns[j])
                return self._numbers_if_all_are(j) if has_numbers else self._text(j)
            if j in roles.texts:
                return self._text(j)
            if roles.is_category(j):
                return self._numbers_if_all_are(j)
            if j in roles.needed:
                return self._numbers(j, may_be_text=j in roles.numbers_or_labels, is_needed=True)
            return self._numbers_or_text(j)

        cells = list(map(column, range(len(self.grid.columns))))
        if not self.faults:
            return cells
        (_, explain), *others = self.faults.values()
        message = explain()
        if others:
            names = [
                f"{quoted(self.grid.names[j])} ({quoted(c)})" for j, (c, _) in self.faults.items()
            ]
            more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
            message += (
                f"\nIn all, {len(names):,} columns have such cells: "
                f"{', '.join(names[:_MOST_NAMED])}{more}. --columns PATTERN models only the "
                "columns that match, and passes the others through."
            )
        raise ValueError(message)

    def format_decision(self, numeric: Iterable[int]) -> list[str]:
        """The number format, in words, if any number was read from text."""
        packed, other = [self.grid.columns[j].packed for j in numeric], OTHER_MARK[self.decimal]
        uses = {
            self.decimal: f"decimal {MARK_NAMES[self.decimal]}s",
            other: f"{MARK_NAMES[other]}s between thousands",
        }

        def is_used(mark: str) -> bool:
            # A point that no digit follows is a spelling of a hole.
            return any(re.search(rf"\{mark}\d", text) for text in packed if mark in text)

        return [words for mark, words in uses.items() if is_used(mark)]

    def _text(self, j: int) -> Cells:
        """A column as it was typed."""
        cells = self.grid.columns[j].as_text()
        if self.grid.separator and "'" in self.grid.columns[j].packed:
            cells = [unguard(cell) for cell in cells]
        return text_array(cells)

    def _numbers_if_all_are(self, j: int) -> Cells:
        if self.grid.columns[j].first_code():
            return self._text(j)
        parsed = parser.parse(self.grid.columns[j], self.decimal, self.holes(j))
        return self._text(j) if parsed.strays or np.isinf(parsed.values).any() else parsed.values

    def _numbers_or_text(self, j: int) -> Cells:
        """A column that goes into the model if it is numeric."""
        column = self.grid.columns[j]
        if column.first_code():
            return self._text(j)
        may_be_numbers = numbers.holds_quantities(column) or self._has_limit(j)
        if may_be_numbers or all(map(self.holes(j).__contains__, set(column.cells()))):
            return self._numbers(j, may_be_text=True, is_needed=False)
        return self._text(j)

    def _numbers(self, j: int, *, may_be_text: bool, is_needed: bool) -> Cells:
        """A column as numbers, unless it may be text and clearly is. Bad cells join `faults`."""
        parsed = self._with_limits(j)
        if parsed.strays and may_be_text and not numbers.is_meant_as_numbers(parsed):
            return self._text(j)
        if parsed.strays:
            explain = partial(self._stray_message, j, parsed.strays, is_needed)
            self._record(j, parsed.strays, explain)
        elif (infinite := np.flatnonzero(np.isinf(parsed.values))).size:
            message = f"The number in {self.grid.place(infinite[0], j)} is infinite."
            self.faults[j] = "inf", lambda: f"{message} Correct it, or mark it as missing."
        elif rows := parsed.unstated:
            cells = self.grid.columns[j].cells()
            words = {row: cells[row] for row in rows}
            self._record(j, words, partial(self._unstated_message, j, words))
        elif parsed.sides is not None:
            self.sides[j] = parsed.sides
        return parsed.values

    def _record(self, j: int, words: dict[int, str], explain: Callable[[], str]) -> None:
        self.faults[j] = words[min(words)], explain
        for row, word in words.items():
            name = self.variables[row] if self.variables else self.grid.names[j]
            self._having.setdefault(word, {})[name] = None

    def as_holes(self, word: str, names: list[str]) -> str:
        """The options that would make holes of a word in these columns, and in no others."""
        others = zip(self.grid.names, self.grid.columns, strict=True)
        named, cell = set(names), f"{EDGE}{word.casefold()}{EDGE}"
        spared = (n for n, c in others if n not in named and cell in c.packed.casefold())
        return advice(
            word[:60], names, () if self.variables else spared, is_transposed=self.grid.transposed
        )

    def _faults_as_holes(self, words: Iterable[str]) -> str:
        return " ".join(self.as_holes(word, list(self._having[word])) for word in words)

    def _unstated_message(self, j: int, words: dict[int, str]) -> str:
        return (
            f"{quoted(words[min(words)])} in {self.grid.place(min(words), j)} is below a limit "
            "that it does not state. Give the limit as --censored-below [PATTERN=]VALUE or, if it "
            f"means a missing value, give {self._faults_as_holes(dict.fromkeys(words.values()))}."
        )

    def _has_limit(self, j: int) -> bool:
        return not np.isnan(self.limits.get(j, np.nan)).all()

    def _with_limits(self, j: int) -> Parsed:
        column = self.grid.columns[j]
        parsed = parser.parse(column, self.decimal, self.holes(j), self.limits.get(j))
        if parsed.has_limits_as_labels:
            return parser.parse(column, self.decimal, self.holes(j))
        if not (self.empty_is_censored and self._has_limit(j)):
            return parsed
        is_empty = (text_array(column.as_text()) == "") & ~np.isnan(self.limits[j])
        sides = np.where(is_empty, -1, 0 if parsed.sides is None else parsed.sides).astype(np.int8)
        return Parsed(np.where(is_empty, self.limits[j], parsed.values), parsed.strays, sides)

    def _stray_message(self, j: int, strays: dict[int, str], is_needed: bool) -> str:
        grid, row = self.grid, min(strays)
        word, *others = words = list(dict.fromkeys(strays.values()))
        message = f"{quoted(word)} in {grid.place(row, j)} is not a number"
        drop = f"--drop {shlex.quote(grid.names[j])}"
        if not grid.transposed and self._is_row_of_words(row, j):
            line = grid.lines[row]
            message += (
                f", and nor are the cells beside it. If that {grid.line_word} holds units or "
                f"repeats the header, give --skip {line}"
            )
            if row == 0 and grid.guessed_header:
                message += f"; if it is the real header, --header {line}"
            return f"{message}; if the word means a missing value, {self._faults_as_holes([word])}."
        if parser.is_number(word):
            return (
                f"{message} with the decimal {MARK_NAMES[self.decimal]}s that the file is read "
                "with. Correct the cell, give --decimal, or keep the column out of the model "
                f"with {drop}."
            )
        if len(strays) > 1:
            message += f" ({counted(len(strays), 'such cell')} in all"
            message += f", also {listed(others, 3)})" if others else ")"
        meaning = f"it means a missing value, give {self._faults_as_holes(words[:4])}"
        if valued := [text for text in words if text[0] != "#" and any(map(str.isdigit, text))]:
            # As holes, these cells would lose what they say.
            passing = f", or pass the column through unchanged with {drop}" * (not is_needed)
            message += f". Write {quoted(valued[0])} as a plain number{passing}. Only if {meaning}."
        else:
            leaving = f"; to keep the column out of the model, {drop}" * (not is_needed)
            message += f". If {meaning}{leaving}."
        if not is_needed and len(set(grid.columns[j].as_text())) <= _FEW_LABELS < grid.n_rows:
            kind = shlex.quote(f"{grid.names[j]}=category")
            message += f" If its cells are labels, give --kind {kind}."
        if word[0] in "<>≤≥" and j not in self.limits:
            message += (
                " A target cannot be censored. Read as missing, such values leave the predictions "
                "biased near the limit."
            )
        elif grid.transposed:
            sample = shlex.quote(grid.columns[0].as_text()[row])
            message += f" If that column is no sample, give --drop {sample}."
        return message

    def _is_row_of_words(self, row: int, j: int) -> bool:
        cells = [column.as_text()[row] for column in self.grid.columns[max(j - 5, 0) : j + 10]]
        is_header_like = row == 0 or self.grid.columns[j].cells()[row] == self.grid.names[j]
        return is_header_like and not any(map(numbers.is_quantity, cells))
