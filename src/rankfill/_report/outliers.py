"""The cells, rows and targets that stand out, in the same words for the summary and the page."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rankfill._estimators.inspection import OutlyingCells
from rankfill._estimators.summary import FitSummary
from rankfill._files.grid import Place
from rankfill._files.names import counted, listed, quoted
from rankfill._files.table import Table
from rankfill._report.wording import Fact, short, to_within

# A longer list would push the rest of the summary off the screen.
_MOST_NAMED = 10


def expected_text(cells: OutlyingCells, i: int) -> str:
    """A cell's expected value, to well within its column's noise and its distance from the cell."""
    gap = abs(cells.expected[i] / 2 - cells.observed[i] / 2) * 2
    return to_within(cells.expected[i], gap / max(cells.distances[i], 1))


def fate_of(model: Any, cells: OutlyingCells) -> str:
    """What a model does with these cells."""
    if cells.are_set_aside.all():
        return "set aside by the model"
    if not cells.are_set_aside.any():
        return "counted all the same, unless fitted with --robust"
    names = list(model.kinds_)
    columns = listed(names[j] for j in np.unique(cells.columns[cells.are_set_aside]))
    return f"set aside by the model in {columns}, and counted all the same elsewhere"


def cell_facts(
    model: Any, cells: OutlyingCells | None, table: Table | None, fate: str = ""
) -> Iterator[Fact]:
    """One fact, if the model has looked for outliers. Without a `table`, rows go by number."""
    if cells is None:
        return
    names = [str(key) for key in model.kinds_]
    locate = table.locate if table else lambda row, name: Place("row", row + 1, name)
    places = [locate(i, names[j]) for i, j in zip(cells.rows.tolist(), cells.columns, strict=True)]
    keys = "line", "column", "found", "expected", "set_aside"
    figures = zip(places, cells.observed, cells.expected, cells.are_set_aside, strict=True)
    listing = [dict(zip(keys, (at.line, at.column, *rest), strict=True)) for at, *rest in figures]
    lines = [
        f"{places[i].line_word} {places[i].line}, column {quoted(places[i].column)}: found "
        f"{cells.observed[i]:.15g}, expected {expected_text(cells, i)}"
        for i in cells.worst(_MOST_NAMED)
    ]
    text = f"{counted(len(places), 'cell')} at odds with the row, {fate_of(model, cells)}{fate}"
    robust = {"robust": model.robust_, "robust_columns": model.robust_columns_}
    fact = Fact("Outliers", text, {"wrong_cells": listing, **robust})
    yield _with_items(fact, lines, len(places), ", which --json lists")


def unusual_facts(model: Any, fit: FitSummary, table: Table | None) -> Iterator[Fact]:
    """One fact for the training rows and one for the targets, where the model has checked them."""

    def labels(rows: Any) -> list[str]:
        return table.row_labels(rows) if table else [f"row {row + 1}" for row in rows]

    if unusual := fit.unusual_rows:
        rows, worst = unusual.rows, _worst(unusual.excess.max(axis=1))
        lines = [
            f"{quoted(label)}: {_how_far(*unusual.excess[i])}, most in "
            f"{listed(model.feature_names_in_[j] for j in unusual.columns[i] if j >= 0)}"
            for i, label in zip(worst, labels(rows[worst]), strict=True)
        ]
        text = f"{counted(rows.size, 'row')} unlike the others"
        yield _with_items(Fact("Unusual rows", text, {"unusual_rows": rows + 1}), lines, rows.size)
    if far := fit.unusual_targets:
        errors, worst = np.abs(far.observed - far.predicted) / far.distances, _worst(far.distances)
        lines = [
            f"{quoted(label)}: {quoted(model.target_names_[far.targets[i]])} is "
            f"{far.observed[i]:.12g} and was predicted as "
            f"{to_within(far.predicted[i], errors[i])}, {short(far.distances[i])} times the "
            "usual error away"
            for i, label in zip(worst, labels(far.rows[worst]), strict=True)
        ]
        text = f"{counted(far.rows.size, 'value')} far from what the other rows predict"
        fact = Fact("Unusual targets", text, {"unusual_targets": model.unusual_targets_ + 1})
        yield _with_items(fact, lines, far.rows.size)


def _worst(distances: Any) -> Any:
    return np.argsort(-distances, kind="stable")[:_MOST_NAMED]


def _how_far(t2: float, residual: float) -> str:
    what = "extreme, with T²" if t2 > residual else "off the pattern, with a residual"
    return f"{what} {short(max(t2, residual))} times its limit"


def _with_items(fact: Fact, lines: list[str], count: int, where_else: str = "") -> Fact:
    """Put the `lines` below a fact. They are some of `count`."""
    rest = [f"and {count - len(lines):,} more{where_else}"] * (count > len(lines))
    return fact._replace(text=f"{fact.text}:" if count else "none", items=lines + rest)
