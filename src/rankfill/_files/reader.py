"""The one reader behind every command."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rankfill._files import headers
from rankfill._files.codes import CodedCells, Codes, any_holes
from rankfill._files.column_options import TypedKind, TypedLimits, typed_kinds
from rankfill._files.columns import ColumnReader, decide_decimal
from rankfill._files.flags import take_off_flags
from rankfill._files.grid import Grid, cell_text
from rankfill._files.labels import categories, date_columns
from rankfill._files.long import long_columns, long_label, spread
from rankfill._files.names import counted, listed, quoted, with_decimal_point
from rankfill._files.options import ReadOptions
from rankfill._files.passing import Originals, typed_annotation
from rankfill._files.roles import Roles
from rankfill._files.row_groups import row_groups
from rankfill._files.source import read_grid
from rankfill._files.table import Cells, Table, text_array
from rankfill._files.times import Order, series_numbers
from rankfill._files.value_labels import apply_value_labels
from rankfill._table.calendars import Reading, read_times
from rankfill._table.weights import checked_weights

_DECIMALS = {".": ".", "point": ".", ",": ",", "comma": ","}


def read_table(
    source: str | Path,
    options: ReadOptions | None = None,
    *,
    targets: Sequence[str] = (),
    features: Sequence[str] | None = None,
    texts: Sequence[str] = (),
    known_limits: Mapping[str, float] | None = None,
    variables: Callable[[list[str]], Sequence[str]] | None = None,
    flexible: bool = False,
) -> Table:
    """Read a table as it was saved.

    Parameters
    ----------
    source : str or Path
        A file, or "-" for standard input.
    options : ReadOptions, optional
        What the user said about the file.
    targets : sequence of str
        Columns that must be there, as typed after --target. They are numbers or labels.
    features : sequence of str, optional
        A model's columns. Those that are there must be numeric, and all others are carried.
    texts : sequence of str
        Those of them that hold labels instead.
    known_limits : mapping, optional
        The model's lower limits.
    variables : callable, optional
        From the file's names to those that a formula needs. They are modelled whatever the
        options say, as numbers or labels.
    flexible : bool
        Whether the model takes dates even if its targets are numbers. One of classes always does.

    Returns
    -------
    Table
    """
    options = options or ReadOptions()
    name = "standard input" if str(source) == "-" else str(source)
    if options.decimal not in (None, *_DECIMALS):
        raise ValueError(f"--decimal takes point or comma, not {quoted(options.decimal)}.")
    if options.long and options.transpose:
        raise ValueError("Leave out --transpose, and swap ROW and COLUMN in --long instead.")
    if options.long and options.time is not None:
        raise ValueError("--time needs one row for each time. Spread the --long file out first.")
    try:
        grid = read_grid(str(source), options)
        headers.tidy_names(grid, has_header=options.header != 0)
        if not options.long:
            named = variables(grid.names) if variables else ()
            roles = Roles(grid, options, targets, features, texts, named, flexible)
            ids_group = features is None and variables is None
        else:
            row, column, value = long_columns(options.long, grid.names)
            by_cell = ReadOptions(id=(row, column), group=options.group, weights=options.weights)
            roles, ids_group = Roles(grid, by_cell, features=[value]), False
        table, coded = _interpret(name, grid, options, roles, known_limits or {})
        if options.long:
            table = spread(table, grid, (row, column, value), options)
            table.kinds = typed_kinds(options.kind, table.numeric) if features is None else {}
        table.notes += table.codes.notes(coded.count)
        if options.na and features is None:
            table.codes.refuse_lone_values(table.lone_values(), coded.count)
        return with_groups(table, table.ids if ids_group else [])
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def with_groups(table: Table, ids: list[str]) -> Table:
    """Number the rows' groups, by the table's `group` column and by `ids` that repeat."""
    if table.order is not None:
        return table

    def labels(name: str) -> Cells:
        texts, holes = map(cell_text, table.carried[name].tolist()), table.codes.holes(name)
        return text_array([None if text in holes else text for text in texts])

    given = None if table.group is None else labels(table.group)
    groups, notes = row_groups(given, [labels(name) for name in ids])
    return replace(table, groups=groups, notes=table.notes + notes)


def _interpret(
    source: str, grid: Grid, options: ReadOptions, roles: Roles, known_limits: Mapping[str, float]
) -> tuple[Table, CodedCells]:
    apply_value_labels(grid, roles)
    take_off_flags(grid, roles.modelled)
    decimal = _DECIMALS.get(options.decimal or "") or decide_decimal(
        grid, any_holes(options.na), roles
    )
    if decimal == ",":
        grid.names = list(map(with_decimal_point, grid.names))
    names = grid.names
    variables = _variables(grid, options)
    samples = grid.columns[0].as_text() if grid.transposed else []
    keys = [names[j] for j in roles.keys if j is not None] if variables else []
    codes = Codes(options.na, list(dict.fromkeys([*(variables or names), *keys])), samples)
    coded = CodedCells(grid, decimal, roles.modelled, variables or samples, bool(variables))
    coded.blank(codes)
    limits, lower = _limits(roles, options, variables or names, known_limits)
    lower = {j: limit for j, limit in lower.items() if j not in roles.targets}
    reader = ColumnReader(grid, decimal, codes, variables, lower, options.empty_is_censored)

    cells = reader.read(roles)
    numeric = {j: cells[j] for j in roles.modelled if cells[j].dtype != object}
    headers.check_is_header(grid, numeric, decimal)
    headers.check_distinct(grid)
    dates = date_columns(reader, cells, roles)
    labelled, possible = categories(reader, cells, roles, options.categories, dates)
    if not (numeric or labelled) and roles.is_for_a_fit:
        cure = " For columns of labels, give --categories." if possible else ""
        raise ValueError(
            f"No column holds numbers; the columns are {listed(names)} "
            f"({', '.join(grid.decisions)}). If that is not the table, give --separator, "
            f"--header or --encoding.{cure}"
        )
    number_format = reader.format_decision(numeric)
    numeric |= {j: column.codes for j, column in labelled.items()}
    values = np.empty((grid.n_rows, len(numeric)))
    for position, j in enumerate(sorted(numeric)):
        values[:, position] = numeric[j]

    rows = _sample_rows(grid, values, [column for column in cells if column.dtype == object])
    cells = [column[rows] for column in cells]
    order = None if options.time is None else _order(grid, cells, roles, decimal, options.time_step)
    if roles.weights is not None:
        _check_weights(grid, cells[roles.weights], roles.weights)
    mark = decimal if grid.separator else None
    as_numbers = {j: cells[j] for j in numeric if j not in labelled}
    table = Table(
        source,
        names,
        numeric=[names[j] for j in sorted(numeric)],
        values=values[rows],
        carried={names[j]: c for j, c in enumerate(cells) if j not in numeric or j in dates},
        ids=[names[j] for j in roles.ids],
        locate=grid.locator(),
        decisions=grid.decisions + number_format,
        notes=grid.notes,
        original=Originals.of(grid, rows, mark, as_numbers, {*roles.ids, roles.group, *labelled}),
        sideways=grid.sideways and typed_annotation(grid.sideways, mark),
        transposed=options.transpose,
        order=order,
        group=None if roles.group is None else names[roles.group],
        weighted_by=None if roles.weights is None else names[roles.weights],
        labels={names[j]: column.labels for j, column in labelled.items()},
        kinds={names[j]: k for j, k in roles.kinds.items() if k.is_named or j not in labelled}
        | {names[j]: TypedKind("date", is_named=True) for j in dates},
        ordinals=options.categories,
        possible_categories=possible,
        limits=limits,
        cell_sides={names[j]: sides[rows] for j, sides in reader.sides.items()},
        codes=codes,
    )
    return table, coded


def _check_weights(grid: Grid, cells: Cells, j: int) -> None:
    name = f"The --weights column {quoted(grid.names[j])}"
    if cells.dtype == object:
        raise ValueError(
            f"{name} is not read as numbers. Give each row a finite number, and keep the column "
            "off --id, --group and --time."
        )
    checked_weights(cells, cells.size, name, partial(grid.place, column=j))


def _variables(grid: Grid, options: ReadOptions) -> list[str]:
    """For each line of a long file, the column that it belongs to."""
    if not options.long:
        return []
    typed = grid.columns[grid.names.index(long_columns(options.long, grid.names)[1])].as_text()
    return list(map({text: long_label(text) for text in set(typed)}.__getitem__, typed))


def _limits(
    roles: Roles, options: ReadOptions, names: list[str], known: Mapping[str, float]
) -> tuple[TypedLimits, dict[int, Any]]:
    """The options' limits, and by column what ND is below: in a long file, for each line."""
    limits = TypedLimits.of(options, list(dict.fromkeys(names)))
    lower = limits.lower(names, known)
    if options.empty_is_censored and np.isnan(lower).all():
        raise ValueError(
            "--empty-is-censored needs a limit. Give --censored-below too or, if no limit is "
            "known, --holes low instead."
        )
    return limits, {roles.modelled[0]: lower} if options.long else dict(enumerate(lower))


def _order(grid: Grid, cells: list[Cells], roles: Roles, decimal: str, step: float | None) -> Order:
    units = None if roles.group is None else cells[roles.group]
    place = partial(grid.place, column=roles.times[0] if roles.times else 0)
    reading = Reading(np.arange(len(cells[0]), dtype=float), "numbers")
    if columns := [cells[j] for j in roles.times]:
        reading = read_times(columns, place, series_numbers(units), decimal=decimal, step=step)
    if reading.form:
        grid.decisions.append(
            f"{'dates' if reading.kind == 'dates' else 'times'} as {reading.form}"
        )
    return Order.of([grid.names[j] for j in roles.times], reading, units, place)


def _sample_rows(grid: Grid, values: Cells, labels: list[Cells]) -> slice | Cells:
    """Blank rows are dropped, unless their position is all that tells the samples apart."""
    is_unlabelled = bool(labels) and all(column[0] in ("", "-") for column in labels)
    if grid.guessed_header and is_unlabelled and values.size and np.isnan(values[0]).all():
        # A row of units that holds only dashes.
        grid.blank_rows = sorted({0, *grid.blank_rows})
    if not grid.blank_rows:
        return slice(None)
    if labels or not grid.separator:
        grid.decisions.append(f"{counted(len(grid.blank_rows), 'blank row')} skipped")
        kept = np.delete(np.arange(grid.n_rows), grid.blank_rows)
        grid.lines = np.asarray(grid.lines)[kept].tolist()
        return kept
    line = grid.lines[grid.blank_rows[0]]
    grid.notes.append(
        f"{counted(len(grid.blank_rows), 'row')} of bare separators, first on line {line}, "
        f"kept as samples that are all missing. --skip {line} leaves one out."
    )
    return slice(None)
