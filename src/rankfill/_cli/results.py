"""The columns of results that a model adds to each row."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rankfill._cli.console import note
from rankfill._io.names import NameIndex, counted, listed, quoted
from rankfill._io.table import Cells


def component_names(model: Any) -> list[str]:
    """PC1, PC2 and so on."""
    return [f"PC{number + 1}" for number in range(model.n_components_)]


def match_columns(
    wanted: list[str], names: list[str], source: str, allow_absent: bool
) -> list[int]:
    """The position in `names` of each of a model's columns, or -1 if it is absent."""
    index, exact = NameIndex(names), set(wanted)
    positions = [-1 if (j := index.get(name)) is None else j for name in wanted]
    # A model with both T and t must not take the one column for the two.
    positions = [
        -1 if j >= 0 and names[j] != name and names[j] in exact else j
        for name, j in zip(wanted, positions, strict=True)
    ]
    absent = [name for name, j in zip(wanted, positions, strict=True) if j < 0]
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
    """Predictions with their intervals, or scores; and how far to trust each row."""
    results: dict[str, Cells] = {}
    if hasattr(model, "predict"):
        lower, upper = model.predict_interval(X, level=level)
        parts = {"prediction": model.predict(X), "lower": lower, "upper": upper}
        tables = {name: np.reshape(part, (X.shape[0], -1)) for name, part in parts.items()}
        count = tables["prediction"].shape[1]
        given = model.target_names_
        targets = range(1, count + 1) if given is None else given
        for index, target in enumerate(targets):
            suffix = f"_{target}" if count > 1 else ""
            results |= {name + suffix: table[:, index] for name, table in tables.items()}
    else:
        scores = np.asarray(model.transform(X))
        results |= dict(zip(component_names(model), scores.T, strict=True))
    if hasattr(model, "diagnose"):
        found = model.diagnose(X)
        results |= {"share_observed": found.share_observed, "unusual": found.unusual}
    return results


def beside(carried: Mapping[str, Cells], results: Mapping[str, Cells]) -> dict[str, Cells]:
    """The input's columns and then the results. An input column gives way if names clash."""
    names = free_names(list(carried), list(results))
    return dict(zip(names, carried.values(), strict=True)) | dict(results)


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
