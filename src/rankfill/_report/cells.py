"""The cells that are wrong or beyond a limit, in the same words for the summary and the page."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rankfill._estimators.inspection import OutlyingCells
from rankfill._estimators.summary import summary_of
from rankfill._files.names import counted, listed, quoted
from rankfill._files.table import Place, Table
from rankfill._report.facts import Fact, to_within
from rankfill._report.survey import percent

_MOST_NAMED = 10

Locate = Callable[[int, str], Place]


def by_number(row: int, name: str) -> Place:
    """Call a cell's row by its number, from 1."""
    return Place("row", row + 1, name)


def expected_text(wrong: OutlyingCells, i: int) -> str:
    """A cell's expected value, to well within its column's noise and its distance from the cell."""
    gap = abs(wrong.expected[i] / 2 - wrong.observed[i] / 2) * 2
    return to_within(wrong.expected[i], gap / max(wrong.distances[i], 1))


def fate_of(model: Any, wrong: OutlyingCells) -> str:
    """What a model does with these cells."""
    if wrong.are_set_aside.all():
        return "set aside by the model"
    if not wrong.are_set_aside.any():
        return "counted all the same, unless fitted with --robust"
    names = [str(key) for key in model.kinds_]
    columns = listed(names[j] for j in np.unique(wrong.columns[wrong.are_set_aside]))
    return f"set aside by the model in {columns}, and counted all the same elsewhere"


def wrong_facts(
    model: Any, wrong: OutlyingCells | None, locate: Locate, fate: str = ""
) -> list[Fact]:
    """One fact, if the model has looked for wrong cells."""
    if wrong is None:
        return []
    names = [str(key) for key in model.kinds_]
    places = [locate(i, names[j]) for i, j in zip(wrong.rows.tolist(), wrong.columns, strict=True)]
    fields = zip(places, wrong.observed, wrong.expected, wrong.are_set_aside, strict=True)
    listing = [
        {
            "line": at.line,
            "column": at.column,
            "found": found,
            "expected": expected,
            "set_aside": is_so,
        }
        for at, found, expected, is_so in fields
    ]
    lines = [
        f"{places[i].line_word} {places[i].line}, column {quoted(places[i].column)}: found "
        f"{wrong.observed[i]:.15g}, expected {expected_text(wrong, i)}"
        for i in wrong.worst(_MOST_NAMED)
    ]
    if len(places) > len(lines):
        lines.append(f"and {len(places) - len(lines):,} more, which --json lists")
    how = fate_of(model, wrong)
    text = "\n".join([f"{counted(len(places), 'cell')} at odds with the row, {how}{fate}:", *lines])
    said = {
        "wrong_cells": listing,
        "robust": model.robust_,
        "robust_columns": model.robust_columns_,
    }
    return [Fact("Wrong cells", text if places else "none", said)]


def limit_facts(table: Table) -> list[Fact]:
    """One fact, if any cell is known only to be beyond a limit."""
    sides = [table.sides(name) for name in table.limited]
    below, above = (sum(int(np.sum(own == side)) for own in sides) for side in (-1, 1))
    if not (below or above or table.limited):
        return []
    parts = [f"{counted(below, 'cell')} below"] * bool(below or not above)
    parts += [f"{counted(above, 'cell')} above"] * bool(above)
    n_columns = sum(bool(own.any()) for own in sides)
    text = f"{' and '.join(parts)} a limit, in {counted(n_columns, 'column')}"
    return [Fact("Censored", text, {"censored_below": below, "censored_above": above})]


def hole_facts(model: Any) -> list[Fact]:
    """One fact, if the holes were allowed to hide low values."""
    if model.holes != "low":
        return []
    curve, text = summary_of(model).missingness, "no sign that they hide low values"
    if curve is not None:
        text = (
            f"more likely the lower the value; {percent(curve.floor)} of high values are lost too"
        )
    return [Fact("Holes", text, {"holes_are_low": curve is not None})]
