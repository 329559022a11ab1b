"""The tables of a report: how classes are confused, and what each label does."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._estimators.inspection import OutlyingCells
from rankfill._estimators.summary import Expanded, FitSummary, summary_of
from rankfill._files.names import quoted
from rankfill._files.table import Table
from rankfill._report.cells import expected_text
from rankfill._report.facts import short
from rankfill._report.survey import Survey, percent

_MOST_ROWS, _MOST_CLASSES = 30, 20


@dataclass(frozen=True)
class Grid:
    """The first cell of each row is its heading."""

    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]


def grids(model: Any, found: Survey) -> Iterator[Grid]:
    """Every table that applies."""
    if found.wrong and found.wrong.rows.size:
        yield wrong_cells(found.wrong, found.table)
    fit = summary_of(model)
    if classes := fit.classes:
        yield confusion(model, classes.truth, classes.probabilities, "a fit without them")
        yield _class_effects(model, classes.effects, fit.expanded)
    elif hasattr(model, "coef_") and fit.are_categories.any():
        yield from (
            _target_effects(model, fit, target) for target in range(len(model.target_names_))
        )


def wrong_cells(wrong: OutlyingCells, table: Table) -> Grid:
    """The furthest of them."""
    shown = wrong.worst(_MOST_ROWS)
    places = [table.locate(wrong.rows[i], table.numeric[wrong.columns[i]]) for i in shown]
    fates = {i: "set aside" if wrong.are_set_aside[i] else "used as it is" for i in shown}
    rows = [
        [
            str(place.line),
            place.column,
            f"{wrong.observed[i]:.15g}",
            expected_text(wrong, i),
            fates[i],
        ]
        for place, i in zip(places, shown, strict=True)
    ]
    return Grid(
        "Wrong cells",
        "The expected value is what the rest of the row suggests. A rare but true value looks the "
        f"same, so check the source.{_cut(shown.size, wrong.rows.size, 'furthest')}",
        [places[0].line_word, "column", "found", "expected", "in the model"],
        rows,
    )


def confusion(model: Any, truth: Ints, chances: Floats, judge: str) -> Grid:
    """Rows by their true class, and by the likeliest one according to `judge`."""
    count = len(model.classes_)
    cells = np.zeros((count, count), np.intp)
    np.add.at(cells, (truth, chances.argmax(axis=1)), 1)
    shown = np.sort(np.argsort(-cells.sum(axis=1), kind="stable")[:_MOST_CLASSES])
    rows = [
        [str(model.classes_[i]), *map("{:,}".format, cells[i, shown]), _share_right(cells, i)]
        for i in shown
    ]
    return Grid(
        "Confusion table",
        f"{truth.size:,} rows by their true class, and by the class that {judge} "
        f"predicted.{_cut(shown.size, count, 'commonest classes')}",
        ["true \\ predicted", *map(str, model.classes_[shown]), "right"],
        rows,
    )


def _share_right(cells: Ints, i: int) -> str:
    return percent(cells[i, i] / cells[i].sum()) if cells[i].any() else ""


def _target_effects(model: Any, fit: FitSummary, target: int) -> Grid:
    expanded, name = fit.expanded, quoted(model.target_names_[target])
    effects, errors = np.atleast_2d(model.coef_)[target], np.atleast_2d(model.coef_se_)[target]
    # A label that is too rare to be modelled has no error.
    labels = np.flatnonzero(expanded.are_labels & (errors > 0))
    shown, names = (
        labels[_largest((effects * expanded.shares**0.5)[labels])],
        model.coef_names_,
    )

    def change(effect: float) -> str:
        if fit.predicts_logs:
            return f"{np.expm1(effect):+.1%}"
        return f"{'+' * bool(effect > 0)}{short(effect)}"

    rows = [
        [
            names[j],
            percent(expanded.shares[j]),
            change(effects[j]),
            " to ".join(change(effects[j] + steps * errors[j]) for steps in (-2, 2)),
        ]
        for j in shown
    ]
    return Grid(
        f"What each label does to {name}",
        "The change in the prediction against an average row, with all other columns the same. It "
        f"is no proof of cause.{_cut(shown.size, labels.size, 'labels that matter most')}",
        ["label", "rows", "change", "within two standard errors"],
        rows,
    )


def _class_effects(model: Any, effects: Floats, expanded: Expanded) -> Grid:
    # Each class against the mean of the others.
    effects = (effects - effects.mean(axis=0)) * len(effects) / (len(effects) - 1)
    favoured, sizes, names = effects.argmax(axis=0), effects.max(axis=0), expanded.names
    shown = _largest(sizes * expanded.shares**0.5)
    rows = [
        [
            names[j] if expanded.are_labels[j] else f"{names[j]}, 1 s.d. higher",
            str(model.classes_[favoured[j]]),
            f"× {short(float(np.exp(sizes[j])))}",
        ]
        for j in shown
    ]
    part = " These are the straight trends; the plots show the curves too." * model.nonlinear_
    return Grid(
        "What each label and column does",
        "The class whose odds rise most against an average row, with all other columns the same. "
        f"It is no proof of cause.{part}{_cut(shown.size, sizes.size, 'that matter most')}",
        ["label or column", "favours", "odds"],
        rows,
    )


def _largest(sizes: Floats) -> Ints:
    return np.sort(np.argsort(-np.abs(sizes), kind="stable")[:_MOST_ROWS])


def _cut(shown: int, total: int, what: str) -> str:
    return f" These are the {shown} {what}, of {total:,}." if shown < total else ""
