"""The one reader behind every command."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rankfill._files import headers
from rankfill._files.column_options import TypedKind, TypedLimits, typed_kinds
from rankfill._files.columns import ColumnReader, decide_decimal
from rankfill._files.flags import take_off_flags
from rankfill._files.grid import Column, Grid, Sideways
from rankfill._files.labels import LabelColumn
from rankfill._files.long import long_columns, long_label, spread
from rankfill._files.names import NameIndex, counted, listed, quoted
from rankfill._files.numbers import has_unit
from rankfill._files.options import ReadOptions
from rankfill._files.passing import Originals, as_found, worth_keeping
from rankfill._files.row_groups import row_groups
from rankfill._files.source import read_grid
from rankfill._files.stored import Stored
from rankfill._files.table import Cells, Place, Table, text_array
from rankfill._files.times import Order, read_times
from rankfill._table.parser import Holes

_DECIMALS = {".": ".", "point": ".", ",": ",", "comma": ","}


def read_table(
    source: str | Path,
    options: ReadOptions | None = None,
    *,
    targets: Sequence[str] = (),
    features: Sequence[str] | None = None,
    texts: Sequence[str] = (),
    known_limits: Mapping[str, float] | None = None,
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
            limits = TypedLimits.of(options, grid.names)
            lower = dict(enumerate(_lower(limits, grid.names, known_limits, options)))
            table = _interpret(name, grid, options, targets, features, texts, lower)
            return _with_groups(replace(table, limits=limits), options, with_ids=features is None)
        row, column, value = long_columns(options.long, grid.names)
        cell_list = ReadOptions(
            id=(row, column),
            group=options.group,
            na=options.na,
            decimal=options.decimal,
            empty_is_censored=options.empty_is_censored,
        )
        limits, lower = TypedLimits(), {grid.names.index(value): np.nan}
        if (
            options.censored_below
            or options.censored_above
            or known_limits
            or options.empty_is_censored
        ):
            by_line = list(map(long_label, grid.columns[grid.names.index(column)].as_text()))
            limits = TypedLimits.of(options, list(dict.fromkeys(by_line)))
            lower = {grid.names.index(value): _lower(limits, by_line, known_limits, options)}
        cells = _interpret(name, grid, cell_list, (), [value], (), lower)
        table = replace(spread(cells, grid, (row, column, value), options), limits=limits)
        if features is None:
            table.kinds, table.ordinals = (
                typed_kinds(options.kind, table.numeric),
                options.categories,
            )
        return _with_groups(table, options, with_ids=False)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _lower(
    limits: TypedLimits,
    names: Sequence[str],
    known: Mapping[str, float] | None,
    options: ReadOptions,
) -> Any:
    lower = limits.lower(names, known or {})
    if options.empty_is_censored and np.isnan(lower).all():
        raise ValueError(
            "--empty-is-censored needs a limit. Give --censored-below too or, if no limit is "
            "known, --holes low instead."
        )
    return lower


def _with_groups(table: Table, options: ReadOptions, *, with_ids: bool) -> Table:
    if table.order is not None:
        return table
    holes = Holes(options.na)

    def labels(name: str) -> Cells:
        return text_array([None if text in holes else text for text in table.carried[name]])

    ids = [labels(name) for name in table.ids] if with_ids else []
    groups, notes = row_groups(None if table.group is None else labels(table.group), ids)
    return replace(table, groups=groups, notes=table.notes + notes)


def _interpret(
    source: str,
    grid: Grid,
    options: ReadOptions,
    targets: Sequence[str],
    features: Sequence[str] | None,
    texts: Sequence[str],
    lower_limits: dict[int, Any],
) -> Table:
    holes = Holes(options.na)
    every = range(len(grid.names))
    kinds = typed_kinds(options.kind, grid.names) if features is None else {}
    named = [name for name, typed in kinds.items() if typed.is_named]
    ids, dropped, needed = _roles(grid, options, targets, named, features)
    ids = list(dict.fromkeys([*ids, *(j for j in grid.index if j not in needed)]))
    group = [NameIndex(grid.names).find(options.group, "--group")] if options.group else []
    time = _time_column(grid, options.time)
    for places, option in ((group, "--group"), (time, "--time")):
        if needed.intersection(places):
            raise ValueError(
                f"The model needs {quoted(grid.names[places[0]])}. Give {option} another column."
            )
    left_out = {*ids, *dropped, *group, *time}
    modelled = [j for j in every if j in needed or (features is None and j not in left_out)]
    take_off_flags(grid, modelled)
    if options.decimal:
        decimal = _DECIMALS[options.decimal]
    else:
        decimal = decide_decimal(grid, holes, [j for j in every if j not in left_out], modelled)
    if decimal == ",":
        headers.use_decimal_points(grid)

    index = NameIndex(grid.names)
    of_targets = index.find_all(targets, "--target")
    lower_limits = {j: limit for j, limit in lower_limits.items() if j not in of_targets}
    reader = ColumnReader(grid, decimal, holes, lower_limits, options.empty_is_censored)
    either = {*of_targets, *map(index.get, named)}
    either -= set(index.find_all(options.numeric, "--numeric"))
    as_text = set(map(index.get, texts))
    cells: dict[int, Cells] = {}
    for j in modelled:
        if j in as_text:
            cells[j] = reader.text(j)
        elif _is_category(kinds.get(grid.names[j])):
            cells[j] = reader.category(j)
        elif j in needed:
            cells[j] = reader.numbers(j, may_be_text=j in either)
        else:
            cells[j] = reader.numbers_or_text(j)
    reader.refuse_faults()
    numeric = {j: column for j, column in cells.items() if column.dtype != object}
    headers.check_is_header(grid, numeric, decimal)
    headers.check_distinct(grid)
    labelled, possible = _categories(reader, cells, kinds, needed, options.categories)
    if not (numeric or labelled) and features is None:
        raise ValueError(
            f"No column holds numbers; the columns are {listed(grid.names)} "
            f"({', '.join(grid.decisions)}). If that is not the table, give --separator, "
            "--header or --encoding."
            + " For columns of labels, give --categories."
            * bool(possible)
        )
    unused = {grid.names[j]: cells[j] for j in cells if j not in numeric and j not in labelled}
    grid.notes += _text_notes(unused, reader.codes, options.categories) + _label_notes(
        grid, labelled
    )
    number_format = reader.format_decision(numeric)
    numeric = dict(sorted((numeric | {j: own.codes for j, own in labelled.items()}).items()))
    for j in every:
        if j not in cells:
            cells[j] = reader.text(j) if j in (*ids, *group, *time) else reader.carried(j)

    carried = {grid.names[j]: cells[j] for j in every if j not in numeric}
    values = np.empty((grid.n_rows, len(numeric)))
    for position, column in enumerate(numeric.values()):
        values[:, position] = column
    rows = _sample_rows(grid, values, [cells[j] for j in every if cells[j].dtype == object])
    order = None
    if options.time is not None:
        units = cells[group[0]][rows] if group else None
        order = _order(grid, time[0] if time else None, cells, rows, units, decimal)
    mark = decimal if grid.separator else None
    kept = {
        grid.names[j]: own
        for j in every
        if (own := worth_keeping(grid.columns[j], None if j in labelled else numeric.get(j)))
    }
    return Table(
        source,
        grid.names,
        [grid.names[j] for j in numeric],
        values[rows],
        {name: column[rows] for name, column in carried.items()},
        [grid.names[j] for j in ids],
        partial(
            _place, grid.line_word, grid.lines, grid.names, cells[0] if grid.transposed else None
        ),
        grid.decisions + number_format,
        grid.notes,
        original=Originals(kept, rows, mark, {grid.names[j] for j in (*ids, *group, *labelled)}),
        sideways=_with_numbers(grid.sideways, mark),
        transposed=options.transpose,
        order=order,
        group=grid.names[group[0]] if group else None,
        labels={grid.names[j]: own.labels for j, own in labelled.items()},
        kinds={
            name: typed
            for name, typed in kinds.items()
            if typed.is_named or index.get(name) not in labelled
        },
        ordinals=options.categories,
        possible_categories=possible,
        own_sides={grid.names[j]: sides[rows] for j, sides in reader.sides.items()},
    )


def _time_column(grid: Grid, typed: str | None) -> list[int]:
    """The column that --time names, if it does not stand for the rows as they are."""
    index = NameIndex(grid.names)
    if typed is None or (typed == "rows" and index.get(typed) is None):
        return []
    if typed == "index" and index.get(typed) is None and grid.index:
        return grid.index[-1:]
    return [index.find(typed, "--time")]


def _order(
    grid: Grid,
    j: int | None,
    cells: dict[int, Cells],
    rows: slice | Cells,
    units: Cells | None,
    decimal: str,
) -> Order:
    def place(row: int) -> str:
        return grid.place(row, j or 0)

    if j is None:
        return Order.of(
            "rows", np.arange(len(np.arange(grid.n_rows)[rows]), dtype=float), False, units, place
        )
    times, form = read_times(cells[j][rows], decimal, place)
    if form and "%" in form:
        grid.decisions.append(f"dates as {form}")
    return Order.of(grid.names[j], times, form is not None, units, place)


def _with_numbers(file: Sideways | None, decimal: str | None) -> Sideways | None:
    """Annotation passes through as any other column does. The variables' names are ids."""
    for j, (name, cells) in file.annotation.items() if file else ():
        if file and not isinstance(cells, Stored):
            mark = None if j == min(file.annotation) else decimal
            file.annotation[j] = (
                name,
                as_found(Column.of_cells(cells.tolist()), mark, decimal is not None),
            )
    return file


def _place(
    word: str, lines: Sequence[int], names: list[str], samples: Cells | None, row: int, name: str
) -> Place:
    if samples is None:
        return Place(word, int(lines[row]), name)
    return Place(word, int(lines[names.index(name)]), str(samples[row]))


def _is_category(typed: TypedKind | None) -> bool:
    return typed is not None and typed.kind == "category"


def _categories(
    reader: ColumnReader,
    cells: dict[int, Cells],
    kinds: dict[str, TypedKind],
    needed: Collection[int],
    takes_all: bool,
) -> tuple[dict[int, LabelColumn], list[str]]:
    """The text columns that are modelled, and the names of the others that could be."""
    labelled, possible = {}, []
    for j in (j for j, column in cells.items() if column.dtype == object):
        name, own = reader.grid.names[j], LabelColumn.of(cells[j], reader.holes)
        typed = kinds.get(name)
        if typed and typed.is_named and typed.kind not in ("auto", "category"):
            raise ValueError(
                f"{quoted(name)} holds text, such as {listed(own.labels, 3)}, so its --kind can "
                "only be category. For another kind, write the column as numbers."
            )
        could_be = own.is_category and not _example_with_unit(cells[j])
        if j in needed or (could_be and (takes_all or _is_category(typed))):
            labelled[j] = own
        elif could_be:
            possible.append(name)
    return labelled, possible


def _label_notes(grid: Grid, labelled: dict[int, LabelColumn]) -> list[str]:
    notes = []
    if words := sorted({word for own in labelled.values() for word in own.holes}):
        notes.append(f"Among labels, these are holes: {listed(words)}.")
    if with_none := [grid.names[j] for j, own in labelled.items() if "None" in own.labels]:
        notes.append(f"'None' is a label in {listed(with_none)}. If it is a hole, give --na None.")
    return notes


def _roles(
    grid: Grid,
    options: ReadOptions,
    targets: Sequence[str],
    named: list[str],
    features: Sequence[str] | None,
) -> tuple[list[int], set[int], set[int]]:
    """The positions of the ids, of the dropped columns, and of those that the model needs."""
    index = NameIndex(grid.names)
    ids = index.find_all(options.id, "--id")
    drop, columns = (
        [
            text
            for text in index.split(typed)
            if not grid.sideways or text not in grid.sideways.settled
        ]
        for typed in (options.drop, options.columns if features is None else ())
    )
    by_name = {j for name in drop if (j := index.get(name)) is not None}
    if options.label:
        by_name.add(index.find(options.label, "--label"))
    dropped = by_name | index.left_out(drop, columns)
    needed = {*index.find_all(targets, "--target"), *index.find_all(options.numeric, "--numeric")}
    needed |= {j for name in [*named, *(features or ())] if (j := index.get(name)) is not None}
    # A pattern gives way to a name.
    if clash := needed & {*ids, *by_name}:
        raise ValueError(
            f"The model needs {listed(grid.names[j] for j in sorted(clash))}. "
            "Take it off --id and --drop."
        )
    return ids, dropped - needed, needed


def _example_with_unit(cells: Cells) -> str | None:
    found = list(filter(has_unit, cells[:20]))
    return found[0] if 2 * len(found) > len(cells[:20]) else None


def _text_notes(texts: dict[str, Cells], codes: dict[str, str], took_categories: bool) -> list[str]:
    notes = []
    units = {name: found for name, cells in texts.items() if (found := _example_with_unit(cells))}
    codes = {name: code for name, code in codes.items() if name in texts}
    if text := [name for name in texts if name not in codes and name not in units]:
        what = "Ids, dates, free text or one label throughout" if took_categories else "Text"
        notes.append(f"{what}, so left out of the model: {listed(text, 20)}.")
    if units:
        notes.append(
            f"Cells like {quoted(next(iter(units.values())))}, so left out of the model: "
            f"{listed(units, 20)}. To use them, keep only the number in each cell."
        )
    if codes:
        example = quoted(next(iter(codes.values())))
        notes.append(
            f"Codes like {example}, so kept as text and left out of the model: "
            f"{listed(codes, 20)}. --numeric COLUMN reads a column as numbers."
        )
    return notes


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
        f"kept as samples that are all holes. --skip {line} leaves one out."
    )
    return slice(None)
