"""Decide which columns are numbers and which are text, and stop where that is not clear."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rankfill._base.types import Floats
from rankfill._files import numbers
from rankfill._files.formulas import unguard
from rankfill._files.grid import Grid
from rankfill._files.limits import with_limits
from rankfill._files.names import counted, listed, quoted
from rankfill._files.numbers import Parsed
from rankfill._files.table import Cells, text_array

_MARK_NAMES = {".": "point", ",": "comma"}
_FEW_LABELS = 15
_MOST_NAMED = 200


def decide_decimal(
    grid: Grid, holes: numbers.Holes, evidence: Iterable[int], needed: Iterable[int]
) -> str:
    """One decimal mark for the whole file, from the cells that read one way only."""

    def has_marked_numbers(j: int) -> bool:
        column = grid.columns[j]
        has_mark = "." in column.packed or "," in column.packed
        return has_mark and numbers.looks_like_quantities(column, holes)

    if mark := numbers.proven_decimal(grid.columns[j] for j in evidence if has_marked_numbers(j)):
        return mark
    # Where commas separate the cells, a point is a decimal point by convention.
    marks = "," if grid.separator == "," else ",."
    for j in needed:
        if has_marked_numbers(j) and (found := numbers.first_ambiguous(grid.columns[j], marks)):
            row, text = found
            raise ValueError(
                f"{quoted(text)} in {grid.place(row, j)} is {numbers.to_number(text, '.'):g} with "
                f"decimal points and {numbers.to_number(text, ','):g} with decimal commas, and no "
                "other cell settles it. Give --decimal point or --decimal comma."
            )
    return "."


@dataclass
class ColumnReader:
    """Reads the columns of one grid."""

    grid: Grid
    decimal: str
    holes: numbers.Holes
    # For each column that may have limits, what ND is below: (n_rows,) or one number, or NaN.
    limits: dict[int, Any] = field(default_factory=dict)
    empty_is_censored: bool = False
    # For each column that has limits, the side of each cell.
    sides: dict[int, Cells] = field(default_factory=dict)
    # For each column kept as text although it has only digits, the cell that was the reason.
    codes: dict[str, str] = field(default_factory=dict)
    # For each column that cannot be read, one of its bad cells and what to say about it.
    faults: dict[int, tuple[str, str]] = field(default_factory=dict)

    def refuse_faults(self) -> None:
        """Stop, if any column so far could not be read, and name all such columns."""
        if not self.faults:
            return
        (_, message), *others = self.faults.values()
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

    def text(self, j: int) -> Cells:
        """A column as it was typed."""
        cells = self.grid.columns[j].as_text()
        if self.grid.separator and "'" in self.grid.columns[j].packed:
            cells = [unguard(cell) for cell in cells]
        return text_array(cells)

    def needed(self, j: int) -> Floats:
        """A column that must be numeric."""
        return self._checked(j, self._with_limits(j), is_needed=True)

    def numbers_or_labels(self, j: int) -> Cells:
        """A column that the model needs, and that is numeric unless it is clearly text."""
        parsed = self._with_limits(j)
        if parsed.stray_rows and not parsed.is_meant_as_numbers():
            return self.text(j)
        return self._checked(j, parsed, is_needed=True)

    def category(self, j: int) -> Cells:
        """A column of labels. They are numbers if all of them can be."""
        parsed = self._parse(j)
        is_text = parsed.stray_rows or np.isinf(parsed.values).any()
        return (
            self.text(j) if is_text or numbers.first_code(self.grid.columns[j]) else parsed.values
        )

    def numbers_or_text(self, j: int) -> Cells:
        """A column that goes into the model if it is numeric."""
        column = self.grid.columns[j]
        if code := numbers.first_code(column):
            self.codes[self.grid.names[j]] = code
            return self.text(j)
        if not (numbers.holds_quantities(column) or self._has_limit(j)):
            words = set(column.cells())
            if not all(word in self.holes for word in words):
                return self.text(j)
        parsed = self._with_limits(j)
        if parsed.stray_rows and not parsed.is_meant_as_numbers():
            return self.text(j)
        return self._checked(j, parsed, is_needed=False)

    def carried(self, j: int) -> Cells:
        """A column that is not modelled, as numbers if it holds nothing else."""
        column = self.grid.columns[j]
        if numbers.first_code(column) or not numbers.holds_quantities(column):
            return self.text(j)
        parsed = self._parse(j)
        return self.text(j) if parsed.stray_rows or np.isinf(parsed.values).any() else parsed.values

    def format_decision(self, numeric: Iterable[int]) -> list[str]:
        """The number format, in words, if any number was read from text."""
        packed = [self.grid.columns[j].packed for j in numeric]
        other = "," if self.decimal == "." else "."

        def is_used(mark: str) -> bool:
            # A point that no digit follows is a spelling of a hole.
            return any(re.search(rf"\{mark}\d", text) for text in packed if mark in text)

        words = []
        if is_used(self.decimal):
            words.append(f"decimal {_MARK_NAMES[self.decimal]}s")
        if is_used(other):
            words.append(f"{_MARK_NAMES[other]}s between thousands")
        return words

    def _parse(self, j: int) -> Parsed:
        return numbers.parse(self.grid.columns[j], self.decimal, self.holes)

    def _has_limit(self, j: int) -> bool:
        return not np.isnan(self.limits.get(j, np.nan)).all()

    def _with_limits(self, j: int) -> Parsed:
        plain = self._parse(j)
        parsed = with_limits(plain, self.decimal) if j in self.limits else plain
        if parsed.sides is not None and np.isnan(plain.values).all():
            # With no plain number, ND may be a label, and so may <30 beside >30.
            is_stated = self._has_limit(j) or not np.isnan(parsed.values).all()
            if not is_stated or np.ptp(parsed.sides) == 2:
                return plain
        if not (self.empty_is_censored and self._has_limit(j)):
            return parsed
        is_empty = (text_array(self.grid.columns[j].as_text()) == "") & ~np.isnan(self.limits[j])
        sides = np.where(is_empty, -1, 0 if parsed.sides is None else parsed.sides)
        return replace(parsed, sides=sides.astype(np.int8))

    def _stated(self, j: int, values: Floats, sides: Cells) -> Floats:
        """Give each ND its column's limit."""
        values = np.where(np.isnan(values) & (sides != 0), self.limits[j], values)
        if (rows := np.flatnonzero(np.isnan(values) & (sides != 0))).size:
            cells = self.grid.columns[j].cells()
            words = list(dict.fromkeys(cells[row] for row in rows))
            as_holes = " ".join(f"--na {shlex.quote(word)}" for word in words)
            message = (
                f"{quoted(words[0])} in {self.grid.place(int(rows[0]), j)} is below a limit that "
                "it does not state. Give the limit as --censored-below [PATTERN=]VALUE or, if it "
                f"means a missing value, give {as_holes}."
            )
            self.faults[j] = words[0], message
        self.sides[j] = sides
        return values

    def _checked(self, j: int, parsed: Parsed, *, is_needed: bool) -> Floats:
        if parsed.stray_rows:
            # Only the first message is shown, and each takes a pass over its column.
            message = "" if self.faults else self._stray_message(j, parsed, is_needed)
            self.faults[j] = parsed.stray_words[0], message
            return parsed.values
        if parsed.sides is not None:
            parsed = replace(parsed, values=self._stated(j, parsed.values, parsed.sides))
        if (infinite := np.flatnonzero(np.isinf(parsed.values))).size:
            self.faults[j] = (
                "inf",
                (
                    f"The number in {self.grid.place(infinite[0], j)} is infinite. Correct it, "
                    "or make it a hole."
                ),
            )
        return parsed.values

    def _stray_message(self, j: int, parsed: Parsed, is_needed: bool) -> str:
        grid, row, word = self.grid, parsed.stray_rows[0], parsed.stray_words[0]
        others = [text for text in dict.fromkeys(parsed.stray_words) if text != word]
        message = f"{quoted(word)} in {grid.place(row, j)} is not a number"
        if not grid.transposed and self._is_row_of_words(row, j):
            line = grid.lines[row]
            message += (
                f", and nor are the cells beside it. If that {grid.line_word} holds units or "
                f"repeats the header, give --skip {line}"
            )
            if row == 0 and grid.guessed_header:
                message += f"; if it is the real header, --header {line}"
            return f"{message}; if the word means a missing value, --na {shlex.quote(word[:60])}."
        if numbers.is_number(word):
            return (
                f"{message} with the decimal {_MARK_NAMES[self.decimal]}s that the file is read "
                "with. Correct the cell, give --decimal, or keep the column out of the model "
                f"with --drop {shlex.quote(grid.names[j])}."
            )
        if len(parsed.stray_rows) > 1:
            message += f" ({counted(len(parsed.stray_rows), 'such cell')} in all"
            message += f", also {listed(others, 3)})" if others else ")"
        drop = f"--drop {shlex.quote(grid.names[j])}"
        valued = [
            text for text in [word, *others] if text[0] != "#" and any(map(str.isdigit, text))
        ]
        if valued:
            # As holes, these cells would lose what they say.
            passing = f", or pass the column through unchanged with {drop}" * (not is_needed)
            message += f". Write {quoted(valued[0])} as a plain number{passing}. Only if it means"
        else:
            message += ". If it means"
        spellings = " ".join(f"--na {shlex.quote(text[:60])}" for text in [word, *others[:3]])
        message += f" a missing value, give {spellings}"
        message += (
            f"; to keep the column out of the model, {drop}" * (not (is_needed or valued)) + "."
        )
        is_label_like = len(set(grid.columns[j].as_text())) <= _FEW_LABELS < grid.n_rows
        if is_label_like and not is_needed:
            message += (
                f" If its cells are labels, give --kind {shlex.quote(grid.names[j] + '=category')}."
            )
        if word[0] in "<>≤≥" and j not in self.limits:
            message += (
                " A target cannot be censored. As holes, such values leave the predictions biased "
                "near the limit."
            )
        elif grid.transposed:
            sample = shlex.quote(grid.columns[0].as_text()[row])
            message += f" If that column is no sample, give --drop {sample}."
        return message

    def _is_row_of_words(self, row: int, j: int) -> bool:
        cells = [column.as_text()[row] for column in self.grid.columns[max(j - 5, 0) : j + 10]]
        measured = any(map(numbers.is_quantity, cells))
        return not measured and (
            row == 0 or self.grid.columns[j].cells()[row] == self.grid.names[j]
        )
