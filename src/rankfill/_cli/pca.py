"""`rankfill pca`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import rankfill
from rankfill._cli.cluster import open_folder
from rankfill._cli.commands import Pca
from rankfill._cli.console import note
from rankfill._cli.fitting import fit_facts, fit_table
from rankfill._cli.job import Job, check_outputs, read, wrote
from rankfill._cli.results import beside, component_names, row_results
from rankfill._files.names import NameIndex
from rankfill._files.output import Output
from rankfill._files.table import text_array
from rankfill._files.writer import output_format
from rankfill._report.verdict import component_caveats
from rankfill._report.wording import Fact


def run(request: Pca) -> list[Fact]:
    """Write scores, loadings, explained variance and the model into a folder."""
    reading, label = replace(request.reading, weights=request.weights), request.label
    if reading.time is not None:
        raise ValueError("pca takes no account of time. Give the column to --id instead of --time.")
    model, saved = _estimator(request), request.output / "model.rankfill"
    names = "scores", "loadings", "explained_variance"
    scores, loadings, variance = (request.output / f"{name}.{request.format}" for name in names)
    output_format(scores)
    with _folder(request.output), Job() as job:
        check_outputs([scores, loadings, variance, saved, request.report], [request.table])
        if request.cluster:
            parts = job.new_folder(scores := request.output / "scores", request.table)
            reading = replace(reading, drop=(*reading.drop, label)) if label else reading
            with open_folder(request, reading) as folder:
                facts, habits = folder.fit(model)
                folder.write_results(model, parts)
        else:
            table = read(request.table, replace(reading, label=label))
            if label is not None:
                label = table.names[NameIndex(table.names).find(label, "--label")]
                table = table.carrying([label]) if label in table.numeric else table
            findings, habits = fit_table(model, table, reading)
            facts = fit_facts(findings)
            for sentence in component_caveats(model, table):
                note(f"Note: {sentence}")
            results = row_results(model, findings.X, findings.outliers)
            if hasattr(model, "unusual_rows_"):
                # The model has seen these rows, so `diagnose` would miss some.
                results["unusual"] = np.isin(np.arange(table.n_rows), model.unusual_rows_)
            job.write_table(scores, beside(table, results))
            job.write_report(request.report, findings, label)
        weights = dict(zip(component_names(model), model.components_, strict=True))
        job.write_table(loadings, Output.of({"column": text_array(model.coef_names_)} | weights))
        job.write_table(variance, _variance(model))
        job.write_model(saved, model, habits)
    return facts + wrote(scores, loadings, variance, saved, request.report)


def _estimator(request: Pca) -> Any:
    given, nonzero = request.options.given(), request.nonzero
    if request.objective and nonzero is None:
        raise ValueError("--objective is for sparse PCA. Give --nonzero too, or leave it out.")
    if nonzero is None:
        return rankfill.PCA(**given)
    if "noise" in given:
        raise ValueError("Sparse PCA takes no --noise. Leave out one of --noise and --nonzero.")
    if request.objective:
        given["objective"] = str(request.objective)
    if nonzero == "auto":
        return rankfill.SparsePCA(**given)
    if not all(part.strip().isdecimal() for part in nonzero.split(",")):
        raise ValueError(f"--nonzero takes a number, a list like 10,5, or auto, not {nonzero!r}.")
    counts = [int(part) for part in nonzero.split(",")]
    given.setdefault("n_components", len(counts))
    return rankfill.SparsePCA(n_nonzero=counts[0] if len(counts) == 1 else counts, **given)


@contextmanager
def _folder(path: Path) -> Iterator[None]:
    """Make the folder if need be, and take it away again if nothing gets written."""
    if str(path) == "-" or (path.exists() and not path.is_dir()):
        raise ValueError(f"Cannot write into {path}: pca writes several files. Name a folder.")
    is_new = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        if is_new and not any(path.iterdir()):
            path.rmdir()


def _variance(model: Any) -> Output:
    names, shares = text_array(component_names(model)), model.explained_variance_ratio_
    header = ["component", "variance", "share", "cumulative_share"]
    return Output(header, [names, model.explained_variance_, shares, np.cumsum(shares)])
