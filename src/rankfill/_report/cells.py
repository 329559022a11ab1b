"""The cells that are wrong or beyond a limit, in the same words for the summary and the page."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rankfill._io.names import counted, quoted
from rankfill._io.table import Place, Table
from rankfill._model.wrong_cells import WrongCells
from rankfill._report.facts import Fact, short
from rankfill._report.survey import percent

_MOST_NAMED = 10

Locate = Callable[[int, str], Place]


def by_number(row: int, name: str) -> Place:
    """Call a cell's row by its number, from 1."""
    return Place("row", row + 1, name)


def close_to(expected: float, found: float) -> str:
    """`expected`, with the digits that it takes to tell it from `found`."""
    gap = np.abs(expected / 2 - found / 2)
    if not gap or abs(expected) < 20 * gap:
        return short(expected)
    return f"{expected:.{min(int(np.log10(abs(expected) / gap)) + 2, 17)}g}"


def wrong_facts(model: Any, wrong: WrongCells | None, locate: Locate, fate: str = "") -> list[Fact]:
    """One fact, if the model has looked for wrong cells."""
    if wrong is None:
        return []
    names = [str(key) for key in model.kinds_]
    places = [locate(i, names[j]) for i, j in zip(wrong.rows.tolist(), wrong.columns, strict=True)]
    listing = [
        {"line": place.line, "column": place.column, "found": found, "expected": expected}
        for place, found, expected in zip(places, wrong.found, wrong.expected, strict=True)
    ]
    lines = [
        f"{places[i].line_word} {places[i].line}, column {quoted(places[i].column)}: found "
        f"{wrong.found[i]:.15g}, expected {close_to(wrong.expected[i], wrong.found[i])}"
        for i in wrong.worst(_MOST_NAMED)
    ]
    if len(places) > len(lines):
        lines.append(f"and {len(places) - len(lines):,} more, which --json lists")
    how = (
        "set aside by the model"
        if model.robust_
        else "counted all the same, unless fitted with --robust"
    )
    text = "\n".join([f"{counted(len(places), 'cell')} at odds with the row, {how}{fate}:", *lines])
    fields = {"wrong_cells": listing, "robust": model.robust_}
    return [Fact("Wrong cells", text if places else "none", fields)]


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
    curve, text = model._model.hole_curve, "no sign that they hide low values"
    if curve is not None:
        text = (
            f"more likely the lower the value; {percent(curve.floor)} of high values are lost too"
        )
    return [Fact("Holes", text, {"holes_are_low": curve is not None})]
