"""The columns of results that a model adds to each row."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rankfill._cli.console import note
from rankfill._estimators.inspection import OutlyingCells, has_detector, outlying_cells
from rankfill._files.grid import cell_text
from rankfill._files.names import NameIndex, counted, listed, quoted
from rankfill._files.output import Output
from rankfill._files.table import Cells, Table, text_array

_PREDICTED = ("prediction", "lower", "upper")


def component_names(model: Any) -> list[str]:
    """PC1, PC2 and so on."""
    return [f"PC{number + 1}" for number in range(model.n_components_)]


def target_names(model: Any) -> list[str]:
    """What a model predicts. Targets without names are called by their number."""
    if not hasattr(model, "predict"):
        return []
    given = model.target_names_
    return list(map(str, range(1, np.size(model.intercept_) + 1) if given is None else given))


def class_names(model: Any) -> list[str]:
    """A classifier's classes, as a file has them."""
    return [cell_text(label) for label in model.classes_.tolist()]


def prediction_names(model: Any) -> dict[str, list[str]]:
    """For each target, the columns of its prediction, and of its interval or its classes."""
    targets = target_names(model)
    if hasattr(model, "classes_"):
        return {targets[0]: ["prediction", *(f"probability_{c}" for c in class_names(model))]}
    return {
        target: [f"{name}_{target}" if len(targets) > 1 else name for name in _PREDICTED]
        for target in targets
    }


def result_names(model: Any) -> list[str]:
    """The columns that `row_results` gives."""
    names = [name for own in prediction_names(model).values() for name in own]
    trust = ["share_observed", "unusual"] if hasattr(model, "diagnose") else []
    return [*(names or component_names(model)), *trust, *["set_aside"] * model.robust_]


def match_columns(model: Any, names: list[str], source: str, allow_absent: bool) -> list[int]:
    """The position in `names` of each of a model's columns, or -1 if it is absent."""
    if not hasattr(model, "feature_names_in_"):
        if len(names) != model.n_features_in_:
            raise ValueError(
                f"The model was fitted on {counted(model.n_features_in_, 'unnamed column')}, and "
                f"{source} has {len(names):,}. Leave the others out with --drop."
            )
        note("Note: The model's columns have no names, so they are matched by position.")
        return list(range(len(names)))
    wanted = [str(name) for name in model.feature_names_in_]
    index, exact = NameIndex(names), set(wanted)
    positions = [-1 if (j := index.get(name)) is None else j for name in wanted]
    # A model with both T and t must not take the one column for the two.
    positions = [
        -1 if j >= 0 and names[j] != name and names[j] in exact else j
        for name, j in zip(wanted, positions, strict=True)
    ]
    absent = [
        name for name, j in zip(wanted, positions, strict=True) if j < 0 and name != model.time
    ]
    if len(absent) == len(wanted):
        raise ValueError(
            f"{source} has none of the model's columns, which are {listed(wanted)}. "
            "Give the same reading options as to fit, such as --transpose or --long."
        )
    if absent and not allow_absent:
        raise ValueError(
            f"{source} lacks {len(absent):,} of the model's {counted(len(wanted), 'column')}: "
            f"{listed(absent)}. Add them, or give --allow-absent to treat them as holes."
        )
    if absent:
        note(f"Note: Absent, so treated as holes: {listed(absent)}.")
    return positions


def row_results(model: Any, X: Any, level: float = 0.9) -> dict[str, Cells]:
    """Predictions with their uncertainty, or scores; and how far to trust each row."""
    if hasattr(model, "classes_"):
        chances = model.predict_proba(X)
        columns = [text_array(class_names(model))[chances.argmax(axis=1)], *chances.T]
    elif hasattr(model, "predict"):
        three = np.stack([model.predict(X), *model.predict_interval(X, level=level)], axis=-1)
        columns = list(three.reshape(X.shape[0], -1).T)
    else:
        columns = list(np.asarray(model.transform(X)).T)
    if hasattr(model, "diagnose"):
        found = model.diagnose(X)
        columns += [found.share_observed, found.unusual]
    if model.robust_:
        columns.append(_set_aside(model, X))
    return dict(zip(result_names(model), columns, strict=True))


def outliers_of(model: Any, X: Any) -> OutlyingCells | None:
    """A table's cellwise outliers, if the fit has looked for such."""
    return outlying_cells(model, X)[0] if has_detector(model) else None


def _set_aside(model: Any, X: Any) -> Cells:
    """For each row, the names of the columns whose cells the model has taken for holes."""
    names, texts = [str(key) for key in model.kinds_], np.full(X.shape[0], "", object)
    if (wrong := outliers_of(model, X)) is not None:
        for row, j in zip(
            *(own[wrong.are_set_aside] for own in (wrong.rows, wrong.columns)), strict=True
        ):
            texts[row] += "; " * bool(texts[row]) + names[j]
    return texts


def beside(table: Table, results: Mapping[str, Cells]) -> Output:
    """The input's columns and then the results. An input column gives way if names clash."""
    names = list(table.carried)
    # The corner of a transposed file names its variables ("gene"), and not its samples.
    if table.transposed and table.names[0] in table.ids and "sample" not in names:
        names[0] = "sample"
    columns = [*map(table.passing, table.carried), *results.values()]
    return Output([*free_names(names, list(results)), *results], columns)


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
