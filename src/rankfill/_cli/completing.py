"""Ask an imputer for a table's values, in keeping with the table's groups and skip rules."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._cli.skipping import Skipping, skipped_rows
from rankfill._files.names import counted
from rankfill._files.table import Cells, text_array, with_nan
from rankfill._model_file.habits import FileHabits
from rankfill._report.findings import Findings
from rankfill._report.wording import Fact
from rankfill._table import observe
from rankfill._table.kinds.category import POOL
from rankfill._table.long_gaps import long_gaps

# Intervals, and the draw that a report shows of a long file, need dense tables of their rows.
_CELLS_PER_PART = 5_000_000


class Completed(NamedTuple):
    """Rows of a table's modelled columns, with values in their holes."""

    columns: list[Cells]
    is_filled: Bools
    is_skipped: Bools
    """Both are (rows, columns). These holes do not apply, and are NaN or empty text."""


class Completer:
    """Completes a table whose modelled columns are those of the model."""

    def __init__(self, findings: Findings, habits: FileHabits) -> None:
        self.findings, self.model, self.table = findings, findings.model, findings.table
        self.rules = habits.skip_rules
        # The model knows nothing of these columns, so their holes stay.
        self.empty = habits.empty_columns
        self._skipping = Skipping(self.table, self.rules, self._chances)
        self._probabilities: dict[str, Floats] = {}

    @cached_property
    def best(self) -> Completed:
        """Each hole of a wide table with its best fill."""
        values = self.model.transform(self.findings.X, groups=self._groups())
        return self._completed(values, slice(None), None)

    def draws(self, count: int, rows: Ints | None = None) -> list[Completed]:
        """Random fills of a wide table, or of these rows of a long one."""
        seed, part = self.model.random_state or 0, slice(None) if rows is None else rows
        X = self.findings.X if rows is None else self.table.matrix(rows)
        tables = self.model.sample(X, count, groups=self._groups(part), random_state=seed)
        rng = np.random.default_rng(seed)
        return [self._completed(table, part, rng) for table in tables]

    def at(self, rows: Ints, columns: Ints) -> Floats:
        """The best fills of some cells."""
        return np.asarray(self.model.at(self.findings.X, rows, columns, groups=self._groups()))

    def intervals(self, rows: Ints, columns: Ints, level: float) -> Floats:
        """The best fills of some cells, and their lower and upper bounds, as (3, cells)."""
        figures = np.empty((3, rows.size))
        for part in self.parts(rows):
            if (inside := np.flatnonzero(np.isin(rows, part))).size:
                X, groups = self.table.matrix(part), self._groups(part)
                cells = np.searchsorted(part, rows[inside]), columns[inside]
                figures[0, inside] = self.model.at(X, *cells, groups=groups)
                ends = self.model.interval(X, level, groups=groups)
                figures[1:, inside] = [end[cells] for end in ends]
        return figures

    def parts(self, rows: Ints) -> Sequence[Ints]:
        """These rows and the rest of their groups, in sorted parts that can be made dense."""
        table = self.table
        if table.order is not None:
            # In time order, a row needs its neighbours.
            return [np.arange(table.n_rows)]
        groups = np.arange(table.n_rows) if table.groups is None else table.groups
        rows = np.flatnonzero(np.isin(groups, groups[rows]))
        distinct, numbers = np.unique(groups[rows], return_inverse=True)
        count = max(min(rows.size * len(table.numeric) // _CELLS_PER_PART + 1, distinct.size), 1)
        return [rows[numbers % count == number] for number in range(count)]

    def _groups(self, rows: Any = slice(None)) -> Cells | None:
        """In time order the table has none, since --group then names the series."""
        return None if self.table.groups is None else self.table.groups[rows]

    def holes(self, rows: Any = slice(None)) -> Bools:
        """Which cells of these rows the model fills: those missing, or beyond a limit."""
        holes = self._unknown(rows)
        return holes if self._long_gaps is None else holes & ~self._long_gaps[rows]

    @cached_property
    def _long_gaps(self) -> Bools | None:
        if self.model.max_gap is None or self.table.order is None:
            return None
        cells = replace(observe(self.table.values), timeline=self.table.order.timeline)
        return np.asarray(np.isnan(long_gaps(cells, self.model.max_gap)))

    def gap_facts(self) -> list[Fact]:
        """One fact, if the model leaves long gaps empty."""
        if self._long_gaps is None:
            return []
        are_left = self._long_gaps & self._unknown(slice(None))
        count = int(np.sum(are_left & ~self.best.is_skipped if self.rules else are_left))
        most = counted(self.model.max_gap, "row")
        text = f"{counted(count, 'cell')} left empty, in gaps of over {most}"
        return [Fact("Long gaps", text, {"max_gap": self.model.max_gap, "in_long_gaps": count})]

    def _unknown(self, rows: Any) -> Bools:
        table = self.table
        holes = np.isnan(with_nan(table.values[rows]))
        for name in table.limited:
            holes[:, table.numeric.index(name)] |= table.sides(name)[rows] != 0
        return np.asarray(holes & ~np.isin(text_array(table.numeric), list(self.empty)))

    def _completed(self, values: Any, rows: Any, rng: np.random.Generator | None) -> Completed:
        table, holes = self.table, self.holes(rows)
        columns = {}
        for j, name in enumerate(table.numeric):
            cells = values.iloc[:, j].to_numpy() if hasattr(values, "iloc") else values[:, j]
            if name in self.empty:
                columns[name] = table.column(name)[rows]
            else:
                columns[name] = self._skipping.agreeing(name, cells, rng)
            if self._long_gaps is not None:
                columns[name] = _emptied(columns[name], self._long_gaps[rows, j])
        is_skipped = np.zeros_like(holes)
        for name, skipped in skipped_rows(
            self.rules, (table.carried | columns).__getitem__
        ).items():
            if name in columns:
                j = table.numeric.index(name)
                is_skipped[:, j] = skipped & np.isnan(table.values[:, j]) & (name not in self.empty)
                columns[name] = _emptied(columns[name], is_skipped[:, j])
        return Completed(list(columns.values()), holes & ~is_skipped, is_skipped)

    def _chances(self, name: str) -> tuple[Cells, Floats]:
        if name not in self._probabilities:
            X, groups = self.findings.X, self._groups()
            self._probabilities[name] = self.model.label_probabilities(X, name, groups=groups)
        labels = text_array(self.model.categories_[name])
        # The pool of rare labels is no label that a cell could hold.
        is_label = labels != POOL
        labels = labels[is_label].astype(object if isinstance(labels[0], str) else np.float64)
        return labels, self._probabilities[name][:, is_label]


def _emptied(cells: Cells, chosen: Bools) -> Cells:
    return np.where(chosen, "" if cells.dtype == object else np.nan, cells)
