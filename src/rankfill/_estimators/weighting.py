"""The arguments `sample_weight` and `class_weight`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rankfill._base.options import number
from rankfill._base.types import Floats
from rankfill._base.warn import warn
from rankfill._supervised.classification.classes import class_codes
from rankfill._table import Observed
from rankfill._table.table import efficiency
from rankfill._table.weights import Weighting, checked_weights, relative, row_count

# Fewer effective rows than there are folds cannot be cross-validated.
_FEWEST_EFFECTIVE = 5


def with_class_weights(class_weight: Any, X: Any, y: Any, sample_weight: Any) -> Any:
    """Multiply the rows' weights by their classes'. A row without a label gets the mean factor."""
    if class_weight is None:
        return sample_weight
    n = row_count(X)
    weights = np.ones(n) if sample_weight is None else checked_weights(sample_weight, n)
    classes, codes = class_codes(y, n)
    known = ~np.isnan(codes) & (weights > 0)
    if not known.any():
        return sample_weight
    places = codes[known].astype(np.intp)
    totals = np.bincount(places, weights[known], classes.size).astype(np.float64)
    factors = _class_factors(class_weight, classes.tolist(), totals)
    if not factors[places].any():
        raise ValueError("class_weight is zero for every class. Give two a positive weight.")
    of_rows = relative(factors[places])
    weights[~known] *= np.average(of_rows, weights=weights[known])
    weights[known] *= of_rows
    return weights


def _class_factors(class_weight: Any, classes: list[Any], totals: Floats) -> Floats:
    if isinstance(class_weight, str) and class_weight == "balanced":
        return 1 / np.where(totals > 0, totals, np.inf)
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f'class_weight={class_weight!r} is not valid. Use "balanced", a dict from classes to '
            "weights, or None."
        )
    # A fold of an outer cross-validation may lack a class, so only a likely slip is refused.
    unknown = [label for label in class_weight if label not in classes]
    if unknown and (unnamed := [label for label in classes if label not in class_weight]):
        raise ValueError(
            f"class_weight names {unknown[:5]}, which y does not hold, and not {unnamed[:5]}, "
            "which it does. Write the classes as they are in y."
        )
    return np.array([number(f"class_weight[{c!r}]", class_weight.get(c, 1)) for c in classes])


def weighted_sample(observed: Observed, weights: Floats, counts_rows: bool) -> Observed:
    """Give their weights to the rows that have a positive one, which are those `observed`."""
    rows, n_effective = np.flatnonzero(weights), weights.size * efficiency(weights)
    if n_effective < min(_FEWEST_EFFECTIVE, rows.size / 2):
        warn(
            f"A few rows have nearly all the weight, so the {rows.size:,} rows are worth only "
            f"{n_effective:.1f}, and the fit and its scores rest on those. Trim the weights."
        )
    if counts_rows and observed.timeline:
        # The rows that are left out must leave their gaps.
        observed = replace(observed, timeline=replace(observed.timeline, times=rows.astype(float)))
    weights = weights[rows]
    return observed.weighted(weights / weights.mean() if weights.min() < 1 else None)


def keep_weighting(state: dict[str, Any], weights: Floats) -> None:
    """Record the weights in an estimator's state, and let its positions count the rows left out."""
    rows = np.flatnonzero(weights)
    for name in state.keys() & {"unusual_rows_", "unusual_targets_", "_cv_rows"}:
        state[name] = rows[state[name]]
    records = {"_unusual_rows": "rows", "_unusual_targets": "rows", "_classification": "cv_rows"}
    for name in state.keys() & records:
        field = records[name]
        state[name] = replace(state[name], **{field: rows[getattr(state[name], field)]})
    classes = state.get("_classification")
    cv_rows = classes.cv_rows if classes else state.get("_cv_rows", rows[:0])
    n_effective = weights.size * efficiency(weights)
    state["_weighting"] = Weighting(n_effective, weights.size - rows.size, weights[cv_rows])
