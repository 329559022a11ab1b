"""What a model file holds of PCR, the regressor and the classifier, beside their completion."""

from typing import Any

import numpy as np

from rankfill._distribution.calibration import TargetErrors
from rankfill._model_file.types import (
    Array,
    Fields,
    ListOf,
    Number,
    Option,
    OrNull,
    Plain,
    Store,
    type_of,
)
from rankfill._supervised.classification.classification import Classification
from rankfill._supervised.regression.leverage import Leverage
from rankfill._supervised.regression.predictor import Predictor
from rankfill._supervised.regression.unusual import UnusualTargets

CLASSIFIER: Fields = {
    "classes_": Option(),
    "classification": ("_classification", type_of(Classification)),
    "feature_importances_": Array("columns"),
    "cv_accuracy_": Number(),
    "cv_log_loss_": Number(),
    "target_names_": ListOf(Plain(str)),
}
_TARGETS: Fields = {
    "predicts_logs": ("_predicts_logs", Plain(bool)),
    "cv_r2_": Array("targets?"),
    "cv_rmse_": Array("targets?"),
    "cv_rows": ("_cv_rows", OrNull(Array("predictions", "i"))),
    "cv_observed_": Array("predictions targets?"),
    "cv_predicted_": Array("predictions targets?"),
    "target_names_": ListOf(Plain(str)),
    "unusual_targets_": OrNull(Array("far_rows", "i")),
    "unusual_targets": ("_unusual_targets", type_of(UnusualTargets | None)),
}
PCR: Fields = _TARGETS | {
    "coef_": Array("targets? expanded"),
    "coef_se_": Array("targets? expanded"),
    "intercept_": Array("targets?"),
    "alpha_": Array("targets?"),
    "cv_curve_": Array("counts"),
    "target_errors": ("_errors", ListOf(type_of(TargetErrors))),
    "leverage": ("_leverage", type_of(Leverage | None)),
}
REGRESSOR: Fields = _TARGETS | {
    "predictor": ("_predictor", type_of(Predictor)),
    "feature_importances_": Array("columns"),
}


def rewrite_predictor(state: dict[str, Any], store: Store) -> None:
    """Take those keys from version 2 to version 3."""
    if "target_errors" in state:
        state["leverage"] = None
    curves = [state["classification"]["curve"]] if "classification" in state else []
    if "predictor" in state:
        state["predictor"] |= {"leverage": None, "floors": None}
        curves += state["predictor"]["curves"]
    for curve in filter(None, curves):
        surface = curve["surface"]
        shape = store.get(surface["basis"]["ends"]).shape + store.get(surface["intercepts"]).shape
        curve["trends"] = store.put(np.zeros(shape))
