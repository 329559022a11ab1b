"""`rankfill fit`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import rankfill
from rankfill._cli.cluster import open_folder
from rankfill._cli.commands import Fit
from rankfill._cli.console import note
from rankfill._cli.fitting import fit_facts, fit_table
from rankfill._cli.job import Job, check_outputs, read, wrote
from rankfill._cli.periods import typed_periods
from rankfill._cli.results import beside, class_results, prediction_names
from rankfill._files.grid import cell_text
from rankfill._files.names import NameIndex, listed, quoted
from rankfill._files.output import Output
from rankfill._files.table import Cells, Table, are_known, text_array
from rankfill._report.findings import Findings
from rankfill._report.verdict import unlabelled
from rankfill._report.wording import Fact


def run(request: Fit) -> list[Fact]:
    """Fit a regression or a classifier, and write the model and its report."""
    exports = [request.coefficients, request.cv_predictions]
    check_outputs([request.output, request.report], [request.table], exports)
    regressor = rankfill.LowRankRegressor if request.flexible else rankfill.PCR
    options = request.options.given() | {"periods": typed_periods(request.period, request.reading)}
    model: Any = regressor(**options)
    reading = replace(request.reading, weights=request.weights)
    with Job() as job:
        if request.cluster:
            with open_folder(request, reading) as folder:
                facts, habits = folder.fit(model, request.target)
        else:
            table = read(request.table, reading, targets=request.target, flexible=request.flexible)
            positions = NameIndex(table.numeric).find_all(request.target, "--target")
            targets = [table.numeric[j] for j in positions]
            table = table.carrying(targets)
            if (kind := _kind_of_targets(table, targets)) == "category":
                model = rankfill.LowRankClassifier(**options)
            else:
                model.set_params(target_kind=kind)
            y = _target_values(table, targets, as_classes=kind == "category")
            findings, habits = fit_table(model, table, request.reading, y)
            facts = fit_facts(findings)
            job.write_report(request.report, findings)
            if request.cv_predictions:
                job.write_table(request.cv_predictions, _cv_predictions(findings))
        if request.coefficients:
            job.write_table(request.coefficients, _coefficients(model))
        job.write_model(request.output, model, habits)
    return facts + wrote(request.output, *exports, request.report)


def _kind_of_targets(table: Table, targets: list[str]) -> str:
    kinds = {_target_kind(table, name) for name in targets}
    if len(kinds) > 1 or (len(targets) > 1 and "category" in kinds):
        raise ValueError(
            f"The targets {listed(targets)} can share a model only if all are numbers of one kind. "
            "Fit them one at a time."
        )
    return kinds.pop()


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
            note(f"Note: {unlabelled(name, lacking, as_classes)}")
    return y[targets[0]] if len(targets) == 1 else y


def _coefficients(model: Any) -> Output:
    """The formula, with the intercept first. A model that has none gives each column's share."""
    if not hasattr(model, "coef_"):
        note("Note: This model has no formula, so --coefficients gives each column's importance.")
        names = text_array(model.feature_names_in_)
        return Output.of({"column": names, "importance": model.feature_importances_})
    columns = {"column": text_array(["(intercept)", *model.coef_names_])}
    targets, intercepts = model.target_names_, np.atleast_1d(model.intercept_)
    for i, target in enumerate(targets):
        which = f"_{target}" * (len(targets) > 1)
        columns[f"coefficient{which}"] = np.append(intercepts[i], np.atleast_2d(model.coef_)[i])
        columns[f"standard_error{which}"] = np.append(np.nan, np.atleast_2d(model.coef_se_)[i])
    return Output.of(columns)


def _cv_predictions(findings: Findings) -> Output:
    """For each row, what a fit without it predicted, beside the columns that are not modelled."""
    model, table, fit = findings.model, findings.table, findings.fit
    held_out = fit.classes.probabilities if fit.classes else np.c_[model.cv_predicted_]
    outputs = np.full((table.n_rows, held_out.shape[1]), np.nan)
    outputs[fit.cv_rows] = held_out
    if far := fit.unusual_targets:
        # Of a large table, the unusual targets are known beside the sample.
        known = outputs[far.rows, far.targets]
        outputs[far.rows, far.targets] = np.where(np.isnan(known), far.predicted, known)
    results: dict[str, Cells] = {}
    for i, (target, names) in enumerate(prediction_names(model).items()):
        has_target = are_known(observed := table.column(target))
        if fit.classes:
            results |= zip(names, class_results(model, outputs), strict=True)
        else:
            results[names[0]] = np.where(has_target, outputs[:, i], np.nan)
            results[names[0].replace("prediction", "residual", 1)] = observed - outputs[:, i]
        if (count := are_known(results[names[0]]).sum()) < has_target.sum():
            note(
                f"Note: On a table this large, {count:,} of {has_target.sum():,} rows are "
                "cross-validated. The others have no prediction."
            )
    return beside(table, results)
