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
from rankfill._cli.options import ClusterOptions
from rankfill._cli.results import beside, match_columns, prediction_names, row_results, target_names
from rankfill._io.names import NameIndex, counted, listed
from rankfill._io.options import ReadOptions
from rankfill._io.parts import check_replaceable, replacing_folder
from rankfill._io.table import Table
from rankfill._io.writer import write_table
from rankfill._options import share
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
    if not hasattr(model, "components_"):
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
            results = row_results(model, table.matrix(), level)
            write_table(output, beside(table, results))
            _describe(summary, model, table, results)
    summary.wrote(output)
    return summary


def _read_for(model: Any, source: str, reading: ReadOptions, allow_absent: bool) -> Table:
    """The table with the model's columns in the model's order, and all others carried."""
    if not hasattr(model, "feature_names_in_"):
        table = files.read(source, reading)
        match_columns(model, table.numeric, table.source, allow_absent)
        return table
    wanted = [str(name) for name in model.feature_names_in_]
    table = files.read(source, reading, features=wanted)
    # A long file mentions only the columns in which it has values.
    positions = match_columns(model, table.numeric, table.source, allow_absent or bool(table.long))
    if table.long:
        unknown = sorted(set(range(len(table.numeric))) - set(positions))
        return _placed(table, positions, wanted, [table.numeric[j] for j in unknown], model)
    values = np.where(np.array(positions) < 0, np.nan, table.values[:, positions])
    return replace(table, numeric=wanted, values=values)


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
        _compare(summary, table, target, [results[name] for name in columns])


def _compare(summary: Summary, table: Table, target: str, predicted: list[Floats]) -> None:
    """Score the predictions, if the table holds measured values of the target."""
    position = NameIndex(list(table.carried)).get(target)
    if position is None:
        return
    cells = list(table.carried.values())[position]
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
