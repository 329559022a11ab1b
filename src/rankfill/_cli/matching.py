"""Find a saved model's columns in a new table."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from rankfill._cli.console import note
from rankfill._cli.job import read
from rankfill._estimators.summary import summary_of
from rankfill._files.names import NameIndex, counted, listed
from rankfill._files.options import ReadOptions
from rankfill._files.table import Table, text_array, with_nan
from rankfill._table import observe


def match_columns(model: Any, names: list[str], source: str, allow_absent: bool) -> list[int]:
    """The position in `names` of each of a model's columns, or -1 if it is absent."""
    if not hasattr(model, "feature_names_in_"):
        if len(names) != model.n_features_in_:
            raise ValueError(
                f"The model was fitted on {counted(model.n_features_in_, 'unnamed column')}, and "
                f"{source} has {len(names):,}. Leave the others out with --drop."
            )
        note("Note: The model's columns have no names, so they are matched by position.")
        return list(range(len(names)))
    wanted = [str(name) for name in model.feature_names_in_]
    index, exact = NameIndex(names), set(wanted)
    positions = [-1 if (j := index.get(name)) is None else j for name in wanted]
    # A model with both T and t must not take the one column for the two.
    positions = [
        -1 if j >= 0 and names[j] != name and names[j] in exact else j
        for name, j in zip(wanted, positions, strict=True)
    ]
    times = _time_columns(model)
    absent = [name for i, name in enumerate(wanted) if positions[i] < 0 and name not in times]
    if len(absent) == len(wanted):
        raise ValueError(
            f"{source} has none of the model's columns, which are {listed(wanted)}. "
            "Give the same reading options as to fit, such as --transpose or --long."
        )
    if absent and not allow_absent:
        raise ValueError(
            f"{source} lacks {len(absent):,} of the model's {counted(len(wanted), 'column')}: "
            f"{listed(absent)}. Add them, or give --allow-absent to treat them as missing."
        )
    if absent:
        note(f"Note: Absent, so treated as missing: {listed(absent)}.")
    return positions


def read_for(
    model: Any, source: str, reading: ReadOptions, allow_absent: bool
) -> tuple[Table, dict[str, str | None]]:
    """The table with the model's columns in the model's order, and the file's names for them."""
    if not hasattr(model, "feature_names_in_"):
        table = _read(model, source, reading)
        match_columns(model, table.numeric, table.source, allow_absent)
        return table, {}
    wanted = [str(name) for name in model.feature_names_in_]
    fit = summary_of(model)
    dates = [wanted[date.column] for date in fit.dates]
    texts = [wanted[j] for j in fit.texts] + dates
    if texts and reading.long:
        raise ValueError(f"A --long file holds only numbers, and the model needs {listed(texts)}.")
    lower = {} if fit.lower_limits is None else dict(zip(wanted, fit.lower_limits, strict=True))
    times = _time_columns(model)
    needed = [name for name in wanted if name not in times]
    table = _read(model, source, reading, features=needed, texts=texts, known_limits=lower)
    # A long file mentions only the columns in which it has values.
    positions = match_columns(model, table.numeric, table.source, allow_absent or bool(table.long))
    matched = {name: table.numeric[j] for name, j in zip(wanted, positions, strict=True) if j >= 0}
    sides = {name: table.cell_sides[n] for name, n in matched.items() if n in table.cell_sides}
    locate = table.locate
    table = replace(table, cell_sides=sides, locate=lambda row, name: locate(row, matched[name]))
    if table.long:
        return _placed(table, positions, wanted, model), {}
    absent = np.where([name in times for name in wanted], 0, np.nan)
    values = np.where(np.array(positions) < 0, absent, table.values[:, positions])
    known = model.categories_ | {name: [] for name in dates}
    labels = {n: _respelled(table.labels[matched[n]], known[n]) for n in texts if n in matched}
    in_file = {name: matched.get(name) for name in wanted}
    shown = {*table.carried, *map(matched.get, dates)}
    carried = {name: table.column(name) for name in table.names if name in shown}
    return replace(table, numeric=wanted, values=values, labels=labels, carried=carried), in_file


def _time_columns(model: Any) -> list[str]:
    return [name for name, kind in model.kinds_.items() if kind == "time"]


def _read(model: Any, source: str, reading: ReadOptions, **wanted: Any) -> Table:
    """The times get the model's name, and the options' limits go into the cells: it has its own."""
    fit = summary_of(model)
    table = read(source, replace(reading, time_step=fit.time_step), **wanted)
    if table.order is not None:
        table = replace(table, order=replace(table.order, name=fit.time))
    if not (table.limits.below or table.limits.above):
        return table
    cells = observe(table.values).apply(table.column_limits().applied).gather("predict")
    values = cells.to_csr(cells.values)
    sides = {name: table.sides(name) for name in table.limited}
    return replace(table, values=values if table.long else with_nan(values), cell_sides=sides)


def _respelled(labels: list[str], known: list[str]) -> list[str]:
    """A spreadsheet writes True back as TRUE."""
    usual = {label.upper(): label for label in known if label.upper() in ("TRUE", "FALSE")}
    spelled = [label if label in known else usual.get(label.upper(), label) for label in labels]
    return spelled if len(set(spelled)) == len(labels) else labels


def _placed(table: Table, positions: list[int], wanted: list[str], model: Any) -> Table:
    """A long table's cells under the model's columns. Only measured targets are carried."""
    unknown = np.delete(text_array(table.numeric), [j for j in positions if j >= 0])
    targets = [name for name in unknown if name in getattr(model, "target_names_", [])]
    if ignored := [name for name in unknown if name not in targets]:
        note(f"Note: Not in the model, so not used: {listed(ignored)}.")
    empty = sparse.csr_array((table.n_rows, 1))
    # Position -1 picks the empty column at the end.
    values = sparse.hstack([table.values, empty], format="csr")[:, positions]
    carried = table.carried | {name: table.column(name) for name in targets}
    return replace(table, numeric=wanted, values=values, carried=carried, column_ids=None)
