"""--na [PATTERN=]TEXT: which codes mark a missing value in which columns."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rankfill._base.types import Bools
from rankfill._files.grid import Column, Grid, number_text
from rankfill._files.names import NameIndex, listed, quoted
from rankfill._files.options import Code
from rankfill._table.parser import EDGE, Holes, is_number, pack, parse

# Advice names so many columns before it seeks a pattern for them, and never more than so many.
_FEW_NAMED, _MOST_NAMED = 8, 200

Count = Callable[[Code, str], int]
"""How many cells of a named column, or sample, hold a code."""


class Codes:
    """The typed codes and a model's, in a table with these columns and, if transposed, samples."""

    def __init__(
        self,
        given: Iterable[str | Code] = (),
        names: Sequence[str] = (),
        samples: Sequence[str] = (),
    ) -> None:
        self.picks: dict[Code, list[str]] = {}
        self.typed: dict[Code, str] = {}
        self._texts: dict[str, list[str]] = defaultdict(list)
        axes = [(NameIndex(axis), axis) for axis in (names, samples)] if given else []
        for each in given:
            code = each if isinstance(each, Code) else _read(each, axes[0][0], axes[1][0])
            if isinstance(each, str):
                self.typed[code] = each
            index, axis = axes[code.of_samples]
            positions = index.matches(code.pattern) if code.pattern else range(len(axis))
            self.picks[code] = [axis[j] for j in positions]
            for name in self.picks[code] if code.pattern and not code.of_samples else ():
                self._texts[name].append(code.text)
        self.everywhere = Holes([code.text for code in self.picks if code.pattern is None])

    def holes(self, name: str) -> Holes:
        """The spellings of a missing value in one column."""
        texts = self._texts.get(name)
        return Holes([*self.everywhere.given, *texts]) if texts else self.everywhere

    def notes(self, count: Count) -> list[str]:
        """A sentence on each typed code that changes nothing."""
        notes = []
        for code, typed in self.typed.items():
            if not any(count(code, name) for name in self.picks[code]):
                where = f" of {listed(self.picks[code])}" if code.pattern else ""
                cause = f"no cell{where} holds {quoted(code.text)}"
                if not code.pattern and (pattern := typed.partition("=")[0]) not in ("", typed):
                    cause = f"no column matches {quoted(pattern)}, and {cause}"
                notes.append(f"--na {shlex.quote(typed)} changes nothing: {cause}.")
        return notes

    def refuse_lone_values(self, lone: Mapping[str, tuple[float, int]], count: Count) -> None:
        """Refuse a table-wide number that is the other value of a column such as 0 and 1.

        `lone` has the value and the number of cells of the columns that are left with one value.
        """
        for code in (c for c in self.typed if c.pattern is None and is_number(c.text)):
            number = Holes([code.text]).values(".")[0]
            ruined = [
                name
                for name, (value, n_cells) in lone.items()
                # A single measurement among codes is a thin column, unless it is the next level.
                if (n_cells > 1 or abs(value - number) == 1)
                and code.text not in self._texts.get(name, ())
                and count(code, name) > (n_cells == 1)
            ]
            if ruined:
                raise ValueError(
                    f"--na {code.text} applies to every column, and would leave only one value in "
                    f"{listed(ruined)}: each {code.text} in {quoted(ruined[0])} would be imputed "
                    f"as {number_text(lone[ruined[0]][0])}. Give it only to the columns in which "
                    f"it marks a missing value, as --na PATTERN={code.text}, where PATTERN is a "
                    "column's name and may have a * in it."
                )


def _read(typed: str, names: NameIndex, samples: NameIndex) -> Code:
    """Names and codes may hold "=" too, so a pattern ends at the last one at which it matches."""
    for end in (end for end in range(len(typed) - 1, 0, -1) if typed[end] == "="):
        pattern, text = typed[:end], typed[end + 1 :].strip()
        # As for --drop, a pattern picks among the file's own columns first.
        of_samples = pattern != "*" and names.get(pattern) is None and samples.matches(pattern)
        if of_samples or names.matches(pattern):
            return Code(text, pattern, bool(of_samples))
    return Code(typed.strip())


def any_holes(given: Iterable[str | Code]) -> Holes:
    """What may be a hole in some column, for the guesses that come before the columns are known."""
    texts = [code.text if isinstance(code, Code) else code for code in given]
    return Holes([*texts, *(text.partition("=")[2] for text in texts)])


@dataclass
class CodedCells:
    """Finds codes in a grid. Its rows are `named` if they are samples, or a long file's cells."""

    grid: Grid
    decimal: str
    modelled: Sequence[int]
    named: Sequence[str]
    is_long: bool

    def __post_init__(self) -> None:
        self._columns = dict(zip(self.grid.names, self.grid.columns, strict=True))
        self._found: dict[str, dict[str, int]] = {}

    def count(self, code: Code, name: str) -> int:
        """See `Count`."""
        is_in_rows = code.of_samples or (self.is_long and name not in self._columns)
        if not is_in_rows:
            return int(self._holding(self._columns[name], code.text).sum())
        if code.text not in self._found:
            found = self._found[code.text] = defaultdict(int)
            for column in (self._columns[self.grid.names[j]] for j in self.modelled):
                for row in np.flatnonzero(self._holding(column, code.text)).tolist():
                    found[self.named[row]] += 1
        return self._found[code.text][name]

    def blank(self, codes: Codes) -> None:
        """Make holes of the codes that apply to only some of the grid's rows."""
        for code, picks in codes.picks.items():
            if code.of_samples or (self.is_long and code.pattern):
                rows = np.fromiter(map(set(picks).__contains__, self.named), bool)
                for j in self.modelled:
                    column = self.grid.columns[j]
                    found = rows & self._holding(column, code.text)
                    # An empty cell may mean a value below a limit.
                    cells = np.where(found, "NA", np.array(column.cells(), object)).tolist()
                    typed = None if column.typed is None else np.where(found, np.nan, column.typed)
                    self.grid.columns[j] = replace(column, packed=EDGE + pack(cells), typed=typed)

    def _holding(self, column: Column, text: str) -> Bools:
        holes = Holes([text])
        if numbers := holes.values(self.decimal):
            return np.isin(parse(column, self.decimal, Holes()).values, numbers)
        return np.array([cell.casefold() in holes.given for cell in column.cells()], bool)


def advice(text: str, columns: Sequence[str], spared: Iterable[str], *, is_transposed: bool) -> str:
    """The options that make holes of a code in these columns, and not in the `spared` ones."""
    if len(columns) > _FEW_NAMED:
        start = _common_start(columns)
        end = _common_start([name[len(start) :][::-1] for name in columns])[::-1]
        # In a transposed file, any other pattern might pick samples.
        pattern = "*" if is_transposed else f"{start}*{end}"
        if not NameIndex(list(spared)).matches(pattern):
            columns = [pattern]
    options = " ".join(f"--na {shlex.quote(f'{name}={text}')}" for name in columns[:_MOST_NAMED])
    return options + " and so on" * (len(columns) > _MOST_NAMED)


def _common_start(names: Sequence[str]) -> str:
    first, last = min(names), max(names)
    return first[: next((i for i, c in enumerate(first) if c != last[i]), len(first))]
