"""The tables of a report: outliers, how classes are confused, what labels do, and the steps."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._estimators.inspection import OutlyingCells
from rankfill._estimators.summary import Expanded, FitSummary
from rankfill._files.names import quoted
from rankfill._files.table import Table
from rankfill._report.findings import Findings
from rankfill._report.outliers import expected_text
from rankfill._report.wording import percent, short

# A larger table no longer fits beside a plot.
_MOST_ROWS, _MOST_CLASSES = 30, 20


class Grid(NamedTuple):
    """The first cell of each row is its heading."""

    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    spans: Sequence[tuple[str, int]] = ()
    """Any headings above the header, each with its number of columns."""
    is_wide: bool = False


def grids(findings: Findings) -> Iterator[Grid]:
    """Every table that applies to a fit."""
    model, fit = findings.model, findings.fit
    if findings.outliers:
        yield outlier_grid(findings.outliers, findings.table)
    if classes := fit.classes:
        yield confusion(model, classes.truth, classes.probabilities, "a fit without them")
        yield _class_effects(model, classes.effects, fit.expanded)
    elif hasattr(model, "coef_") and fit.are_categories.any():
        yield from (_target_effects(model, fit, i) for i in range(len(model.target_names_)))
    if len(model.steps_):
        yield _steps(model.steps_)


def _steps(steps: Any) -> Grid:
    rows = [
        [step, "" if np.isnan(gain) else f"{gain:.1%}", "yes" if kept else "no"]
        for step, gain, kept in steps.itertuples(index=False)
    ]
    caption = (
        "A step's gain is the share of the held-out loss that it removes. One without a figure "
        "was not decided by a held-out loss."
    )
    return Grid("Automatic steps", caption, list(steps.columns), rows)


def outlier_grid(cells: OutlyingCells, table: Table) -> Grid:
    """The furthest of the cellwise outliers."""
    rows = []
    for i in cells.worst(_MOST_ROWS):
        place = table.locate(cells.rows[i], table.numeric[cells.columns[i]])
        values = f"{cells.observed[i]:.15g}", expected_text(cells, i)
        fate = "set aside" if cells.are_set_aside[i] else "used as it is"
        rows.append([str(place.line), place.column, *values, fate])
    caption = (
        "The expected value is what the rest of the row suggests. A rare but true value looks the "
        f"same, so check the source.{_cut(len(rows), len(cells), 'furthest')}"
    )
    header = [place.line_word, "column", "found", "expected", "in the model"]
    return Grid("Outliers", caption, header, rows)


def confusion(model: Any, truth: Ints, chances: Floats, predictor: str) -> Grid:
    """Rows by their true class, and by the likeliest one according to the `predictor`."""
    count = len(model.classes_)
    cells = np.zeros((count, count), np.intp)
    np.add.at(cells, (truth, chances.argmax(axis=1)), 1)
    shown, rows = _largest(cells.sum(axis=1), _MOST_CLASSES), []
    for i in shown:
        right = percent(cells[i, i] / cells[i].sum()) if cells[i].any() else ""
        rows.append([str(model.classes_[i]), *map("{:,}".format, cells[i, shown]), right])
    caption = (
        f"{truth.size:,} rows by their true class, and by the class that {predictor} "
        f"predicted.{_cut(shown.size, count, 'commonest classes')}"
    )
    header = ["true \\ predicted", *map(str, model.classes_[shown]), "right"]
    return Grid("Confusion table", caption, header, rows)


def _target_effects(model: Any, fit: FitSummary, target: int) -> Grid:
    names, are_labels, shares = fit.expanded
    effects, errors = np.atleast_2d(model.coef_)[target], np.atleast_2d(model.coef_se_)[target]

    def change(effect: float) -> str:
        if fit.predicts_logs:
            return f"{np.expm1(effect):+.1%}"
        return f"{'+' * bool(effect > 0)}{short(effect)}"

    # A label that is too rare to be modelled has no error.
    labels, rows = np.flatnonzero(are_labels & (errors > 0)), []
    for j in labels[_largest((effects * shares**0.5)[labels], _MOST_ROWS)]:
        interval = " to ".join(change(effects[j] + steps * errors[j]) for steps in (-2, 2))
        rows.append([names[j], percent(shares[j]), change(effects[j]), interval])
    caption = (
        "The change in the prediction against an average row, with all other columns the same. It "
        f"is no proof of cause.{_cut(len(rows), labels.size, 'labels that matter most')}"
    )
    title = f"What each label does to {quoted(model.target_names_[target])}"
    return Grid(title, caption, ["label", "rows", "change", "within two standard errors"], rows)


def _class_effects(model: Any, effects: Floats, expanded: Expanded) -> Grid:
    # Each class against the mean of the others.
    effects = (effects - effects.mean(axis=0)) * len(effects) / (len(effects) - 1)
    favoured, sizes, rows = effects.argmax(axis=0), effects.max(axis=0), []
    for j in _largest(sizes * expanded.shares**0.5, _MOST_ROWS):
        name = expanded.names[j] + ("" if expanded.are_labels[j] else ", 1 s.d. higher")
        rows.append([name, str(model.classes_[favoured[j]]), f"× {short(np.exp(sizes[j]))}"])
    part = " These are the straight trends; the plots show the curves too." * model.nonlinear_
    caption = (
        "The class whose odds rise most against an average row, with all other columns the same. "
        f"It is no proof of cause.{part}{_cut(len(rows), sizes.size, 'that matter most')}"
    )
    header = ["label or column", "favours", "odds"]
    return Grid("What each label and column does", caption, header, rows)


def _largest(sizes: Floats, most: int) -> Ints:
    return np.sort(np.argsort(-np.abs(sizes), kind="stable")[:most])


def _cut(shown: int, total: int, what: str) -> str:
    return f" These are the {shown} {what}, of {total:,}." if shown < total else ""
