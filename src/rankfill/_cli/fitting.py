"""What `fit`, `impute` and `pca` do around the estimator."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any
from warnings import catch_warnings, filterwarnings

import numpy as np

from rankfill._cli.console import Summary, note
from rankfill._cli.kinds import kinds_of, limits_of
from rankfill._cli.results import outliers_of
from rankfill._estimators.inspection import fit_and_seek_curves
from rankfill._files.atomic import replacing
from rankfill._files.names import listed
from rankfill._files.options import ReadOptions
from rankfill._files.table import Table, text_array
from rankfill._model_file.archive import save_with_habits
from rankfill._model_file.habits import FileHabits
from rankfill._report.cells import hole_facts, limit_facts, wrong_facts
from rankfill._report.facts import Fact, curve_facts, model_facts, table_facts
from rankfill._report.survey import Survey, survey
from rankfill._report.unusual import Labels, numbers, unusual_facts


def fit_table(model: Any, table: Table, reading: ReadOptions, y: Any = None) -> Survey:
    """Fit `model`, and leave it knowing its columns by name."""
    if not table.numeric:
        raise ValueError(f"{table.source}: no numeric column is left to build a model on.")
    found = survey(table)
    if found.share_missing == 1:
        raise ValueError(f"{table.source}: every cell of the modelled columns is a hole.")
    if table.n_rows < 2:
        raise ValueError(
            f"{table.source}: a model needs more than one row. If the samples are in columns, "
            "give --transpose."
        )
    for sentence in found.cautions():
        note(f"Warning: {sentence}")
    with catch_warnings():
        # The cautions have said the same, and by name also for a long file.
        filterwarnings("ignore", "No value is observed in column|The columns fall into")
        if found.links is not None:
            filterwarnings("ignore", r"\d+ groups of columns")
        # The summary lists such cells by their lines.
        filterwarnings("ignore", "Column.* that look grossly wrong")
        X = table.matrix()
        model.set_params(kinds=kinds_of(table), **limits_of(table))
        if table.order is not None:
            model.set_params(time=table.order.name)
        curved = fit_and_seek_curves(model, X, y, table.groups)
    found = replace(found, wrong=outliers_of(model, X), curved_targets=curved)
    if table.long:
        _name_columns(model, table.numeric)
    return found


def habits_in(found: Survey, reading: ReadOptions) -> FileHabits:
    """What a model file keeps of the table's file."""
    empty, table = found.names(np.flatnonzero(found.column_counts == 0)), found.table
    series = table.group if table.order else None
    return FileHabits(reading.na, reading.empty_is_censored, empty, series)


def _name_columns(model: Any, names: list[str]) -> None:
    """A sparse matrix cannot carry names, so the estimator has called its columns x0, x1, ..."""
    model.feature_names_in_ = text_array(names)
    if hasattr(model, "selected_features_"):
        chosen = model.selected_features_
        model.selected_features_ = [[names[int(name[1:])] for name in part] for part in chosen]


def add_facts(summary: Summary, facts: list[Fact]) -> None:
    """Add them, with their later lines indented."""
    for fact in facts:
        first, *rest = fact.text.split("\n")
        summary.fields |= fact.fields
        if first:
            summary.add(fact.label, first)
        for line in rest:
            summary.add("", f"  {line}")


def summarise(
    model: Any, n_rows: int, share_missing: float, more: list[Fact], labels: Labels = numbers
) -> Summary:
    """The lines that describe a fitted model and its table, with some `more`."""
    summary = Summary()
    facts = table_facts(n_rows, model.n_features_in_, share_missing) + hole_facts(model)
    has_holes = bool(share_missing) or any(fact.label == "Censored" for fact in more)
    add_facts(summary, facts + model_facts(model, has_holes) + more + unusual_facts(model, labels))
    return summary


def summarise_table(model: Any, found: Survey, fate: str = "") -> Summary:
    """The same for a table that was read whole, with the text columns that it could have used."""
    table = found.table
    cells = curve_facts(found.curved_targets) + limit_facts(table)
    cells += wrong_facts(model, found.wrong, table.locate, fate)
    summary = summarise(model, table.n_rows, found.share_missing, cells, table.row_labels)
    summary.fields["curved_targets"] = found.curved_targets
    summary.fields["possible_categories"] = table.possible_categories
    if table.possible_categories:
        summary.add("Not used", f"--categories would add {listed(table.possible_categories)}")
    return summary


def write_model(path: Path | None, outputs: ExitStack, model: Any, habits: FileHabits) -> None:
    """Write the model, if it is wanted. It takes its place when `outputs` closes."""
    if path is not None:
        save_with_habits(model, outputs.enter_context(replacing(path)), habits)


def write_report(
    path: Path | None,
    outputs: ExitStack,
    model: Any,
    found: Survey,
    warnings: Sequence[str],
    label: str | None = None,
) -> None:
    """Write the report, if one is wanted. It takes its place when `outputs` closes."""
    if path is not None:
        from rankfill._report.page import render

        page = render(model, found, label=label, warnings=warnings)
        outputs.enter_context(replacing(path)).write_text(page, "utf-8", errors="replace")
