"""Long files, which list one cell a line, as sparse tables."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from rankfill._files.grid import Grid, Place
from rankfill._files.names import NameIndex, clean, counted, listed, quoted
from rankfill._files.options import ReadOptions
from rankfill._files.stored import Kept
from rankfill._files.table import Cells, Table, text_array

# Only a frame can carry limits for single cells, and a frame is dense.
_MOST_WITH_LIMITS = 20_000_000


def long_columns(typed: str, names: list[str]) -> tuple[str, str, str]:
    """The file's names for the ROW,COLUMN,VALUE of --long."""
    positions = NameIndex(names).find_all([typed], "--long") if typed.count(",") == 2 else []
    if len(positions) != 3:
        raise ValueError(
            f"--long takes three different columns, as ROW,COLUMN,VALUE, not {quoted(typed)}."
        )
    row, column, value = (names[j] for j in positions)
    return row, column, value


def long_label(text: str) -> str:
    """A column's name, which a long file may space differently each time that it is typed."""
    return " ".join(clean(text).split())


def spread(cells: Table, grid: Grid, names: tuple[str, str, str], options: ReadOptions) -> Table:
    """Turn a list of cells into a table, with rows and columns in order of first mention."""
    row_name, column_name, _ = names
    for name in (row_name, column_name):
        if (unnamed := np.flatnonzero(cells.carried[name] == "")).size:
            raise ValueError(
                f"The cell in {grid.place(unnamed[0], grid.names.index(name))} is empty, so the "
                "value belongs nowhere. Fill it in, or leave the line out with --skip."
            )
    rows, row_labels = pd.factorize(cells.carried[row_name])
    columns, typed_labels = pd.factorize(cells.carried[column_name])
    merged, column_labels = pd.factorize(text_array([long_label(text) for text in typed_labels]))
    columns = merged[columns]

    keys = rows.astype(np.int64) * len(column_labels) + columns
    if (repeats := np.flatnonzero(pd.Index(keys).duplicated())).size:
        second = repeats[0]
        first = int(np.argmax(keys == keys[second]))
        raise ValueError(
            f"{grid.line_word.capitalize()}s {grid.lines[first]} and {grid.lines[second]} both "
            f"give {quoted(column_labels[columns[first]])} of {quoted(row_labels[rows[first]])}. "
            "Keep one of them or their mean, or give replicates row names of their own."
        )

    values = cells.values[:, 0]
    seen = ~np.isnan(values)
    shape = (len(row_labels), len(column_labels))
    places, word = pd.Index(keys), grid.line_word
    positions, lines = {name: j for j, name in enumerate(column_labels)}, grid.lines

    def locate(row: int, name: str) -> Place:
        return Place(word, int(lines[places.get_loc(row * shape[1] + positions[name])]), name)

    def first_lines(name: str, codes: Cells) -> Kept:
        return cells.passing(name)[np.unique(codes, return_index=True)[1]]

    of_rows = {cells.group: "group", cells.weighted_by: "weight"}
    originals = {name: first_lines(name, rows) for name in filter(None, (row_name, *of_rows))}
    table = replace(
        cells,
        names=[row_name, *column_labels],
        numeric=list(column_labels),
        values=sparse.csr_array((values[seen], (rows[seen], columns[seen])), shape=shape),
        carried={row_name: text_array(row_labels)},
        ids=[row_name],
        locate=locate,
        decisions=[*cells.decisions, f"long form, {counted(len(values), 'cell')} listed"],
        original=originals.get,
        long=names,
    )
    for sides in cells.cell_sides.values():
        if shape[0] * shape[1] > _MOST_WITH_LIMITS:
            raise ValueError(
                f"With cells such as <0.5, a long file may span {_MOST_WITH_LIMITS:,} cells, and "
                f"this spans {shape[0]:,} x {shape[1]:,}. Write the limits as plain numbers, and "
                "give them to --censored-below."
            )
        by_cell = np.zeros(shape, np.int8, order="F")
        by_cell[rows, columns] = sides
        table.cell_sides = {column_labels[j]: by_cell[:, j] for j in np.unique(columns[sides != 0])}
    for name in filter(None, of_rows):
        table.carried[name] = _by_row(cells, name, of_rows[name], rows, row_labels)
    folded = pd.Series(column_labels, dtype=object).map(str.casefold)
    if (alike := folded.duplicated(keep=False)).any():
        table.notes.append(
            f"Separate columns, though they differ only in case: {listed(column_labels[alike])}."
        )
    if unused := [name for name in cells.names if name not in (*names, *of_rows)]:
        table.notes.append(f"Not used, and not in the output: {listed(unused)}.")
    table.column_ids = first_lines(column_name, columns)
    if dropped := NameIndex(table.numeric).left_out(options.id + options.drop, options.columns):
        kept = [name for j, name in enumerate(table.numeric) if j not in dropped]
        table.column_ids = table.column_ids[np.array([positions[name] for name in kept], np.intp)]
        table.values, table.numeric, table.names = table.numbers(kept), kept, [row_name, *kept]
    return table


def _by_row(cells: Table, name: str, role: str, rows: Cells, row_labels: Cells) -> Cells:
    """Each row's group or weight, which all of its lines must agree on."""
    labels: Cells = cells.carried[name][np.unique(rows, return_index=True)[1]]
    for line in np.flatnonzero(labels[rows] != cells.carried[name]):
        raise ValueError(
            f"{quoted(row_labels[rows[line]])} has both {quoted(labels[rows[line]])} and "
            f"{quoted(cells.carried[name][line])} under {quoted(name)}. Give each row one {role}."
        )
    return labels
