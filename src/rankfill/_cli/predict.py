"""`rankfill predict`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import rankfill
from rankfill._cli import files
from rankfill._cli.console import Summary, note, working
from rankfill._cli.fitting import add_facts
from rankfill._cli.options import ClusterOptions
from rankfill._cli.results import (
    beside,
    class_names,
    match_columns,
    prediction_names,
    row_results,
    target_names,
)
from rankfill._io.grid import cell_text
from rankfill._io.labels import LabelColumn
from rankfill._io.names import NameIndex, counted, listed
from rankfill._io.numbers import Holes
from rankfill._io.options import ReadOptions
from rankfill._io.parts import check_replaceable, replacing_folder
from rankfill._io.table import Cells, Table, text_array, with_nan
from rankfill._io.writer import write_table
from rankfill._observed import observe
from rankfill._options import share
from rankfill._report.cells import wrong_facts
from rankfill._report.facts import short
from rankfill._types import Floats


def run(
    model_path: Path,
    source: str,
    output: Path,
    reading: ReadOptions,
    cluster: ClusterOptions,
    *,
    level: float,
    allow_absent: bool,
) -> Summary:
    """Write a row of results for each row of a table."""
    share("level", level)
    model = rankfill.load(model_path)
    if not (hasattr(model, "components_") or hasattr(model, "predict")):
        raise ValueError(
            f"{model_path} holds a {type(model).__name__}, which predicts nothing. "
            "Give a model that fit or pca wrote."
        )
    summary = Summary()
    with working():
        if cluster:
            from rankfill._cli.cluster import open_folder

            check_replaceable(output, source)
            with replacing_folder(output) as new, open_folder(source, reading, cluster) as folder:
                n_rows = folder.write_results(model, new, level=level, allow_absent=allow_absent)
            summary.add("Rows", f"{n_rows:,}", rows=n_rows)
        else:
            files.check_outputs([], [source, model_path], table=output)
            table = _read_for(model, source, reading, allow_absent)
            results = row_results(model, X := table.matrix(), level)
            write_table(output, beside(table, results))
            _describe(summary, model, table, results)
            add_facts(summary, wrong_facts(model, model._wrong_cells(X), table.locate))
    summary.wrote(output)
    return summary


def _read_for(model: Any, source: str, reading: ReadOptions, allow_absent: bool) -> Table:
    """The table with the model's columns in the model's order, and all others carried."""
    if not hasattr(model, "feature_names_in_"):
        table = _with_own_limits(files.read(source, reading))
        match_columns(model, table.numeric, table.source, allow_absent)
        return table
    wanted = [str(name) for name in model.feature_names_in_]
    texts = [wanted[j] for j in model._model.coding.labels]
    if texts and reading.long:
        raise ValueError(f"A --long file holds only numbers, and the model needs {listed(texts)}.")
    lower = {} if model._limits is None else dict(zip(wanted, model._limits.below, strict=True))
    table = files.read(source, reading, features=wanted, texts=texts, known_limits=lower)
    table = _with_own_limits(table)
    # A long file mentions only the columns in which it has values.
    positions = match_columns(model, table.numeric, table.source, allow_absent or bool(table.long))
    found = {name: table.numeric[j] for name, j in zip(wanted, positions, strict=True) if j >= 0}
    sides = {name: table.own_sides[own] for name, own in found.items() if own in table.own_sides}
    locate = table.locate
    table = replace(table, own_sides=sides, locate=lambda row, name: locate(row, found[name]))
    if table.long:
        unknown = sorted(set(range(len(table.numeric))) - set(positions))
        return _placed(table, positions, wanted, [table.numeric[j] for j in unknown], model)
    values = np.where(np.array(positions) < 0, np.nan, table.values[:, positions])
    known = model.categories_
    labels = {n: _respelled(table.labels[found[n]], known[n]) for n in texts if n in found}
    return replace(table, numeric=wanted, values=values, labels=labels)


def _with_own_limits(table: Table) -> Table:
    """Write the limits of the options into the cells, since the model has its own."""
    if not (table.limits.below or table.limits.above):
        return table
    cells = observe(table.values).apply(table.column_limits().applied).gather("predict")
    values = cells.to_csr(cells.values)
    sides = {name: table.sides(name) for name in table.limited}
    return replace(table, values=values if table.long else with_nan(values), own_sides=sides)


def _respelled(labels: list[str], known: list[str]) -> list[str]:
    """A spreadsheet writes True back as TRUE."""
    usual = {label.upper(): label for label in known if label.upper() in ("TRUE", "FALSE")}
    spelled = [label if label in known else usual.get(label.upper(), label) for label in labels]
    return spelled if len(set(spelled)) == len(labels) else labels


def _placed(
    table: Table, positions: list[int], wanted: list[str], unknown: list[str], model: Any
) -> Table:
    """A long table's cells under the model's columns. Only measured targets are carried."""
    targets = [name for name in unknown if name in target_names(model)]
    if ignored := [name for name in unknown if name not in targets]:
        note(f"Note: Not in the model, so not used: {listed(ignored)}.")
    empty = sparse.csr_array((table.n_rows, 1))
    # Position -1 picks the empty column at the end.
    values = sparse.hstack([table.values, empty], format="csr")[:, positions]
    carried = table.carried | {name: table.column(name) for name in targets}
    return replace(table, numeric=wanted, values=values, carried=carried)


def _describe(summary: Summary, model: Any, table: Table, results: dict[str, Any]) -> None:
    summary.add("Rows", f"{table.n_rows:,}", rows=table.n_rows)
    if "unusual" in results:
        rows = np.flatnonzero(results["unusual"])
        names = f" unlike the training data: {listed(table.row_labels(rows))}" * bool(len(rows))
        summary.add("Unusual", f"{len(rows):,}{names}", unusual_rows=rows + 1)
    for target, columns in prediction_names(model).items():
        position = NameIndex(list(table.carried)).get(target)
        if position is None:
            continue
        measured, predicted = list(table.carried.values())[position], [results[c] for c in columns]
        if hasattr(model, "classes_"):
            _compare_classes(summary, target, measured, class_names(model), predicted)
        else:
            _compare(summary, target, measured, predicted)


def _compare_classes(
    summary: Summary, target: str, cells: Cells, classes: list[str], predicted: list[Cells]
) -> None:
    """Score the rows whose true class is given. One that the model lacks counts as wrong."""
    labels = LabelColumn.of(text_array([cell_text(cell) for cell in cells.tolist()]), Holes())
    if not (known := ~np.isnan(labels.codes)).any():
        return
    # A class 1 may be written as 1.0 in another file.
    spelled = [name if name in classes else name.removesuffix(".0") for name in labels.labels]
    truth = pd.Index(classes).get_indexer(spelled)[labels.codes[known].astype(np.intp)]
    chances = np.column_stack(predicted[1:])[known]
    accuracy, rows = np.mean(chances.argmax(axis=1) == truth), np.flatnonzero(truth >= 0)
    loss = -np.log(chances[rows, truth[rows]].clip(min=1e-15)).mean() if rows.size else np.nan
    new = f", {truth.size - rows.size:,} of a class that the model lacks" * (rows.size < truth.size)
    scores = f"accuracy {accuracy:.1%}" + f", log loss {loss:.3f}" * bool(rows.size)
    summary.add("Measured", f"{target}: {scores} ({counted(truth.size, 'row')}{new})")
    summary.fields["measured"] = {
        target: {"accuracy": accuracy, "log_loss": loss, "rows": truth.size}
    }


def _compare(summary: Summary, target: str, cells: Cells, predicted: list[Floats]) -> None:
    """Score the predictions against the measured values of the target."""
    measured = np.asarray(pd.to_numeric(cells, errors="coerce"), dtype=np.float64)
    known = np.isfinite(measured)
    if known.sum() < 2 or not measured[known].var():
        return
    y, (guess, lower, upper) = measured[known], (column[known] for column in predicted)
    rmse = np.sqrt(np.mean((y - guess) ** 2))
    r2, covered = 1 - rmse**2 / y.var(), np.mean((lower <= y) & (y <= upper))
    summary.add(
        "Measured",
        f"{target}: R² {r2:.3f}, RMSE {short(rmse)}, {covered:.0%} inside the interval "
        f"({counted(len(y), 'row')})",
    )
    scores = {"r2": r2, "rmse": rmse, "inside_interval": covered, "rows": len(y)}
    summary.fields.setdefault("measured", {})[target] = scores
