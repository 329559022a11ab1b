"""A table with its holes filled, in the form of the file that it came from."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rankfill._base.types import Bools, Floats, Ints
from rankfill._cli.completing import Completed, Completer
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

# A list of all the cells is held in memory.
MAX_LISTED_CELLS = 20_000_000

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
        self.findings, self.table = findings, findings.table
        self.chosen, self.repair, self.in_file = chosen, repair, in_file or {}
        self.completer, self.empty = Completer(findings, habits), habits.empty_columns
        self.outliers = findings.outliers or OutlyingCells()
        self.outliers_written = self.outliers.expected if repair else self.outliers.observed

    def best(self) -> Output:
        """Each hole with its best fill."""
        if self.chosen is None:
            return self._wide(self.completer.best)
        return self._long(self.completer.at)

    def draws(self, count: int) -> tuple[list[Output], list[Completed]]:
        """Tables of random fills, and the draws that they were made from."""
        if self.chosen is None:
            draws = self.completer.draws(count)
            return list(map(self._wide, draws)), draws
        places = np.sort(np.concatenate(self.completer.parts(self.chosen[0])))

        def cells_of(draw: Completed, rows: Ints, columns: Ints) -> Floats:
            return np.array(draw.columns)[columns, np.searchsorted(places, rows)]

        draws = self.completer.draws(count, places)
        return [self._long(partial(cells_of, draw)) for draw in draws], draws

    def intervals(self, level: float) -> Output:
        """A line for each filled number: where it is, its fill, and its interval."""
        table, names, rules = self.table, text_array(self.table.numeric), self.completer.rules
        if self.chosen:
            rows, columns = np.array(self.chosen)[:, self._are_open()]
        else:
            is_filled = self.completer.best.is_filled if rules else self.completer.holes()
            rows, columns = np.nonzero(is_filled)
        is_number = ~np.isin(names, [*table.labels, *(rule.other for rule in rules)])[columns]
        rows, columns = rows[is_number], columns[is_number]
        figures = self.completer.intervals(rows, columns, level)
        results: dict[str, Kept] = {} if table.long else {"row": rows + 1}
        results["column"] = names[columns]
        results |= zip(("fill", "lower", "upper"), figures, strict=True)
        return beside(table, results, rows)

    def _are_open(self) -> Bools:
        """Which of a long table's chosen cells get a fill."""
        table, is_known = self.table, ~np.isin(text_array(self.table.numeric), list(self.empty))
        assert self.chosen is not None
        rows, columns = self.chosen
        stored = table.values.copy()
        stored.data[:] = 1
        holes = stored[rows, columns] == 0 if rows.size else np.zeros(0, bool)
        for name in table.limited:
            inside = columns == table.numeric.index(name)
            holes[inside] |= table.sides(name)[rows[inside]] != 0
        return np.asarray(holes & is_known[columns])

    def _wide(self, complete: Completed) -> Output:
        """The input's rows, columns and header, the same way round."""
        table, holes, outliers = self.table, complete.is_filled, self.outliers
        modelled = {self.in_file.get(name, name): j for j, name in enumerate(table.numeric)}
        result = Output(table.names, [])
        for place, name in enumerate(table.names):
            j = modelled.get(name)
            if j is None:
                result.columns.append(table.passing(name))
                continue
            values = complete.columns[j]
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
        is_filled = np.isnan(table.values[:, j]) & (values != "")
        rows = np.where(is_filled, firsts[places], np.arange(table.n_rows))
        return original[rows] if (places[values != ""] >= 0).all() else values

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


def filled_facts(tables: list[Output], completed: list[Completed]) -> list[Fact]:
    """The numbers of cells that were filled, and that were left empty as not applicable."""
    filled = [sum(int(mask.sum()) for mask in table.filled.values()) for table in tables]
    facts = [_cell_count("Filled", filled, "")]
    if any(skipped := [int(each.is_skipped.sum()) for each in completed]):
        facts.append(_cell_count("Not applicable", skipped, " left empty"))
    return facts


def _cell_count(label: str, counts: list[int], fate: str) -> Fact:
    """Draws differ in their counts if they differ in where a column applies."""
    key, text = label.lower().replace(" ", "_"), counted(max(counts), "cell") + fate
    if min(counts) == max(counts):
        return Fact(label, text, {key: counts[0]})
    fields = {key: counts[0], f"draws_{key}": counts}
    return Fact(label, f"{min(counts):,} to {text}, depending on the draw", fields)


def stacked(tables: list[Output]) -> Output:
    """Tables of one shape, one below the other, after a column that numbers them from 1."""
    first = tables[0]
    numbers = np.repeat(np.arange(1, len(tables) + 1), first.n_rows)
    columns = [joined(parts) for parts in zip(*(t.columns for t in tables), strict=True)]
    filled = {j + 1: np.concatenate([t.filled[j] for t in tables]) for j in first.filled}
    outliers = {j + 1: np.tile(mask, len(tables)) for j, mask in first.outliers.items()}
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
