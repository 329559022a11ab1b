"""`rankfill impute`."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import rankfill
from rankfill._cli import files
from rankfill._cli.console import Summary, working
from rankfill._cli.fitting import fit_table, summarise_table, write_report
from rankfill._cli.options import ClusterOptions, ModelOptions
from rankfill._cli.results import free_names
from rankfill._io.long import long_label
from rankfill._io.names import counted, quoted
from rankfill._io.options import ReadOptions
from rankfill._io.parts import check_replaceable, replacing_folder
from rankfill._io.reader import read_table
from rankfill._io.table import Table, text_array
from rankfill._io.writer import Output, write_tables
from rankfill._model.wrong_cells import WrongCells
from rankfill._report.survey import Survey
from rankfill._types import Floats, Ints

MAX_LISTED_CELLS = 20_000_000

Chosen = tuple[Ints, Ints]


def run(
    source: str,
    output: Path,
    cells: str | None,
    report: Path | None,
    options: ModelOptions,
    reading: ReadOptions,
    cluster: ClusterOptions,
    *,
    draws: int | None = None,
    repair: bool = False,
    linear: bool = False,
) -> Summary:
    """Write the table with its holes filled, or several `draws` of it."""
    if draws and cluster:
        raise ValueError(
            "--draws needs the whole table in one process. Leave out --workers and --scheduler, or "
            "call LowRankImputer.sample on a Dask table in Python."
        )
    if cells and not reading.long:
        raise ValueError("--cells chooses cells of a long file. Give --long too, or leave it out.")
    if repair and options.robust is False:
        raise ValueError("--repair needs the search that --no-robust turns off. Leave one out.")
    model = rankfill.LowRankImputer(nonlinear=False if linear else "auto", **options.given())
    if repair:
        model.set_params(robust=True)
    with working() as warnings, ExitStack() as outputs:
        if cluster:
            from rankfill._cli.cluster import open_folder

            check_replaceable(output, source)
            new = outputs.enter_context(replacing_folder(output))
            with open_folder(source, reading, cluster, report=report) as folder:
                summary = folder.fit(model)
                folder.write_filled(model, new, repair=repair)
        else:
            files.check_outputs([report], [source, cells], table=output)
            table = files.read(source, reading)
            chosen = _chosen_cells(table, cells, reading) if table.long else None
            found = fit_table(model, table)
            tables = [
                _as_table(found, chosen, complete, repair)
                for complete in _completions(model, table, chosen, draws, options.random_state or 0)
            ]
            result = _stacked(tables) if draws else tables[0]
            fate = " and replaced" if repair else "; --repair would replace them"
            summary = summarise_table(model, found, fate)
            n_filled = sum(int(mask.sum()) for mask in tables[0].filled.values())
            summary.add("Filled", counted(n_filled, "cell"), filled=n_filled)
            if draws:
                summary.add("Draws", f"{draws:,}, one below the other", draws=draws)
            write_report(report, outputs, model, found, warnings)
            write_tables({output: result}, outputs)
    summary.wrote(output, report)
    return summary


def _completions(
    model: Any, table: Table, chosen: Chosen | None, draws: int | None, seed: int
) -> list[Any]:
    """Complete tables or, for `chosen` cells, functions that fill cells."""
    if chosen is None:
        X = table.matrix()
        return list(model.sample(X, draws, random_state=seed)) if draws else [model.transform(X)]
    if not draws:
        return [partial(model.at, table.matrix())]
    rows = np.unique(chosen[0])
    drawn = model.sample(table.matrix(rows), draws, random_state=seed)
    return [partial(_cells_of, complete, rows) for complete in drawn]


def _as_table(found: Survey, chosen: Chosen | None, complete: Any, repair: bool) -> Output:
    table = found.table
    # The values that the wrong cells are written with.
    wrong = found.wrong or WrongCells(*np.empty((2, 0), np.intp), *np.empty((3, 0)))
    wrong = wrong if repair else replace(wrong, expected=wrong.found)
    if chosen is None:
        return _filled_table(table, complete, wrong)
    return _listed(found, *chosen, complete, wrong)


def _cells_of(some: Floats, places: Ints, rows: Ints, columns: Ints) -> Floats:
    return some[np.searchsorted(places, rows), columns]


def _stacked(tables: list[Output]) -> Output:
    """Tables of one shape, one below the other, after a column that numbers them from 1."""
    first = tables[0]
    numbers = np.repeat(np.arange(1, len(tables) + 1), first.n_rows)
    columns = [np.concatenate(parts) for parts in zip(*(t.columns for t in tables), strict=True)]
    filled, wrong = (
        {j + 1: np.tile(mask, len(tables)) for j, mask in marks.items()}
        for marks in (first.filled, first.wrong)
    )
    return Output(["draw", *free_names(first.names, ["draw"])], [numbers, *columns], filled, wrong)


def _filled_table(table: Table, complete: Any, wrong: WrongCells) -> Output:
    """The input's rows, columns and header, the same way round."""
    filled = [complete[name].to_numpy() for name in table.numeric] if table.labels else complete.T
    columns = table.carried | dict(zip(table.numeric, filled, strict=True))
    holes, marks = dict(zip(table.numeric, np.isnan(table.values).T, strict=True)), {}
    for name in table.limited:
        holes[name] |= table.sides(name) != 0
    for j in np.unique(wrong.columns):
        name, own = table.numeric[j], wrong.columns == j
        columns[name], marks[name] = columns[name].copy(), np.zeros(table.n_rows, bool)
        columns[name][wrong.rows[own]], marks[name][wrong.rows[own]] = wrong.expected[own], True
    result = Output(
        table.names,
        [columns[name] for name in table.names],
        {j: holes[name] for j, name in enumerate(table.names) if name in holes},
        {j: marks[name] for j, name in enumerate(table.names) if name in marks},
    )
    return result.transposed() if table.transposed else result


def _chosen_cells(table: Table, path: str | None, reading: ReadOptions) -> Chosen:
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


def _listed(
    found: Survey,
    rows: Ints,
    columns: Ints,
    fill: Callable[[Ints, Ints], Floats],
    wrong: WrongCells,
) -> Output:
    """Cells one a line, under the long file's own header."""
    table = found.table
    assert table.long is not None
    observed = found.pattern[rows, columns]
    for name in table.limited:
        own = columns == table.numeric.index(name)
        observed[own] &= table.sides(name)[rows[own]] == 0
    values = np.where(observed, table.values[rows, columns], 0.0)
    if not observed.all():
        values[~observed] = fill(rows[~observed], columns[~observed])
    d = len(table.numeric)
    places = pd.Index(wrong.rows * d + wrong.columns).get_indexer(rows * d + columns)
    values[places >= 0] = wrong.expected[places[places >= 0]]
    labels = table.carried[table.long[0]][rows], text_array(table.numeric)[columns]
    return Output(list(table.long), [*labels, values], {2: ~observed}, {2: places >= 0})
