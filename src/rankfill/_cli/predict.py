"""`rankfill predict`."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import rankfill
from rankfill._base.options import share
from rankfill._cli.cluster import open_folder
from rankfill._cli.commands import Predict
from rankfill._cli.console import note
from rankfill._cli.filled import Filling, chosen_cells, filled_facts
from rankfill._cli.job import Job, check_outputs, wrote
from rankfill._cli.matching import read_for
from rankfill._cli.results import (
    beside,
    class_names,
    explanation_results,
    prediction_names,
    row_results,
)
from rankfill._cli.skip_rules import saved_rules
from rankfill._estimators.summary import summary_of
from rankfill._files.names import NameIndex, listed, quoted
from rankfill._files.options import ReadOptions
from rankfill._files.reader import with_groups
from rankfill._files.table import Cells, Table
from rankfill._model_file.habits import FileHabits, habits_of
from rankfill._report.agreement import Agreement, ClassAgreement
from rankfill._report.findings import Findings
from rankfill._report.outliers import cell_facts
from rankfill._report.wording import Fact


def run(request: Predict) -> list[Fact]:
    """Write a row of results for each row of a table or, with an imputer, the filled table."""
    share("level", request.level)
    model = rankfill.load(request.model)
    reading, facts = _as_in_the_fit(request, model, habits := habits_of(model)), []
    if request.explain and not hasattr(model, "explain"):
        raise ValueError(
            "--explain needs a model that predicts a target. Leave it out, or use fit."
        )
    if request.explain and request.cluster:
        raise ValueError("A folder does not take --explain. Explain file by file, or in Python.")
    with Job() as job:
        if request.cluster:
            parts = job.new_folder(request.output, request.table)
            with open_folder(request, reading) as folder:
                folder.check_codes()
                if isinstance(model, rankfill.LowRankImputer):
                    folder.write_filled(model, parts, habits)
                else:
                    folder.write_results(model, parts, request.level)
            n_rows = folder.n_rows
        else:
            check_outputs(
                [request.report], [request.table, request.model], [request.output, request.explain]
            )
            table, in_file = read_for(model, request.table, reading, request.allow_absent)
            if habits.group and table.group is None and isinstance(model, rankfill.LowRankImputer):
                table = _in_groups(table, habits.group)
            facts, n_rows = (
                list(_write(request, job, Findings(model, table), in_file)),
                table.n_rows,
            )
    rows = Fact("Rows", f"{n_rows:,}", {"rows": n_rows})
    return [rows, *facts, *wrote(request.output, request.explain, request.report)]


def _as_in_the_fit(request: Predict, model: Any, habits: FileHabits) -> ReadOptions:
    """Add the options that say what the cells mean."""
    reading = request.reading
    if request.cluster and (habits.empty_is_censored or model.time is not None):
        option = "--empty-is-censored" if habits.empty_is_censored else "--time"
        raise ValueError(
            f"The model was fitted with {option}, which a folder does not take. Predict file by "
            "file, or give the model a Dask frame in Python."
        )
    if habits.skip_rules and (request.cluster or reading.long):
        raise ValueError(
            "The model was fitted with --not-applicable, which neither a folder nor a --long file "
            "takes. Predict from one file with a column for each variable."
        )
    if reading.time is not None and model.time is None:
        raise ValueError("The model was fitted without --time. Leave it out, or fit again with it.")
    if remembered := [code for code in habits.na if str(code) not in reading.na]:
        note(f"Note: As in the fit, these are missing values: {listed(remembered, 20)}.")
    # A model with names says itself which columns it needs.
    picks = reading.transpose or not hasattr(model, "feature_names_in_")
    return replace(
        reading,
        na=(*reading.na, *habits.na),
        columns=reading.columns if picks else (),
        empty_is_censored=reading.empty_is_censored or habits.empty_is_censored,
        time=summary_of(model).time if reading.time is None else reading.time,
        group=reading.group or habits.series,
    )


def _in_groups(table: Table, name: str) -> Table:
    """The table with the groups of the fit's column, if it has that."""
    if (position := NameIndex(names := list(table.carried)).get(name)) is None:
        cure = (
            f"Give --group {shlex.quote(name)}" if table.long else "Add it, or name it with --group"
        )
        note(
            f"Note: The fit had groups by {quoted(name)}. Without that column each row is filled "
            f"alone. {cure}, to impute rows from the others of their group."
        )
        return table
    return with_groups(replace(table, group=names[position]), [])


def _write(
    request: Predict, job: Job, findings: Findings, in_file: dict[str, str | None]
) -> Iterator[Fact]:
    """Write the outputs for a table that was read whole, and say what they show."""
    model, table, X = findings.model, findings.table, findings.X
    if isinstance(model, rankfill.LowRankImputer):
        chosen = chosen_cells(table, None, request.reading)
        habits = habits_of(model)
        rules = saved_rules(habits.skip_rules, table, request.allow_absent)
        filling = Filling(findings, chosen, replace(habits, skip_rules=rules), in_file=in_file)
        written = filling.best()
        results = {"unusual": model.diagnose(X).unusual}
        yield from filled_facts([written], [filling.completer.best] if rules else [])
        yield from filling.completer.gap_facts()
    else:
        results = row_results(model, X, findings.outliers, request.level)
        written = beside(table, results)
    unusual = np.flatnonzero(results.get("unusual", []))
    if "unusual" in results:
        names = f" unlike the training data: {listed(table.row_labels(unusual))}"
        text = f"{unusual.size:,}{names}" if unusual.size else "0"
        yield Fact("Unusual", text, {"unusual_rows": unusual + 1})
    agreements = list(filter(None, _agreements(model, table, results)))
    measured = {agreement.target: agreement.scores for agreement in agreements}
    for agreement in agreements:
        yield Fact("Measured", str(agreement), {"measured": measured})
    yield from cell_facts(model, findings.outliers, table)
    if request.explain:
        job.write_table(request.explain, beside(table, explanation_results(model, X)))
        yield _explained(model)
    if request.report:
        from rankfill._report.new_rows import render

        page = render(findings, job.warnings, agreements, unusual, request.level)
        job.write_page(request.report, page)
    job.write_table(request.output, written)


def _explained(model: Any) -> Fact:
    units = "the target's units"
    if hasattr(model, "classes_"):
        classes = class_names(model)
        units = f"log odds of {quoted(classes[1]) if len(classes) == 2 else 'each class'}"
    return Fact("Explained", f"in {units}", {"explained_in": units})


def _agreements(
    model: Any, table: Table, results: dict[str, Cells]
) -> Iterator[Agreement | ClassAgreement | None]:
    """For each target that is a column of the table."""
    for target, columns in prediction_names(model).items():
        if (position := NameIndex(list(table.carried)).get(target)) is None:
            continue
        measured, predicted = list(table.carried.values())[position], [results[c] for c in columns]
        if hasattr(model, "classes_"):
            yield ClassAgreement.of(target, measured, class_names(model), predicted[1:])
        else:
            yield Agreement.of(target, measured, predicted)
