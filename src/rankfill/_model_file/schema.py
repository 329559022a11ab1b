"""The model format: every key that a file holds, its type, and where it goes in memory.

The keys are the format. If an attribute is renamed, keep its key and give the new name beside it.
A new key needs a migration, which says what older files mean by its absence.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from rankfill._model import (
    Calibration,
    DiagonalCovariances,
    ErrorLaw,
    FactorModel,
    FullCovariances,
    LowRankModel,
    RatioLaw,
    TargetErrors,
    Units,
)
from rankfill._model.parameters import FactorUncertainty, NormalPosterior
from rankfill._model_file.types import (
    Array,
    ListOf,
    Number,
    OneOf,
    Option,
    OrNull,
    Plain,
    Record,
    Type,
)
from rankfill._regression.unusual import UnusualTargets
from rankfill._types import Floats
from rankfill._validation.groups import GroupCounts
from rankfill._validation.unusual import UnusualRows

VERSION = 2

_NUMBER, _WHOLE, _FLAG, _TEXT = Number(), Plain(int), Plain(bool), Plain(str)
_BY_COLUMN, _BY_TARGET, _BY_COMPONENT = Array("columns"), Array("targets?"), Array("components")


def _factor_model(
    weights: Floats, noise: Floats, covariances: FullCovariances | DiagonalCovariances
) -> FactorModel:
    # Kernels do not check their indices.
    if covariances.total(noise).shape != (weights.shape[1],) * 2:
        raise ValueError("The covariances do not fit the weights")
    return FactorModel.standard(weights, noise, covariances)


_ERROR_LAW = Record(ErrorLaw, {"quantiles": Array("levels"), "rms": _NUMBER})
_RATIO_LAW = Record(RatioLaw, {"scale": _NUMBER, "denominator_dof": _NUMBER})
_UNITS = Record(
    Units,
    {
        "shift": _BY_COLUMN,
        "scale": _BY_COLUMN,
        "modelled": Array("columns", "b"),
        "unknown": Array("columns", "b"),
    },
)
_COVARIANCES = OneOf(
    {
        "full": Record(FullCovariances, {"lower": Array("modelled packed")}),
        "diagonal": Record(
            DiagonalCovariances,
            {"axes": Array("weights axes"), "variances": Array("modelled axes")},
        ),
    }
)
_FACTORS = Record(
    _factor_model,
    {"weights": Array("modelled weights"), "noise": Array("modelled"), "covariances": _COVARIANCES},
)
_CALIBRATION = Record(
    Calibration,
    {"cells": _ERROR_LAW, "t2": _RATIO_LAW, "residual": _RATIO_LAW}
    | dict.fromkeys(["row_effect", "growth", "blind_factor"], _NUMBER),
)
_MODEL = Record(
    LowRankModel,
    {"units": _UNITS, "factors": _FACTORS, "calibration": _CALIBRATION, "row_noise": _FLAG},
)
_TARGET_ERRORS = Record(
    TargetErrors, {"unit": _NUMBER, "base": _NUMBER, "slope": _NUMBER, "law": _ERROR_LAW}
)
_GROUPS = Record(GroupCounts, {"n_groups": _WHOLE, "n_replicates": _WHOLE})
_UNUSUAL_ROWS = Record(
    UnusualRows,
    {
        "rows": Array("unusual", "i"),
        "excess": Array("unusual statistics"),
        "columns": Array("unusual named", "i"),
        "laws": ListOf(_RATIO_LAW),
    },
)
_UNUSUAL_TARGETS = Record(
    UnusualTargets,
    dict.fromkeys(["rows", "targets"], Array("far", "i"))
    | dict.fromkeys(["observed", "predicted", "distances"], Array("far")),
)
_UNCERTAINTY = OneOf(
    {
        "factors": Record(
            FactorUncertainty, dict.fromkeys(["inflation", "dof"], Array("modelled"))
        ),
        "normal": Record(
            NormalPosterior,
            {
                "order": Array("modelled", "i"),
                "root": Array("modelled modelled"),
                "spreads": Array("spreads"),
            }
            | dict.fromkeys(["mean", "counts", "dof"], Array("modelled")),
        ),
    }
)

_Fields = dict[str, Type | tuple[str, Type]]

_EVERY: _Fields = {
    "n_features_in_": _WHOLE,
    "feature_names_in_": OrNull(ListOf(_TEXT, partial(np.array, dtype=object))),
    "column_labels": ("_column_labels", OrNull(ListOf(_TEXT))),
    "model": ("_model", _MODEL),
    "n_components_": _WHOLE,
    "mean_": _BY_COLUMN,
    "scale_": _BY_COLUMN,
    "n_iter_": _WHOLE,
    "converged_": _FLAG,
}
_COMPLETING: _Fields = _EVERY | {
    "rank_": _WHOLE,
    "noise_": _BY_COLUMN,
    "heldout_rmse_": _NUMBER,
    "heldout_baseline_rmse_": _NUMBER,
    "unknown_share": ("_unknown_share", _NUMBER),
    "groups": ("_groups", _GROUPS),
    "unusual_rows_": OrNull(Array("unusual", "i")),
    "unusual_rows": ("_unusual_rows", OrNull(_UNUSUAL_ROWS)),
}
_IMPUTING: _Fields = {"uncertainty": ("_uncertainty", OrNull(_UNCERTAINTY))}
_COMPONENTS: _Fields = {
    "components_": Array("components columns"),
    "explained_variance_": _BY_COMPONENT,
    "explained_variance_ratio_": _BY_COMPONENT,
}
_REGRESSION: _Fields = {
    "components_": Array("components columns"),
    "coef_": Array("targets? columns"),
    "coef_se_": Array("targets? columns"),
    "intercept_": _BY_TARGET,
    "alpha_": _BY_TARGET,
    "cv_r2_": _BY_TARGET,
    "cv_rmse_": _BY_TARGET,
    "cv_curve_": Array("counts"),
    "cv_observed_": Array("predictions targets?"),
    "cv_predicted_": Array("predictions targets?"),
    "target_names_": ListOf(_TEXT),
    "target_errors": ("_errors", ListOf(_TARGET_ERRORS)),
    "unusual_targets_": OrNull(Array("far_rows", "i")),
    "unusual_targets": ("_unusual_targets", OrNull(_UNUSUAL_TARGETS)),
}
_SPARSITY: _Fields = {
    "n_nonzero_": Array("components", "i"),
    "selected_features_": ListOf(ListOf(_TEXT)),
    "penalty_": _NUMBER,
}

_OPTIONS = (
    "n_components method penalty center scale tol max_iter random_state n_jobs verbose absent"
)


class Schema(NamedTuple):
    """What a file holds of one estimator. An attribute that is null there is left unset."""

    parameters: Record
    state: Record


def _schema(own_options: str, state: _Fields) -> Schema:
    options = dict.fromkeys(f"{_OPTIONS} {own_options}".split(), Option())
    return Schema(Record(dict, options), Record(dict, state))


SCHEMAS = {
    "LowRankImputer": _schema("noise max_rank", _COMPLETING | _IMPUTING),
    "PCA": _schema("noise max_rank", _COMPLETING | _COMPONENTS),
    "PCR": _schema("noise max_rank alpha", _COMPLETING | _REGRESSION),
    "SparsePCA": _schema("n_nonzero objective", _EVERY | _COMPONENTS | _SPARSITY),
}
