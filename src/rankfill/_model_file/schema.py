"""The model format: what a file holds of each estimator.

A dataclass is stored field by field, as its annotations say, so its field names are keys of the
format. To add or rename a key takes a migration, which says what older files mean.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from rankfill._distribution.model import LowRankModel
from rankfill._estimators.samplers import Samplers
from rankfill._factor.parameters import FactorUncertainty, NormalPosterior
from rankfill._model_file import predictors
from rankfill._model_file.habits import FileHabits
from rankfill._model_file.types import (
    Array,
    Fields,
    ListOf,
    Number,
    Option,
    OrNull,
    Plain,
    Record,
    type_of,
)
from rankfill._table.calendars.columns import DateFormat
from rankfill._table.groups import GroupCounts
from rankfill._table.limits import Limits
from rankfill._table.weights import Weighting
from rankfill._validation.comparison import Step
from rankfill._validation.unusual import UnusualRows

VERSION = 3

_NUMBER, _WHOLE, _FLAG, _TEXT = Number(), Plain(int), Plain(bool), Plain(str)
_BY_COLUMN, _BY_COMPONENT = Array("columns"), Array("components")


_EVERY: Fields = {
    "n_features_in_": _WHOLE,
    "feature_names_in_": OrNull(ListOf(_TEXT, partial(np.array, dtype=object))),
    "column_labels": ("_column_labels", OrNull(ListOf(_TEXT))),
    "model": ("_model", type_of(LowRankModel)),
    "limits": ("_limits", type_of(Limits | None)),
    "date_formats": ("_date_formats", type_of(dict[int, DateFormat] | None)),
    "file": ("_file", type_of(FileHabits | None)),
    "steps": ("_steps", type_of(list[Step])),
    "weighting": ("_weighting", type_of(Weighting | None)),
    "n_components_": _WHOLE,
    "n_iter_": _WHOLE,
    "converged_": _FLAG,
}
_COMPLETING: Fields = _EVERY | {
    "rank_": _WHOLE,
    "noise_": _BY_COLUMN,
    "heldout_rmse_": _NUMBER,
    "heldout_baseline_rmse_": _NUMBER,
    "unknown_share": ("_unknown_share", _NUMBER),
    "rmse_without_outliers": ("_rmse_without_outliers", OrNull(Array("rmse_and_baseline"))),
    "groups": ("_groups", type_of(GroupCounts)),
    "unusual_rows_": OrNull(Array("unusual", "i")),
    "unusual_rows": ("_unusual_rows", type_of(UnusualRows | None)),
}
_MEANS: Fields = {"mean_": _BY_COLUMN, "scale_": _BY_COLUMN}
_IMPUTING: Fields = _MEANS | {
    "uncertainty": ("_uncertainty", type_of(FactorUncertainty | NormalPosterior | None)),
    "samplers": ("_samplers", type_of(Samplers | None)),
}
_LINEAR: Fields = {
    "mean_": Array("expanded"),
    "scale_": Array("expanded"),
    "components_": Array("components expanded"),
}
_COMPONENTS: Fields = _LINEAR | {
    "explained_variance_": _BY_COMPONENT,
    "explained_variance_ratio_": _BY_COMPONENT,
}
_SPARSITY: Fields = {
    "n_nonzero_": Array("components", "i"),
    "selected_features_": ListOf(ListOf(_TEXT)),
    "penalty_": _NUMBER,
}

_OPTIONS = (
    "n_components method kinds robust censored_below censored_above holes penalty center scale tol "
    "max_iter random_state n_jobs verbose absent"
)


class Schema(NamedTuple):
    """What a file holds of one estimator. An attribute that is null there is left unset."""

    parameters: Record
    state: Record


def _schema(own_options: str, state: Fields) -> Schema:
    options: Fields = dict.fromkeys(f"{_OPTIONS} {own_options}".split(), Option())
    return Schema(Record(dict, options), Record(dict, state))


SCHEMAS = {
    "LowRankClassifier": _schema(
        "noise max_rank nonlinear class_weight time periods",
        _COMPLETING | _MEANS | predictors.CLASSIFIER,
    ),
    "LowRankImputer": _schema(
        "noise max_rank nonlinear time periods max_gap", _COMPLETING | _IMPUTING
    ),
    "LowRankRegressor": _schema(
        "noise max_rank nonlinear target_kind time periods",
        _COMPLETING | _MEANS | predictors.REGRESSOR,
    ),
    "PCA": _schema("noise max_rank", _COMPLETING | _COMPONENTS),
    "PCR": _schema(
        "noise max_rank alpha target_kind time periods", _COMPLETING | _LINEAR | predictors.PCR
    ),
    "SparsePCA": _schema("n_nonzero objective", _EVERY | _COMPONENTS | _SPARSITY),
}
