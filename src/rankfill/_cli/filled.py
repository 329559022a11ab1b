"""A table with its holes filled, in the form of the file that it came from."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from rankfill._base.types import Bools, Floats, Ints
from rankfill._cli.results import free_names
from rankfill._estimators.inspection import OutlyingCells
from rankfill._files.long import long_label
from rankfill._files.names import quoted
from rankfill._files.options import ReadOptions
from rankfill._files.output import Output
from rankfill._files.reader import read_table
from rankfill._files.stored import Kept, Stored, joined
from rankfill._files.table import Cells, Table, text_array, with_nan

MAX_LISTED_CELLS = 20_000_000
_CELLS_PER_PASS = 5_000_000

Chosen = tuple[Ints, Ints]


@dataclass(frozen=True)
class Filling:
    """Writes the fills of `table`, whose modelled columns are those of the model."""

    model: Any
    table: Table
    wrong: OutlyingCells | None
    # Of a long table: the cells to write.
    chosen: Chosen | None = None
    repair: bool = False
    # The columns that the model knows nothing of. Their holes stay.
    empty: Collection[str] = ()
    # The file's names for the model's columns, where they differ. None if it lacks one.
    in_file: Mapping[str, str | None] = field(default_factory=dict)

    def best(self) -> Output:
        """Each hole with its best fill."""
        X = self.table.matrix()
        if self.chosen is None:
            return self._wide(self.model.transform(X))
        return self._long(lambda rows, columns: self.model.at(X, rows, columns))

    def draws(self, count: int, seed: int) -> list[Output]:
        """Tables of random fills."""
        if self.chosen is None:
            return list(
                map(self._wide, self.model.sample(self.table.matrix(), count, random_state=seed))
            )
        places = np.unique(self.chosen[0])
        return [
            self._long(lambda rows, columns, own=own: own[np.searchsorted(places, rows), columns])  # type: ignore[misc]
            for own in self.model.sample(self.table.matrix(places), count, random_state=seed)
        ]

    def intervals(self, level: float) -> Output:
        """A line for each filled number: where it is, its fill, and its interval."""
        table = self.table
        rows, columns = self.chosen or np.nonzero(self._holes(slice(None)))
        names = text_array(table.numeric)
        is_open = self._is_open(rows, columns) & ~np.isin(names, list(table.labels))[columns]
        rows, columns = rows[is_open], columns[is_open]
        found, places = np.empty((3, rows.size)), np.unique(rows)
        parts = np.array_split(places, places.size * len(names) // _CELLS_PER_PASS + 1)
        # In time order, a row needs its neighbours.
        for part in parts if table.order is None else [np.arange(table.n_rows)]:
            if (own := np.flatnonzero(np.isin(rows, part))).size:
                X, cells = table.matrix(part), (np.searchsorted(part, rows[own]), columns[own])
                found[0, own] = self.model.at(X, *cells)
                found[1:, own] = [end[cells] for end in self.model.interval(X, level)]
        results: dict[str, Kept] = {"row": rows + 1} if not table.long else {}
        results |= {
            "column": names[columns],
            "fill": found[0],
            "lower": found[1],
            "upper": found[2],
        }
        ids = [table.passing(name)[rows] for name in table.ids]
        # The corner of a transposed file names its variables, and not its samples.
        own_names = ["sample" if table.transposed and n == table.names[0] else n for n in table.ids]
        return Output([*free_names(own_names, list(results)), *results], [*ids, *results.values()])

    def _holes(self, rows: Any) -> Bools:
        holes: Bools = np.isnan(with_nan(self.table.values[rows]))
        for name in self.table.limited:
            holes[:, self.table.numeric.index(name)] |= self.table.sides(name)[rows] != 0
        return holes

    def _is_open(self, rows: Ints, columns: Ints) -> Bools:
        """Whether these cells get a fill."""
        table = self.table
        if table.long:
            stored = table.values.copy()
            stored.data[:] = 1
            is_hole = stored[rows, columns] == 0 if rows.size else np.zeros(0, bool)
        else:
            is_hole = np.isnan(table.values[rows, columns])
        for name in table.limited:
            own = columns == table.numeric.index(name)
            is_hole[own] |= table.sides(name)[rows[own]] != 0
        is_known: Bools = ~np.isin(text_array(table.numeric), list(self.empty))
        return np.asarray(is_hole & is_known[columns])

    def _repairs(self) -> OutlyingCells:
        """The wrong cells, with the values that they are written with as the expected ones."""
        wrong = self.wrong or OutlyingCells()
        return wrong if self.repair else replace(wrong, expected=wrong.observed)

    def _wide(self, complete: Any) -> Output:
        """The input's rows, columns and header, the same way round."""
        table, holes, wrong = self.table, self._holes(slice(None)), self._repairs()
        modelled = {self.in_file.get(name, name): j for j, name in enumerate(table.numeric)}
        result = Output(table.names, [])
        for place, name in enumerate(table.names):
            j = modelled.get(name)
            if j is None:
                result.columns.append(table.passing(name))
                continue
            values = complete.iloc[:, j].to_numpy() if hasattr(complete, "iloc") else complete[:, j]
            if table.numeric[j] in self.empty:
                values, holes[:, j] = table.column(table.numeric[j]), False
            if (own := wrong.columns == j).any():
                values, result.wrong[place] = values.copy(), np.zeros(table.n_rows, bool)
                values[wrong.rows[own]] = wrong.expected[own]
                result.wrong[place][wrong.rows[own]] = True
            result.filled[place] = holes[:, j]
            is_changed = bool(holes[:, j].any() or (self.repair and own.any()))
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
        own = pd.Index([labels[int(code)] for code in codes[~np.isnan(codes)]], dtype=object)
        places = own.get_indexer(text_array(values))
        rows = np.where(np.isnan(table.values[:, j]), firsts[places], np.arange(table.n_rows))
        return original[rows] if (places >= 0).all() else values

    def _long(self, fill: Callable[[Ints, Ints], Floats]) -> Output:
        """Cells one a line, under the long file's own header."""
        table, wrong = self.table, self._repairs()
        assert table.long is not None
        assert self.chosen is not None
        rows, columns = self.chosen
        is_open, d = self._is_open(rows, columns), len(table.numeric)
        values = np.asarray(table.values[rows, columns], np.float64)
        for name in self.empty:
            own = columns == table.numeric.index(name)
            values[own] = table.column(name)[rows[own]]
        if is_open.any():
            values[is_open] = fill(rows[is_open], columns[is_open])
        places = pd.Index(wrong.rows * d + wrong.columns).get_indexer(rows * d + columns)
        values[places >= 0] = wrong.expected[places[places >= 0]]
        names = text_array(table.numeric) if table.column_ids is None else table.column_ids
        labels = table.passing(table.long[0])[rows], names[columns]
        return Output(list(table.long), [*labels, values], {2: is_open}, {2: places >= 0})


def count_filled(output: Output) -> int:
    """The number of cells that were filled."""
    return sum(int(mask.sum()) for mask in output.filled.values())


def stacked(tables: list[Output]) -> Output:
    """Tables of one shape, one below the other, after a column that numbers them from 1."""
    first = tables[0]
    numbers = np.repeat(np.arange(1, len(tables) + 1), first.n_rows)
    columns = [joined(parts) for parts in zip(*(t.columns for t in tables), strict=True)]
    filled, wrong = (
        {j + 1: np.tile(mask, len(tables)) for j, mask in marks.items()}
        for marks in (first.filled, first.wrong)
    )
    return Output(["draw", *free_names(first.names, ["draw"])], [numbers, *columns], filled, wrong)


def chosen_cells(table: Table, path: str | None, reading: ReadOptions) -> Chosen:
    """The cells of a long table that the file `path` lists, or else all of them."""
    assert table.long is not None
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
    return (
        _positions(rows, table.carried[row_name], f"{path}: {table.source} has no row"),
        _positions(
            [long_label(name) for name in columns],
            table.numeric,
            f"{path}: {table.source} has no column",
        ),
    )


def _positions(labels: Any, known: Any, complaint: str) -> Ints:
    positions: Ints = pd.Index(known, dtype=object).get_indexer(text_array(labels))
    if (positions < 0).any():
        unknown = quoted(labels[np.argmax(positions < 0)])
        raise ValueError(f"{complaint} {unknown}. Correct it, or take it off the list.")
    return positions
