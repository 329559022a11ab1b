"""Signs of skipped questions: columns that are never observed for one value of another."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from rankfill._base.types import Bools, Floats, Ints
from rankfill._files.grid import number_text
from rankfill._files.labels import LabelColumn
from rankfill._files.names import counted, listed, quoted
from rankfill._files.table import Table
from rankfill._table.parser import Holes

# A column with more different values is no question that others depend on.
MOST_VALUES = 20
# How seldom holes that fall at random may give a table a note.
_CHANCE = 0.001
# The search is linear in the width: it tries only so many columns as the other one, and rules
# nearly all candidates out on their first rows.
_MOST_OTHERS, _FIRST_ROWS = 500, 100
_MOST_NOTES, _MOST_OPTIONS = 5, 10


class Skipped(NamedTuple):
    """Columns that are empty in all the rows where another has one value."""

    columns: list[str]
    other: str
    value: str
    n_rows: int

    def __str__(self) -> str:
        verb = "is" if len(self.columns) == 1 else "are"
        return (
            f"{listed(self.columns)} {verb} never observed where {quoted(self.other)} is "
            f"{quoted(self.value)} ({counted(self.n_rows, 'row')})."
        )

    @property
    def options(self) -> str:
        """What keeps those cells empty, as it is typed into a shell."""
        rules = [f"{name}:{self.other}={self.value}" for name in self.columns[:_MOST_OPTIONS]]
        more = " and so on" * (len(self.columns) > _MOST_OPTIONS)
        return " ".join(f"--not-applicable {shlex.quote(rule)}" for rule in rules) + more


def skip_notes(table: Table, settled: Mapping[str, Bools] | None = None) -> list[str]:
    """A sentence on each of the clearest cases, with the options of `impute` for it."""
    return [
        f"{skipped} If such a value cannot exist, as with a skipped question, impute keeps those "
        f"cells empty with {skipped.options}."
        for skipped in skipped_questions(table, settled)
    ]


def skipped_questions(table: Table, settled: Mapping[str, Bools] | None = None) -> list[Skipped]:
    """The clearest cases first. `settled` has, by column, the rows that need no explanation."""
    if table.long or not (holes := np.isnan(table.values)).any():
        return []
    explained = defaultdict(lambda: np.zeros(table.n_rows, bool), settled or {})
    cases = []
    for other, value, rows, columns in _beyond_chance(table, holes):
        names = [name for j in columns if not explained[name := table.numeric[j]][rows].all()]
        for name in names:
            explained[name] = explained[name].copy()
            explained[name][rows] = True
        if names:
            cases.append(Skipped(names, other, value, rows.size))
        if len(cases) == _MOST_NOTES:
            break
    return cases


def _beyond_chance(table: Table, holes: Bools) -> Iterator[tuple[str, str, Ints, Ints]]:
    """Each other column and value, with its rows and the columns that are empty in all of them.

    This is Fisher's exact test among the rows that have the other column, with Bonferroni's
    correction for the pairs of a column and a value.
    """
    counts, candidates, n_values = holes.sum(axis=0), [], 0
    is_incomplete = (counts > 0) & (counts < table.n_rows)
    for other, codes, values in islice(_with_few_values(table), _MOST_OTHERS):
        n_values += len(values)
        unknown = np.flatnonzero(np.isnan(codes))
        for code, value in enumerate(values):
            rows = np.flatnonzero(codes == code)
            columns = np.flatnonzero(is_incomplete & holes[rows[:_FIRST_ROWS]].all(axis=0))
            columns = columns[holes[np.ix_(rows, columns)].all(axis=0)]
            if columns.size:
                empty = counts[columns] - holes[np.ix_(unknown, columns)].sum(axis=0)
                log_p = _log_ways(empty, rows.size) - _log_ways(
                    len(codes) - unknown.size, rows.size
                )
                candidates.append((log_p, other, value, rows, columns))
    limit = np.log(_CHANCE / max(n_values * is_incomplete.sum(), 1))
    for log_p, other, value, rows, columns in sorted(candidates, key=lambda c: c[0].min()):
        if log_p.min() < limit:
            yield other, value, rows, columns[log_p < limit]


def _log_ways(n: Ints | int, k: int) -> Floats:
    return np.asarray(gammaln(n + 1) - gammaln(n - k + 1))


def _with_few_values(table: Table) -> Iterator[tuple[str, Floats, list[str]]]:
    """Such columns, text first, with each cell as its position among the values."""
    first = np.sort(table.values[:_FIRST_ROWS], axis=0)
    are_few = (np.diff(first, axis=0) > 0).sum(axis=0) < MOST_VALUES
    positions = {name: j for j, name in enumerate(table.numeric) if are_few[j]}
    for name in dict.fromkeys([*table.labels, *table.carried, *positions]):
        cells = table.values[:, positions[name]] if name in positions else table.carried.get(name)
        # Holes on one day are an outage, and no skipped question.
        if cells is None or not name or (table.order and name in table.order.columns):
            continue
        if cells.dtype == object:
            if len(set(cells[:_FIRST_ROWS])) > 2 * MOST_VALUES:
                continue
            column = LabelColumn.of(cells, Holes(()))
            codes, values = column.codes, column.labels
        else:
            numbers = np.unique(cells[~np.isnan(cells)])
            codes = np.where(np.isnan(cells), np.nan, np.searchsorted(numbers, cells))
            values = [
                table.labels[name][int(number)] if name in table.labels else number_text(number)
                for number in numbers[: MOST_VALUES + 1].tolist()
            ]
        if 1 < len(values) <= MOST_VALUES and name not in table.cell_sides:
            yield name, codes, values
