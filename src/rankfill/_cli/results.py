"""The columns of results that a model adds to each row."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rankfill._base.types import Floats
from rankfill._cli.console import note
from rankfill._estimators.inspection import OutlyingCells
from rankfill._files.grid import cell_text
from rankfill._files.names import quoted
from rankfill._files.output import Output
from rankfill._files.stored import Kept
from rankfill._files.table import Cells, Table, text_array

_PREDICTED = ("prediction", "lower", "upper")


def component_names(model: Any) -> list[str]:
    """PC1, PC2 and so on."""
    return [f"PC{number + 1}" for number in range(model.n_components_)]


def class_names(model: Any) -> list[str]:
    """A classifier's classes, as a file has them."""
    return [cell_text(label) for label in model.classes_.tolist()]


def prediction_names(model: Any) -> dict[str, list[str]]:
    """For any target, the columns of its prediction, and of its interval or its classes."""
    targets = getattr(model, "target_names_", [])
    if hasattr(model, "classes_"):
        return {targets[0]: ["prediction", *(f"probability_{c}" for c in class_names(model))]}
    return {
        target: [f"{name}_{target}" if len(targets) > 1 else name for name in _PREDICTED]
        for target in targets
    }


def result_names(model: Any) -> list[str]:
    """The columns that `row_results` gives."""
    names = [name for columns in prediction_names(model).values() for name in columns]
    trust = ["share_observed", "unusual"] if hasattr(model, "diagnose") else []
    return [*(names or component_names(model)), *trust, *["set_aside"] * model.robust_]


def class_results(model: Any, chances: Floats) -> list[Cells]:
    """The likeliest class and then the (n, classes) `chances`. A row of NaN has no class."""
    likeliest = text_array(class_names(model))[chances.argmax(axis=1)]
    return [np.where(np.isnan(chances[:, 0]), "", likeliest), *chances.T]


def row_results(
    model: Any, X: Any, outliers: OutlyingCells | None, level: float = 0.9
) -> dict[str, Cells]:
    """Predictions with their uncertainty, or scores; and how far to trust each row."""
    if hasattr(model, "classes_"):
        columns = class_results(model, model.predict_proba(X))
    elif hasattr(model, "predict"):
        three = np.stack([model.predict(X), *model.predict_interval(X, level=level)], axis=-1)
        columns = list(three.reshape(X.shape[0], -1).T)
    else:
        columns = list(np.asarray(model.transform(X)).T)
    if hasattr(model, "diagnose"):
        diagnostics = model.diagnose(X)
        columns += [diagnostics.share_observed, diagnostics.unusual]
    if model.robust_:
        columns.append(_set_aside(model, outliers or OutlyingCells(), X.shape[0]))
    return dict(zip(result_names(model), columns, strict=True))


def explanation_results(model: Any, X: Any) -> dict[str, Cells]:
    """The base and the columns' contributions, once for each of several targets or classes."""
    explanation = model.explain(X)
    bases, names = np.atleast_1d(explanation.base), [str(key) for key in model.kinds_]
    parts = np.asarray(explanation.contributions).reshape(-1, len(names), bases.size)
    outputs = class_names(model) if hasattr(model, "classes_") else model.target_names_
    names = ["base", *free_names(names, ["base"])]
    results: dict[str, Cells] = {}
    for k, base in enumerate(bases):
        columns = [np.full(len(parts), base), *parts[..., k].T]
        suffix = f":{outputs[k]}" * (bases.size > 1)
        results |= {name + suffix: cells for name, cells in zip(names, columns, strict=True)}
    return results


def _set_aside(model: Any, cells: OutlyingCells, n_rows: int) -> Cells:
    """For each row, the names of the columns whose cells the model has taken for holes."""
    names, texts = [str(key) for key in model.kinds_], np.full(n_rows, "", object)
    for row, j in np.c_[cells.rows, cells.columns][cells.are_set_aside]:
        texts[row] += "; " * bool(texts[row]) + names[j]
    return texts


def beside(table: Table, results: Mapping[str, Kept], rows: Any = None) -> Output:
    """The unmodelled columns, or for chosen `rows` only their ids, and then the results."""
    names = list(table.carried if rows is None else table.ids)
    columns = [table.passing(name) if rows is None else table.passing(name)[rows] for name in names]
    # The corner of a transposed file names its variables ("gene"), and not its samples.
    if table.transposed and table.names[0] in table.ids and "sample" not in names:
        names[names.index(table.names[0])] = "sample"
    return Output([*free_names(names, list(results)), *results], [*columns, *results.values()])


def free_names(names: list[str], taken: list[str]) -> list[str]:
    """`names`, with "input_" before those that are taken."""
    free = []
    for name in names:
        new = name
        while new in taken or (new != name and new in names):
            new = f"input_{new}"
        if new != name:
            note(f"Note: The input's column {quoted(name)} is written as {quoted(new)}.")
        free.append(new)
    return free
