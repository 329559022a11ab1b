"""The model format: every key that a file holds, its type, and where it goes in memory.

The keys are the format. If an attribute is renamed, keep its key and give the new name beside it.
A new key needs a migration, which says what older files mean by its absence.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rankfill._classification.classification import Classification, HeldOutClasses
from rankfill._classification.confidence import Confidence
from rankfill._classification.curves import ClassCurve
from rankfill._kinds import Category, Coding, Levels, Scales, Support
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
from rankfill._model.dynamics import Dynamics, Motions
from rankfill._model.hole_curve import HoleCurve
from rankfill._model.labels import LabelLaw
from rankfill._model.local import LocalCorrection
from rankfill._model.mixtures import Mixtures
from rankfill._model.parameters import FactorUncertainty, NormalPosterior
from rankfill._model.relations import Relations
from rankfill._model.screen import Screen
from rankfill._model.surface import Basis, Coordinates, Surface
from rankfill._model_file.habits import FileHabits
from rankfill._model_file.types import (
    Apart,
    Array,
    ByPosition,
    ListOf,
    Number,
    OneOf,
    Option,
    OrNull,
    Plain,
    Record,
    Type,
)
from rankfill._observed.limits import Limits
from rankfill._regression.leverage import Leverage
from rankfill._regression.predictor import Curve, Predictor
from rankfill._regression.unusual import UnusualTargets
from rankfill._types import Floats
from rankfill._validation.groups import GroupCounts
from rankfill._validation.unusual import UnusualRows

VERSION = 3

_NUMBER, _WHOLE, _FLAG, _TEXT = Number(), Plain(int), Plain(bool), Plain(str)
_BY_COLUMN, _BY_TARGET, _BY_COMPONENT = Array("columns"), Array("targets?"), Array("components")


def _factor_model(
    weights: Floats, noise: Floats, covariances: FullCovariances | DiagonalCovariances
) -> FactorModel:
    # Kernels do not check their indices.
    if covariances.total(noise).shape != (weights.shape[1],) * 2:
        raise ValueError("The covariances do not fit the weights")
    return FactorModel.standard(weights, noise, covariances)


def _low_rank_model(coding: Coding | None, units: Units, **rest: Any) -> LowRankModel:
    coding = coding or Coding.real(units.shift.size)
    if coding.sources.size != units.shift.size:
        raise ValueError("The kinds do not fit the working columns")
    if (screen := rest["screen"]) and screen.units.modelled.sum() != screen.factors.noise.size:
        raise ValueError("The screen does not fit its columns")
    if local := rest["local"]:
        starts = local.mixtures.starts
        if starts[0] or starts[-1] != local.mixtures.counts.size or (np.diff(starts) < 1).any():
            raise ValueError("The mixtures do not fit their components")
    return LowRankModel(coding, units, **rest)


def _surface(coordinates: Coordinates, basis: Basis, **rest: Any) -> Surface:
    count, (d, scores) = basis.weights.size, coordinates.axes.shape
    if (
        coordinates.columns.size + scores != count
        or not np.isin(coordinates.columns, np.arange(d)).all()
        or len(rest["coefficients"]) != count + basis.knots.size + basis.landmarks.shape[1]
    ):
        raise ValueError("The surface does not fit its columns")
    return Surface(coordinates, basis, **rest)


_ERROR_LAW = Record(ErrorLaw, {"quantiles": Array("levels"), "rms": _NUMBER})
_RATIO_LAW = Record(RatioLaw, {"scale": _NUMBER, "denominator_dof": _NUMBER})
_SCALES = Record(
    Scales, dict.fromkeys(["side", "origin", "first_knot", "last_knot", "smearing"], _BY_COLUMN)
)
_LEVELS = Record(Levels, {"columns": Array("values", "i"), "values": Array("values")})
_SUPPORT = Record(
    Support,
    dict.fromkeys(["low", "high", "floor"], _BY_COLUMN)
    | {"rounded": Array("columns", "b"), "levels": _LEVELS},
)
_CATEGORY = Record(
    Category,
    {
        "column": _WHOLE,
        "n_modelled": _WHOLE,
        "has_pool": _FLAG,
        "shares": ListOf(_NUMBER, np.array),
        "classes": ListOf(_WHOLE, np.array),
    },
)
_CODING = Record(
    Coding,
    {
        "kinds": ListOf(_TEXT),
        "scales": _SCALES,
        "support": _SUPPORT,
        "categories": ListOf(_CATEGORY),
        "labels": ByPosition(ListOf(_TEXT)),
    },
)
_UNITS = Record(
    Units,
    dict.fromkeys(["shift", "scale", "n_cells"], Array("working"))
    | {"modelled": Array("working", "b")},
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
_LABEL_LAW = Record(
    LabelLaw,
    dict.fromkeys(
        ["discriminant", "linear", "local", "wrong_share", "baseline_wrong_share"], _NUMBER
    ),
)
_RELATIONS = OrNull(
    Apart(
        Record(
            Relations,
            {
                "columns": Array("related", "i"),
                "shift": Array("related"),
                "scale": Array("related"),
                "coefficients": Array("relations related"),
                "constants": Array("relations"),
                "noise": Array("relations"),
                "broken_shares": Array("relations"),
            },
        ),
        "related relations",
    )
)
_SCREEN = Record(
    Screen,
    {
        "scales": _SCALES,
        "units": _UNITS,
        "factors": Record(
            FactorModel.standard, {"weights": Array("screened scores"), "noise": Array("screened")}
        ),
        "limits": Array("sides screened"),
        "row_limit": _NUMBER,
        "states": Array("columns sides ends"),
        "trusted": Array("columns", "b"),
        "active": Array("columns", "b"),
        "relations": _RELATIONS,
    },
)
_HOLE_CURVE = Record(
    HoleCurve,
    dict.fromkeys(["centre", "softness"], Array("working"))
    | {"floor": _NUMBER, "is_shared": _FLAG},
)
_MIXTURES = Record(
    Mixtures,
    {
        "starts": Array("mixture_ends", "i"),
        "counts": Array("clusters"),
        "means": Array("clusters modelled"),
        "covariances": Array("clusters modelled modelled"),
    },
)
_DYNAMICS = Record(
    Dynamics,
    {
        "motions": Record(
            Motions,
            {
                "own": Array("modelled motion"),
                "residual": Array("modelled motion"),
                "partners": Array("modelled partners", "i"),
                "slopes": Array("modelled partners"),
                "doubts": Array("modelled"),
                "correlation": Array("modelled modelled"),
            },
        ),
        "step": _NUMBER,
        "reach": _WHOLE,
        "is_causal": _FLAG,
        "by_column": Array("estimates modelled"),
        "by_gap": Array("estimates gap_classes"),
        "limits": Array("sides modelled"),
        "errors": _ERROR_LAW,
    },
)
_MODEL = Record(
    _low_rank_model,
    {
        "coding": OrNull(_CODING),
        "units": _UNITS,
        "factors": _FACTORS,
        "calibration": _CALIBRATION,
        "labels": _LABEL_LAW,
        "row_noise": _FLAG,
        "bounds_linear": _FLAG,
        "screen": OrNull(_SCREEN),
        "screens": _FLAG,
        "hole_curve": OrNull(_HOLE_CURVE),
        "local": OrNull(
            Record(LocalCorrection, {"mixtures": _MIXTURES, "weights": Array("modelled")})
        ),
        "dynamics": OrNull(_DYNAMICS),
        "relations": _RELATIONS,
    },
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

_BASIS = Record(
    Basis,
    {
        "ends": Array("sides coordinates"),
        "knots": Array("coordinates knots"),
        "landmarks": Array("coordinates landmarks"),
        "weights": Array("coordinates"),
    },
)
_SURFACE = Apart(
    Record(
        _surface,
        {
            "coordinates": Record(
                Coordinates, {"columns": Array("chosen", "i"), "axes": Array("modelled summaries")}
            ),
            "basis": _BASIS,
            "coefficients": Array("functions outputs"),
            "intercepts": Array("outputs"),
            "steepness": Array("coordinates"),
        },
    ),
    "chosen summaries coordinates landmarks functions",
)
_CONTINUED = {"surface": _SURFACE, "trends": Array("sides coordinates outputs")}
_CURVE = Record(
    Curve,
    _CONTINUED | dict.fromkeys(["shift", "weight", "usual_distance", "signal"], _NUMBER),
)
_LEVERAGE = OrNull(
    Record(
        Leverage,
        {
            "axes": Array("modelled regressors"),
            "precisions": Array("targets regressors"),
        }
        | dict.fromkeys(["usual", "variances"], Array("targets")),
    )
)
_PREDICTOR = Record(
    Predictor,
    {
        "slopes": Array("targets expanded"),
        "at_mean": Array("targets"),
        "errors": ListOf(_TARGET_ERRORS),
        "curves": ListOf(OrNull(_CURVE)),
        "leverage": _LEVERAGE,
        "floors": OrNull(Array("targets")),
    },
)
_CONFIDENCE = Record(
    Confidence,
    {"shares": Array("classes")} | dict.fromkeys(["reserve", "sharpness", "thinness"], _NUMBER),
)
_CLASSIFICATION = Record(
    Classification,
    {
        "slopes": Array("classes expanded"),
        "at_mean": Array("classes"),
        "confidence": _CONFIDENCE,
        "curve": OrNull(
            Record(ClassCurve, _CONTINUED | {"confidence": _CONFIDENCE, "weight": _NUMBER})
        ),
        "held_out": Record(
            HeldOutClasses,
            {
                "rows": Array("predictions", "i"),
                "classes": Array("predictions", "i"),
                "probabilities": Array("predictions classes"),
            },
        ),
    },
)

_FILE_HABITS = Record(
    FileHabits,
    {
        "na": ListOf(_TEXT),
        "empty_is_censored": _FLAG,
        "empty_columns": ListOf(_TEXT),
        "series": OrNull(_TEXT),
    },
)

_Fields = dict[str, Type | tuple[str, Type]]

_EVERY: _Fields = {
    "n_features_in_": _WHOLE,
    "feature_names_in_": OrNull(ListOf(_TEXT, partial(np.array, dtype=object))),
    "column_labels": ("_column_labels", OrNull(ListOf(_TEXT))),
    "model": ("_model", _MODEL),
    "limits": ("_limits", OrNull(Record(Limits, {"below": _BY_COLUMN, "above": _BY_COLUMN}))),
    "file": ("_file", OrNull(_FILE_HABITS)),
    "n_components_": _WHOLE,
    "n_iter_": _WHOLE,
    "converged_": _FLAG,
}
_COMPLETING: _Fields = _EVERY | {
    "rank_": _WHOLE,
    "noise_": _BY_COLUMN,
    "heldout_rmse_": _NUMBER,
    "heldout_baseline_rmse_": _NUMBER,
    "unknown_share": ("_unknown_share", _NUMBER),
    "rmse_without_outliers": ("_rmse_without_outliers", OrNull(Array("rmse_and_baseline"))),
    "groups": ("_groups", _GROUPS),
    "unusual_rows_": OrNull(Array("unusual", "i")),
    "unusual_rows": ("_unusual_rows", OrNull(_UNUSUAL_ROWS)),
}
_MEANS: _Fields = {"mean_": _BY_COLUMN, "scale_": _BY_COLUMN}
_IMPUTING: _Fields = _MEANS | {"uncertainty": ("_uncertainty", OrNull(_UNCERTAINTY))}
_CLASSIFYING: _Fields = _MEANS | {
    "classes_": Option(),
    "classification": ("_classification", _CLASSIFICATION),
    "feature_importances_": _BY_COLUMN,
    "cv_accuracy_": _NUMBER,
    "cv_log_loss_": _NUMBER,
    "target_names_": ListOf(_TEXT),
}
_LINEAR: _Fields = {
    "mean_": Array("expanded"),
    "scale_": Array("expanded"),
    "components_": Array("components expanded"),
}
_COMPONENTS: _Fields = _LINEAR | {
    "explained_variance_": _BY_COMPONENT,
    "explained_variance_ratio_": _BY_COMPONENT,
}
_TARGETS: _Fields = {
    "predicts_logs": ("_predicts_logs", _FLAG),
    "cv_r2_": _BY_TARGET,
    "cv_rmse_": _BY_TARGET,
    "cv_rows": ("_cv_rows", OrNull(Array("predictions", "i"))),
    "cv_observed_": Array("predictions targets?"),
    "cv_predicted_": Array("predictions targets?"),
    "target_names_": ListOf(_TEXT),
    "unusual_targets_": OrNull(Array("far_rows", "i")),
    "unusual_targets": ("_unusual_targets", OrNull(_UNUSUAL_TARGETS)),
}
_REGRESSION: _Fields = _LINEAR | {
    "coef_": Array("targets? expanded"),
    "coef_se_": Array("targets? expanded"),
    "intercept_": _BY_TARGET,
    "alpha_": _BY_TARGET,
    "cv_curve_": Array("counts"),
    "target_errors": ("_errors", ListOf(_TARGET_ERRORS)),
    "leverage": ("_leverage", _LEVERAGE),
}
_CURVES: _Fields = _MEANS | {
    "predictor": ("_predictor", _PREDICTOR),
    "feature_importances_": _BY_COLUMN,
}
_SPARSITY: _Fields = {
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


def _schema(own_options: str, state: _Fields) -> Schema:
    options = dict.fromkeys(f"{_OPTIONS} {own_options}".split(), Option())
    return Schema(Record(dict, options), Record(dict, state))


SCHEMAS = {
    "LowRankClassifier": _schema("noise max_rank nonlinear time", _COMPLETING | _CLASSIFYING),
    "LowRankImputer": _schema("noise max_rank nonlinear time", _COMPLETING | _IMPUTING),
    "LowRankRegressor": _schema(
        "noise max_rank nonlinear target_kind time", _COMPLETING | _TARGETS | _CURVES
    ),
    "PCA": _schema("noise max_rank", _COMPLETING | _COMPONENTS),
    "PCR": _schema("noise max_rank alpha target_kind time", _COMPLETING | _TARGETS | _REGRESSION),
    "SparsePCA": _schema("n_nonzero objective", _EVERY | _COMPONENTS | _SPARSITY),
}
