"""The tables of `fit --coefficients` and `--cv-predictions`."""

from typing import Any

import numpy as np

from rankfill._cli.console import note
from rankfill._cli.results import beside, class_names, prediction_names, target_names
from rankfill._estimators.summary import summary_of
from rankfill._files.output import Output
from rankfill._files.stored import Kept
from rankfill._files.table import Cells, Table, text_array


def coefficients(model: Any) -> Output:
    """The formula, with the intercept first. A model that has none gives each column's share."""
    if not hasattr(model, "coef_"):
        note("Note: This model has no formula, so --coefficients gives each column's importance.")
        names = text_array(model.feature_names_in_)
        return Output.of({"column": names, "importance": model.feature_importances_})
    columns: dict[str, Kept] = {"column": text_array(["(intercept)", *model.coef_names_])}
    targets, intercepts = target_names(model), np.atleast_1d(model.intercept_)
    for i, target in enumerate(targets):
        which = f"_{target}" * (len(targets) > 1)
        columns[f"coefficient{which}"] = np.append(intercepts[i], np.atleast_2d(model.coef_)[i])
        columns[f"standard_error{which}"] = np.append(np.nan, np.atleast_2d(model.coef_se_)[i])
    return Output.of(columns)


def cv_predictions(model: Any, table: Table) -> Output:
    """For each row, what a fit without it predicted, beside the columns that are not modelled."""
    results = _classes(model, table) if hasattr(model, "classes_") else _numbers(model, table)
    for target, (name, *_) in prediction_names(model).items():
        has_target, has_guess = (
            _is_known(cells) for cells in (table.column(target), results[name])
        )
        if (has_target & ~has_guess).any():
            note(
                f"Note: On a table this large, {has_guess.sum():,} of {has_target.sum():,} rows "
                "are cross-validated. The others have no prediction."
            )
    return beside(table, results)


def _is_known(cells: Cells) -> Cells:
    return np.asarray(cells != "" if cells.dtype == object else ~np.isnan(cells))


def _classes(model: Any, table: Table) -> dict[str, Cells]:
    fit, (names,) = summary_of(model), prediction_names(model).values()
    held = fit.classes
    assert held is not None
    classes = np.full(table.n_rows, "", object)
    chances = np.full((table.n_rows, len(model.classes_)), np.nan)
    classes[fit.cv_rows] = text_array(class_names(model))[held.probabilities.argmax(axis=1)]
    chances[fit.cv_rows] = held.probabilities
    return dict(zip(names, [classes, *chances.T], strict=True))


def _numbers(model: Any, table: Table) -> dict[str, Cells]:
    names, fit = prediction_names(model), summary_of(model)
    far = fit.unusual_targets
    assert far is not None
    predicted = np.full((table.n_rows, len(names)), np.nan)
    predicted[fit.cv_rows] = model.cv_predicted_.reshape(-1, len(names))
    # Of a large table, the unusual targets are known beside the sample.
    known = predicted[far.rows, far.targets]
    predicted[far.rows, far.targets] = np.where(np.isnan(known), far.predicted, known)
    results = {}
    for (target, (name, *_)), own in zip(names.items(), predicted.T, strict=True):
        results[name] = np.where(np.isnan(table.column(target)), np.nan, own)
        results[name.replace("prediction", "residual", 1)] = table.column(target) - own
    return results
