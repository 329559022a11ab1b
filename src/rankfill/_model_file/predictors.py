"""What a model file holds of PCR, the regressor and the classifier, beside their completion."""

from typing import Any

import numpy as np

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
from rankfill._supervised.classification.classify import Classification
from rankfill._supervised.regression.predictor import Predictor
from rankfill._supervised.regression.scoring import UnusualTargets

CLASSIFIER: Fields = {
    "classes_": Option(),
    "classification": ("_classification", type_of(Classification)),
    "feature_importances_": Array("columns"),
    "cv_accuracy_": Number(),
    "cv_log_loss_": Number(),
    "target_names_": ListOf(Plain(str)),
}
_TARGETS: Fields = {
    "predictor": ("_predictor", type_of(Predictor)),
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
}
REGRESSOR: Fields = _TARGETS | {"feature_importances_": Array("columns")}

Data = dict[str, Any]


def rewrite_predictor(state: Data, store: Store) -> None:
    """Take those keys from version 2 to version 3."""
    if "target_errors" in state:
        slopes = np.atleast_2d(store.get(state["coef_"]))
        intercepts = Array("targets?").read(state["intercept_"], store)
        state["predictor"] = {
            "slopes": store.put(slopes),
            "at_mean": store.put(intercepts + slopes @ store.get(state["mean_"])),
            "errors": state.pop("target_errors"),
            "curves": [None] * len(slopes),
        }
    if "predictor" in state:
        state["predictor"] = _predictor(state["predictor"], store)
        state["predictor"]["are_logs"] = state.pop("predicts_logs")
    if old := state.get("classification"):
        held = old["held_out"]
        state["classification"] = {f"cv_{key}": values for key, values in held.items()} | {
            "shares": old["confidence"]["shares"],
            "blend": _blend(old, old["curve"], store),
            "accuracy": state["cv_accuracy_"],
            "log_loss": state["cv_log_loss_"],
        }


def _predictor(old: Data, store: Store) -> Data:
    """In version 2 only a curve was standardised, and it had a shift of its own."""
    units = np.array([float(errors["unit"]) for errors in old["errors"]])
    slopes, at_mean = store.get(old["slopes"]) / units[:, None], store.get(old["at_mean"])
    shifts, blends = at_mean.copy(), []
    for i, curve in enumerate(old["curves"]):
        shifts[i] = curve["shift"] if curve else at_mean[i]
        linear = {"slopes": slopes[[i]], "at_mean": (at_mean - shifts)[[i]] / units[i]}
        blends.append(_blend({key: store.put(each) for key, each in linear.items()}, curve, store))
    return {
        "blends": blends,
        "shifts": store.put(shifts),
        "units": store.put(units),
        "errors": [
            {
                "base": each["base"],
                "hole_factor": each["slope"],
                "distribution": each["law"],
                "drift": 0.0,
            }
            for each in old["errors"]
        ],
        "leverage": None,
        "floors": store.put(np.full(units.size, np.nan)),
    }


def _blend(linear: Data, curve: Data | None, store: Store) -> Data:
    learner = {"slopes": linear["slopes"], "at_mean": linear["at_mean"]}
    members = [_member({"LinearModel": learner}, linear)]
    if curve:
        kernel = curve["surface"]
        shape = store.get(kernel["basis"]["ends"]).shape + store.get(kernel["intercepts"]).shape
        kernel["tail_slopes"] = store.put(np.zeros(shape))
        kernel["mean_squared_slopes"] = kernel.pop("steepness")
        kernel["usual_distance"] = curve.get("usual_distance", 0.0)
        kernel["signal_variance"] = curve.get("signal", 0.0)
        members.append(_member({"KernelModel": kernel}, curve))
    return {"members": members, "missingness": None}


def _member(learner: Data, old: Data) -> Data:
    if calibration := old.get("confidence"):
        names = {"reserve": "smoothing", "sharpness": "slope", "thinness": "attenuation"}
        calibration = {names.get(key, key): value for key, value in calibration.items()}
    return {"learner": learner, "calibration": calibration, "weight": old.get("weight", 1.0)}
