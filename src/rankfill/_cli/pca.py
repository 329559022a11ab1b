"""`rankfill pca`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import rankfill
from rankfill._cli import files
from rankfill._cli.console import Summary, note, working
from rankfill._cli.fitting import fit_table, habits_in, summarise_table, write_model, write_report
from rankfill._cli.options import ClusterOptions, ModelOptions
from rankfill._cli.results import beside, component_names, row_results
from rankfill._files.folders import check_replaceable, replacing_folder
from rankfill._files.names import NameIndex
from rankfill._files.options import ReadOptions
from rankfill._files.output import Output
from rankfill._files.table import Table, text_array
from rankfill._files.writer import output_format, write_tables
from rankfill._report.verdict import correlated_scores, dominance


@dataclass(frozen=True)
class Request:
    """The options that only `pca` has."""

    folder: Path
    format: str
    report: Path | None
    nonzero: str | None
    label: str | None
    objective: str | None = None


def run(
    source: str,
    request: Request,
    options: ModelOptions,
    reading: ReadOptions,
    cluster: ClusterOptions,
) -> Summary:
    """Write scores, loadings, explained variance and the model into a folder."""
    if reading.time is not None:
        raise ValueError("pca takes no account of time. Give the column to --id instead of --time.")
    model = _estimator(request.nonzero, request.objective, options)
    scores, loadings, variance = (
        request.folder / f"{name}.{request.format}"
        for name in ("scores", "loadings", "explained_variance")
    )
    saved = request.folder / "model.rankfill"
    output_format(scores)
    with _folder(request.folder), working() as warnings, ExitStack() as outputs:
        files.check_outputs([scores, loadings, variance, saved, request.report], [source])
        if cluster:
            from rankfill._cli.cluster import open_folder

            scores = request.folder / "scores"
            check_replaceable(scores, source)
            new = outputs.enter_context(replacing_folder(scores))
            if request.label:
                reading = replace(reading, drop=(*reading.drop, request.label))
            with open_folder(source, reading, cluster, report=request.report) as folder:
                summary, habits = folder.fit(model)
                folder.write_results(model, new)
        else:
            table, label = _read(source, reading, request.label)
            found = fit_table(model, table, reading)
            summary, habits = summarise_table(model, found), habits_in(found, reading)
            for sentence in dominance(model) + correlated_scores(model, table):
                note(f"Note: {sentence}")
            results = row_results(model, table.matrix())
            if hasattr(model, "unusual_rows_"):
                # The model has seen these rows, so `diagnose` would miss some.
                results["unusual"] = np.isin(np.arange(table.n_rows), model.unusual_rows_)
            write_tables({scores: beside(table, results)}, outputs)
            write_report(request.report, outputs, model, found, warnings, label)
        write_tables({loadings: _loadings(model), variance: _variance(model)}, outputs)
        write_model(saved, outputs, model, habits)
    summary.wrote(scores, loadings, variance, saved, request.report)
    return summary


def _estimator(nonzero: str | None, objective: str | None, options: ModelOptions) -> Any:
    given: dict[str, Any] = options.given() | ({"objective": objective} if objective else {})
    if objective and nonzero is None:
        raise ValueError("--objective is for sparse PCA. Give --nonzero too, or leave it out.")
    if nonzero is None:
        return rankfill.PCA(**given)
    if "noise" in given:
        raise ValueError("Sparse PCA takes no --noise. Leave out one of --noise and --nonzero.")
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


def _read(source: str, reading: ReadOptions, typed_label: str | None) -> tuple[Table, str | None]:
    """The table, with the label kept out of the model, and the label's name in it."""
    if typed_label is None:
        return files.read(source, reading), None
    table = files.read(source, replace(reading, label=typed_label))
    label = table.names[NameIndex(table.names).find(typed_label, "--label")]
    return (table.carrying([label]) if label in table.numeric else table), label


def _loadings(model: Any) -> Output:
    weights = dict(zip(component_names(model), model.components_, strict=True))
    return Output.of({"column": text_array(model.coef_names_)} | weights)


def _variance(model: Any) -> Output:
    return Output.of(
        {
            "component": text_array(component_names(model)),
            "variance": model.explained_variance_,
            "share": model.explained_variance_ratio_,
            "cumulative_share": np.cumsum(model.explained_variance_ratio_),
        }
    )
