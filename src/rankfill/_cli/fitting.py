"""What `fit`, `impute` and `pca` do around the estimator, on a table that was read whole."""

from typing import Any
from warnings import catch_warnings, filterwarnings

from rankfill._cli.console import note
from rankfill._cli.kinds import kinds_of, limits_of
from rankfill._estimators.inspection import fit_and_seek_curves
from rankfill._files.names import listed
from rankfill._files.options import ReadOptions
from rankfill._files.table import Table, text_array
from rankfill._model_file.habits import FileHabits
from rankfill._report.facts import curve_fact, model_facts, step_fact, table_facts
from rankfill._report.findings import Findings
from rankfill._report.outliers import cell_facts, unusual_facts
from rankfill._report.survey import absent_facts, limit_facts
from rankfill._report.wording import Fact


def fit_table(
    model: Any, table: Table, reading: ReadOptions, y: Any = None
) -> tuple[Findings, FileHabits]:
    """Fit `model`, and leave it knowing its columns by name."""
    if not table.numeric:
        raise ValueError(f"{table.source}: no numeric column is left to build a model on.")
    findings = Findings(model, table)
    survey = findings.survey
    if survey.share_missing == 1:
        raise ValueError(f"{table.source}: every cell of the modelled columns is missing.")
    if table.n_rows < 2:
        raise ValueError(
            f"{table.source}: a model needs more than one row. If the samples are in columns, "
            "give --transpose."
        )
    for sentence in survey.cautions():
        note(f"Warning: {sentence}")
    with catch_warnings():
        # The cautions have said the same, and by name also for a long file.
        filterwarnings("ignore", "No value is observed in column|The columns fall into")
        if survey.overlap is not None:
            filterwarnings("ignore", r"\d+ groups of columns")
        # The summary lists such cells by their lines.
        filterwarnings("ignore", "Column.* that look grossly wrong")
        model.set_params(kinds=kinds_of(table), **limits_of(table))
        if table.order is not None:
            model.set_params(time=table.order.name)
        findings.curved_targets = fit_and_seek_curves(
            model, findings.X, y, table.groups, table.weights
        )
    if table.long:
        _name_columns(model, table.numeric)
    series, group = (table.group, None) if table.order else (None, table.group)
    na, empty = list(table.codes.picks), survey.empty_columns
    return findings, FileHabits(na, reading.empty_is_censored, empty, series, group)


def _name_columns(model: Any, names: list[str]) -> None:
    """A sparse matrix cannot carry names, so the estimator has called its columns x0, x1, ..."""
    model.feature_names_in_ = text_array(names)
    if hasattr(model, "selected_features_"):
        chosen = model.selected_features_
        model.selected_features_ = [[names[int(name[1:])] for name in part] for part in chosen]


def fit_facts(findings: Findings, fate: str = "") -> list[Fact]:
    """The lines that describe a fitted model and its table. `fate` is that of the outliers."""
    model, table, unused = findings.model, findings.table, findings.table.possible_categories
    advice = f"--categories would add {listed(unused)}" if unused else ""
    return [
        *table_facts(table.n_rows, len(table.numeric), findings.share_missing),
        *absent_facts(table),
        *model_facts(model, findings.fit, findings.needs_fills),
        step_fact(model),
        curve_fact(findings.curved_targets),
        *limit_facts(table),
        *cell_facts(model, findings.outliers, table, fate),
        *unusual_facts(model, findings.fit, table),
        Fact("Not used", advice, {"possible_categories": unused}),
    ]
