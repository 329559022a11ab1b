"""`rankfill fit`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd

import rankfill
from rankfill._cli import exports, files
from rankfill._cli.console import Summary, note, working
from rankfill._cli.fitting import fit_table, habits_in, summarise_table, write_model, write_report
from rankfill._cli.options import ClusterOptions, ModelOptions
from rankfill._files.grid import cell_text
from rankfill._files.names import NameIndex, counted, listed, quoted
from rankfill._files.options import ReadOptions
from rankfill._files.table import Table
from rankfill._files.writer import write_tables


def run(
    source: str,
    typed_targets: list[str],
    output: Path,
    report: Path | None,
    options: ModelOptions,
    reading: ReadOptions,
    cluster: ClusterOptions,
    *,
    flexible: bool = False,
    coefficients: Path | None = None,
    cv_predictions: Path | None = None,
) -> Summary:
    """Fit a regression or a classifier, and write the model and its report."""
    files.check_outputs([output, report], [source], [coefficients, cv_predictions])
    if cluster and cv_predictions:
        raise ValueError(
            "--cv-predictions needs the whole table in one process. Leave it out, or fit one of "
            "the files without --workers or --scheduler."
        )
    regressor = rankfill.LowRankRegressor if flexible else rankfill.PCR
    with working() as warnings, ExitStack() as outputs:
        if cluster:
            from rankfill._cli.cluster import open_folder

            model = regressor(**options.given())
            with open_folder(source, reading, cluster, report=report) as folder:
                summary, habits = folder.fit(model, typed_targets)
        else:
            table = files.read(source, reading, targets=typed_targets)
            positions = NameIndex(table.numeric).find_all(typed_targets, "--target")
            targets = [table.numeric[j] for j in positions]
            table = table.carrying(targets)
            model = _estimator(table, targets, options, regressor)
            found = fit_table(
                model,
                table,
                reading,
                _target_values(table, targets, hasattr(model, "predict_proba")),
            )
            summary, habits = summarise_table(model, found), habits_in(found, reading)
            write_report(report, outputs, model, found, warnings)
            if cv_predictions:
                write_tables({cv_predictions: exports.cv_predictions(model, table)}, outputs)
        if coefficients:
            write_tables({coefficients: exports.coefficients(model)}, outputs)
        write_model(output, outputs, model, habits)
    summary.wrote(output, coefficients, cv_predictions, report)
    return summary


def _estimator(table: Table, targets: list[str], options: ModelOptions, regressor: type) -> Any:
    kinds = {_target_kind(table, name) for name in targets}
    if len(kinds) > 1 or (len(targets) > 1 and "category" in kinds):
        raise ValueError(
            f"The targets {listed(targets)} can share a model only if all are numbers of one kind. "
            "Fit them one at a time."
        )
    if kinds == {"category"}:
        return rankfill.LowRankClassifier(**options.given())
    return regressor(target_kind=kinds.pop(), **options.given())


def _target_kind(table: Table, name: str) -> str:
    if name in table.labels:
        return "category"
    kind, is_named = table.kinds.get(name, ("auto", False))
    if kind == "log" or (kind == "category" and is_named):
        return str(kind)
    if is_named and kind not in ("auto", "real"):
        raise ValueError(f"The --kind of the target {quoted(name)} can be real, log or category.")
    return "real"


def _target_values(table: Table, targets: list[str], as_classes: bool) -> pd.Series | pd.DataFrame:
    y = pd.DataFrame({name: table.column(name) for name in targets})
    if as_classes:
        y = y.map(lambda cell: cell_text(cell) or None).astype(object)
    for name in targets:
        if y[name].nunique() < 2:
            raise ValueError(
                f"{table.source}: the target {quoted(name)} has fewer than two different values, "
                "so there is nothing to learn. Choose another --target."
            )
        if lacking := y[name].isna().sum():
            note(
                f"Note: {quoted(name)} is missing in {counted(lacking, 'row')}, which help to "
                f"fill holes but not to fit the {'classes' if as_classes else 'regression'}."
            )
    return y[targets[0]] if len(targets) == 1 else y
