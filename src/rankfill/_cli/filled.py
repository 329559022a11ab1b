"""A table with its holes filled, in the form of the file that it came from."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rankfill._base.types import Bools, Floats, Ints
from rankfill._cli.results import beside, free_names
from rankfill._estimators.inspection import OutlyingCells
from rankfill._files.long import long_label
from rankfill._files.names import counted, quoted
from rankfill._files.options import ReadOptions
from rankfill._files.output import Output
from rankfill._files.reader import read_table
from rankfill._files.stored import Kept, Stored, joined
from rankfill._files.table import Cells, Table, text_array
from rankfill._model_file.habits import FileHabits
from rankfill._report.findings import Findings
from rankfill._report.wording import Fact

# A list of all the cells is held in memory, and intervals need dense tables of their rows.
MAX_LISTED_CELLS = 20_000_000
_CELLS_PER_PASS = 5_000_000

Chosen = tuple[Ints, Ints]


class Filling:
    """Writes the fills of a table whose modelled columns are those of the model.

    Of a long table, the `chosen` cells are written. `in_file` has the file's names for the model's
    columns where they differ, and None for one that it lacks.
    """

    def __init__(
        self,
        findings: Findings,
        chosen: Chosen | None,
        habits: FileHabits,
        repair: bool = False,
        in_file: Mapping[str, str | None] | None = None,
    ) -> None:
        self.findings, self.model, self.table = findings, findings.model, findings.table
        self.chosen, self.repair, self.in_file = chosen, repair, in_file or {}
        # The model knows nothing of these columns, so their holes stay.
        self.empty = habits.empty_columns
        self.outliers = findings.outliers or OutlyingCells()
        self.outliers_written = self.outliers.expected if repair else self.outliers.observed

    def best(self) -> Output:
        """Each hole with its best fill."""
        X = self.findings.X
        if self.chosen is None:
            return self._wide(self.model.transform(X))
        return self._long(lambda rows, columns: self.model.at(X, rows, columns))

    def draws(self, count: int) -> list[Output]:
        """Tables of random fills."""
        seed = self.model.random_state or 0
        sample = partial(self.model.sample, n_draws=count, random_state=seed)
        if self.chosen is None:
            return [self._wide(draw) for draw in sample(self.findings.X)]
        places = np.unique(self.chosen[0])

        def cells_of(draw: Any, rows: Ints, columns: Ints) -> Any:
            return draw[np.searchsorted(places, rows), columns]

        return [self._long(partial(cells_of, draw)) for draw in sample(self.table.matrix(places))]

    def intervals(self, level: float) -> Output:
        """A line for each filled number: where it is, its fill, and its interval."""
        table = self.table
        names, is_open = text_array(table.numeric), self._are_open()
        rows, columns = np.array(self.chosen)[:, is_open] if self.chosen else np.nonzero(is_open)
        is_number = ~np.isin(names, list(table.labels))[columns]
        rows, columns = rows[is_number], columns[is_number]
        figures, places = np.empty((3, rows.size)), np.unique(rows)
        parts = np.array_split(places, places.size * len(names) // _CELLS_PER_PASS + 1)
        # In time order, a row needs its neighbours.
        for part in parts if table.order is None else [np.arange(table.n_rows)]:
            if (inside := np.flatnonzero(np.isin(rows, part))).size:
                X = table.matrix(part)
                cells = np.searchsorted(part, rows[inside]), columns[inside]
                figures[0, inside] = self.model.at(X, *cells)
                figures[1:, inside] = [end[cells] for end in self.model.interval(X, level)]
        results: dict[str, Kept] = {} if table.long else {"row": rows + 1}
        results["column"] = names[columns]
        results |= zip(("fill", "lower", "upper"), figures, strict=True)
        return beside(table, results, rows)

    def _are_open(self) -> Bools:
        """Which of the chosen cells get a fill; of a wide table, which of all (n, d)."""
        table, is_known = self.table, ~np.isin(text_array(self.table.numeric), list(self.empty))
        if self.chosen is None:
            holes = np.isnan(table.values)
            for name in table.limited:
                holes[:, table.numeric.index(name)] |= table.sides(name) != 0
            return np.asarray(holes & is_known)
        rows, columns = self.chosen
        stored = table.values.copy()
        stored.data[:] = 1
        holes = stored[rows, columns] == 0 if rows.size else np.zeros(0, bool)
        for name in table.limited:
            inside = columns == table.numeric.index(name)
            holes[inside] |= table.sides(name)[rows[inside]] != 0
        return np.asarray(holes & is_known[columns])

    def _wide(self, complete: Any) -> Output:
        """The input's rows, columns and header, the same way round."""
        table, holes, outliers = self.table, self._are_open(), self.outliers
        modelled = {self.in_file.get(name, name): j for j, name in enumerate(table.numeric)}
        result = Output(table.names, [])
        for place, name in enumerate(table.names):
            j = modelled.get(name)
            if j is None:
                result.columns.append(table.passing(name))
                continue
            values = complete.iloc[:, j].to_numpy() if hasattr(complete, "iloc") else complete[:, j]
            if table.numeric[j] in self.empty:
                values = table.column(table.numeric[j])
            if (inside := outliers.columns == j).any():
                values, result.outliers[place] = values.copy(), np.zeros(table.n_rows, bool)
                values[outliers.rows[inside]] = self.outliers_written[inside]
                result.outliers[place][outliers.rows[inside]] = True
            result.filled[place] = holes[:, j]
            is_changed = bool(holes[:, j].any() or (self.repair and inside.any()))
            result.columns.append(self._typed(table.original(name), j, values, is_changed))
        return result.transposed(table.sideways) if table.transposed else result

    def _typed(self, original: Kept | None, j: int, values: Cells, is_changed: bool) -> Kept:
        """A modelled column with the type that it came with, if that can hold the fills."""
        table = self.table
        if original is None:
            return values
        if not is_changed and len(original):
            return original
        if (labels := table.labels.get(table.numeric[j])) is None:
            return original.holding(values) if isinstance(original, Stored) else values
        # Each label is copied from a row that has it.
        codes, firsts = np.unique(table.values[:, j], return_index=True)
        present = pd.Index([labels[int(code)] for code in codes[~np.isnan(codes)]], dtype=object)
        places = present.get_indexer(text_array(values))
        rows = np.where(np.isnan(table.values[:, j]), firsts[places], np.arange(table.n_rows))
        return original[rows] if (places >= 0).all() else values

    def _long(self, fill: Callable[[Ints, Ints], Floats]) -> Output:
        """Cells one a line, under the long file's own header."""
        table, outliers = self.table, self.outliers
        assert table.long is not None
        assert self.chosen is not None
        rows, columns = self.chosen
        is_open, d = self._are_open(), len(table.numeric)
        values = np.asarray(table.values[rows, columns], np.float64)
        for name in self.empty:
            inside = columns == table.numeric.index(name)
            values[inside] = table.column(name)[rows[inside]]
        if is_open.any():
            values[is_open] = fill(rows[is_open], columns[is_open])
        places = pd.Index(outliers.rows * d + outliers.columns).get_indexer(rows * d + columns)
        values[places >= 0] = self.outliers_written[places[places >= 0]]
        names = text_array(table.numeric) if table.column_ids is None else table.column_ids
        labels = table.passing(table.long[0])[rows], names[columns]
        return Output(list(table.long), [*labels, values], {2: is_open}, {2: places >= 0})


def filled_fact(output: Output) -> Fact:
    """The number of cells that were filled."""
    count = sum(int(mask.sum()) for mask in output.filled.values())
    return Fact("Filled", counted(count, "cell"), {"filled": count})


def stacked(tables: list[Output]) -> Output:
    """Tables of one shape, one below the other, after a column that numbers them from 1."""
    first = tables[0]
    numbers = np.repeat(np.arange(1, len(tables) + 1), first.n_rows)
    columns = [joined(parts) for parts in zip(*(t.columns for t in tables), strict=True)]
    filled, outliers = (
        {j + 1: np.tile(mask, len(tables)) for j, mask in marks.items()}
        for marks in (first.filled, first.outliers)
    )
    return Output(
        ["draw", *free_names(first.names, ["draw"])], [numbers, *columns], filled, outliers
    )


def chosen_cells(table: Table, path: str | None, reading: ReadOptions) -> Chosen | None:
    """The cells of a long table that the file `path` lists, or else all of them."""
    if table.long is None:
        return None
    row_name, column_name, _ = table.long
    n, d = table.values.shape
    if path is None:
        if n * d > MAX_LISTED_CELLS:
            raise ValueError(
                f"All {n:,} x {d:,} cells would take {n * d:,} lines, and the limit is "
                f"{MAX_LISTED_CELLS:,}. List those that you want under {quoted(row_name)} and "
                f"{quoted(column_name)} in a file, and give it to --cells."
            )
        return np.repeat(np.arange(n), d), np.tile(np.arange(d), n)
    options = ReadOptions(id=(row_name, column_name), encoding=reading.encoding)
    wanted = read_table(path, options, features=[])
    rows, columns = (wanted.carried[name] for name in wanted.ids[:2])
    lacks, names = f"{path}: {table.source} has no", [long_label(name) for name in columns]
    return (
        _positions(rows, table.carried[row_name], f"{lacks} row"),
        _positions(names, table.numeric, f"{lacks} column"),
    )


def _positions(labels: Any, known: Any, complaint: str) -> Ints:
    positions: Ints = pd.Index(known, dtype=object).get_indexer(text_array(labels))
    if (positions < 0).any():
        unknown = quoted(labels[np.argmax(positions < 0)])
        raise ValueError(f"{complaint} {unknown}. Correct it, or take it off the list.")
    return positions
