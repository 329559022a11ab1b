"""`rankfill predict`."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

import rankfill
from rankfill._base.options import share
from rankfill._cli import files
from rankfill._cli.console import Summary, note, working
from rankfill._cli.filled import Filling, chosen_cells, count_filled
from rankfill._cli.fitting import add_facts
from rankfill._cli.options import ClusterOptions
from rankfill._cli.results import (
    beside,
    class_names,
    match_columns,
    outliers_of,
    prediction_names,
    row_results,
    target_names,
)
from rankfill._estimators.summary import summary_of
from rankfill._files.atomic import replacing
from rankfill._files.folders import check_replaceable, replacing_folder
from rankfill._files.names import NameIndex, counted, listed
from rankfill._files.options import ReadOptions
from rankfill._files.table import Table, with_nan
from rankfill._files.writer import write_tables
from rankfill._model_file.habits import FileHabits, habits_of
from rankfill._report.agreement import Agreement, ClassAgreement
from rankfill._report.cells import wrong_facts
from rankfill._report.survey import survey
from rankfill._table import observe


def run(
    model_path: Path,
    source: str,
    output: Path,
    reading: ReadOptions,
    cluster: ClusterOptions,
    *,
    level: float,
    allow_absent: bool,
    report: Path | None = None,
) -> Summary:
    """Write a row of results for each row of a table or, with an imputer, the filled table."""
    share("level", level)
    model = rankfill.load(model_path)
    habits = habits_of(model)
    reading = _as_in_the_fit(model, habits, reading, cluster)
    summary = Summary()
    with working() as warnings, ExitStack() as outputs:
        if cluster:
            from rankfill._cli.cluster import open_folder

            check_replaceable(output, source)
            new = outputs.enter_context(replacing_folder(output))
            with open_folder(source, reading, cluster, report=report) as folder:
                if isinstance(model, rankfill.LowRankImputer):
                    n_rows = folder.write_filled(model, new, habits, allow_absent=allow_absent)
                else:
                    n_rows = folder.write_results(
                        model, new, level=level, allow_absent=allow_absent
                    )
            summary.add("Rows", f"{n_rows:,}", rows=n_rows)
        else:
            files.check_outputs([report], [source, model_path], [output])
            table, in_file = _read_for(model, source, reading, allow_absent)
            if table.order is not None:
                table = replace(table, order=replace(table.order, name=model.time))
            wrong = outliers_of(model, X := table.matrix())
            summary.add("Rows", f"{table.n_rows:,}", rows=table.n_rows)
            if isinstance(model, rankfill.LowRankImputer):
                chosen = chosen_cells(table, None, reading) if table.long else None
                filling = Filling(model, table, wrong, chosen, False, habits.empty_columns, in_file)
                written, results = filling.best(), {"unusual": model.diagnose(X).unusual}
                summary.add("Filled", counted(n := count_filled(written), "cell"), filled=n)
            else:
                written = beside(table, results := row_results(model, X, level))
            unusual = np.flatnonzero(results.get("unusual", []))
            agreements = _agreements(model, table, results)
            _describe(summary, table, unusual if "unusual" in results else None, agreements)
            add_facts(summary, wrong_facts(model, wrong, table.locate))
            if report:
                from rankfill._report.new_rows import render

                found = replace(survey(table), wrong=wrong)
                page = render(model, found, agreements, unusual, level, warnings)
                outputs.enter_context(replacing(report)).write_text(page, "utf-8", errors="replace")
            write_tables({output: written}, outputs)
    summary.wrote(output, report)
    return summary


def _as_in_the_fit(
    model: Any, habits: FileHabits, reading: ReadOptions, cluster: ClusterOptions
) -> ReadOptions:
    """Add the options that say what the cells mean."""
    if cluster and (habits.empty_is_censored or model.time is not None):
        option = "--empty-is-censored" if habits.empty_is_censored else "--time"
        raise ValueError(
            f"The model was fitted with {option}, which a folder does not take. Predict file by "
            "file, or give the model a Dask frame in Python."
        )
    if reading.time is not None and model.time is None:
        raise ValueError("The model was fitted without --time. Leave it out, or fit again with it.")
    if remembered := [text for text in habits.na if text not in reading.na]:
        note(f"Note: As in the fit, these are holes: {listed(remembered, 20)}.")
    # A model with names says itself which columns it needs.
    picks = reading.transpose or not hasattr(model, "feature_names_in_")
    return replace(
        reading,
        na=(*reading.na, *remembered),
        columns=reading.columns if picks else (),
        empty_is_censored=reading.empty_is_censored or habits.empty_is_censored,
        time=model.time if reading.time is None else reading.time,
        group=reading.group or habits.series,
    )


def _read_for(
    model: Any, source: str, reading: ReadOptions, allow_absent: bool
) -> tuple[Table, dict[str, str | None]]:
    """The table with the model's columns in the model's order, and the file's names for them."""
    if not hasattr(model, "feature_names_in_"):
        table = _with_own_limits(files.read(source, reading))
        match_columns(model, table.numeric, table.source, allow_absent)
        return table, {}
    wanted = [str(name) for name in model.feature_names_in_]
    fit = summary_of(model)
    texts = [wanted[j] for j in fit.texts]
    if texts and reading.long:
        raise ValueError(f"A --long file holds only numbers, and the model needs {listed(texts)}.")
    lower = {} if fit.lower_limits is None else dict(zip(wanted, fit.lower_limits, strict=True))
    needed = [name for name in wanted if name != model.time]
    table = files.read(source, reading, features=needed, texts=texts, known_limits=lower)
    table = _with_own_limits(table)
    # A long file mentions only the columns in which it has values.
    positions = match_columns(model, table.numeric, table.source, allow_absent or bool(table.long))
    found = {name: table.numeric[j] for name, j in zip(wanted, positions, strict=True) if j >= 0}
    sides = {name: table.own_sides[own] for name, own in found.items() if own in table.own_sides}
    locate = table.locate
    table = replace(table, own_sides=sides, locate=lambda row, name: locate(row, found[name]))
    if table.long:
        unknown = sorted(set(range(len(table.numeric))) - set(positions))
        return _placed(table, positions, wanted, [table.numeric[j] for j in unknown], model), {}
    absent = np.where(np.array(wanted, object) == model.time, 0, np.nan)
    values = np.where(np.array(positions) < 0, absent, table.values[:, positions])
    known = model.categories_
    labels = {n: _respelled(table.labels[found[n]], known[n]) for n in texts if n in found}
    in_file = {name: found.get(name) for name in wanted}
    return replace(table, numeric=wanted, values=values, labels=labels), in_file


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
    return replace(table, numeric=wanted, values=values, carried=carried, column_ids=None)


def _agreements(
    model: Any, table: Table, results: dict[str, Any]
) -> list[Agreement | ClassAgreement]:
    """For each target that the table has measured values of."""
    found: list[Agreement | ClassAgreement | None] = []
    for target, columns in prediction_names(model).items():
        if (position := NameIndex(list(table.carried)).get(target)) is None:
            continue
        measured, predicted = list(table.carried.values())[position], [results[c] for c in columns]
        if hasattr(model, "classes_"):
            found.append(ClassAgreement.of(target, measured, class_names(model), predicted[1:]))
        else:
            found.append(Agreement.of(target, measured, predicted))
    return [own for own in found if own is not None]


def _describe(
    summary: Summary, table: Table, unusual: Any, agreements: list[Agreement | ClassAgreement]
) -> None:
    if unusual is not None:
        names = f" unlike the training data: {listed(table.row_labels(unusual))}" * bool(
            len(unusual)
        )
        summary.add("Unusual", f"{len(unusual):,}{names}", unusual_rows=unusual + 1)
    for fact in (own.fact() for own in agreements):
        summary.add(
            fact.label, fact.text, measured=summary.fields.get("measured", {}) | fact.fields
        )
