"""Rewrite an older file's contents in today's format, so that it gives the answers it gave."""

from typing import Any

import numpy as np

from rankfill._model_file.types import Array, Store


def migrated(header: dict[str, Any], store: Store) -> dict[str, Any]:
    """Return the header in today's format. The `store` gets the arrays that this needs."""
    if header["version"] == 1:
        header = _from_version_1(header)
    return _from_version_2(header, store) if header["version"] == 2 else header


def _from_version_2(header: dict[str, Any], store: Store) -> dict[str, Any]:
    """Every key that version 3 adds gets the value that version 2 implied."""

    def stored(array: Any) -> Any:
        return Array("").write(array, store)

    state = header["state"]
    model, screen = state["model"], state["model"]["screen"]
    for units in (part["units"] for part in (model, screen) if part):
        unknown = store.arrays[units.pop("unknown")["array"]]
        units["n_cells"] = stored(np.where(unknown, 0, np.inf))
    for category in model["coding"]["categories"] if model["coding"] else ():
        category["has_pool"] = False
    model["relations"] = None
    if screen:
        none = np.zeros(state["n_features_in_"], bool)
        screen["states"] = stored(np.full((none.size, 2, 2), np.nan))
        screen |= {"trusted": stored(none), "active": stored(~none), "relations": None}
    if "rank_" in state:
        state["rmse_without_outliers"] = None
    if "target_errors" in state:
        state["leverage"] = None
    curves = [state["classification"]["curve"]] if "classification" in state else []
    if "predictor" in state:
        state["predictor"] |= {"leverage": None, "floors": None}
        curves += state["predictor"]["curves"]
    for curve in filter(None, curves):
        surface = curve["surface"]
        ends, levels = (
            store.arrays[own["array"]] for own in (surface["basis"]["ends"], surface["intercepts"])
        )
        curve["trends"] = stored(np.zeros(ends.shape + levels.shape))
    return header | {"version": 3}


def _from_version_1(header: dict[str, Any]) -> dict[str, Any]:
    """Every key that version 2 adds, option or state, gets the value that version 1 implied."""
    state = _untagged(header["state"])
    state["feature_names_in_"] = state.get("feature_names_in_", {"objects": None})["objects"]
    state["column_labels"] = state["limits"] = state["file"] = None
    parameters = header["parameters"] | {"kinds": "real", "robust": False, "holes": "random"}
    parameters |= {"censored_below": None, "censored_above": None}
    if header["estimator"] in ("LowRankImputer", "PCR"):
        parameters["time"] = None
    state["model"] = model = state.pop("_model")
    if "_errors" in state:
        state["target_errors"] = state.pop("_errors")
        state |= {"unusual_targets_": None, "unusual_targets": None, "predicts_logs": False}
        state["cv_rows"], parameters["target_kind"] = None, "real"
    if "rank_" in state:
        state |= {"unusual_rows_": None, "unusual_rows": None, "unknown_share": 0.0}
        state["groups"] = {"n_groups": 0, "n_replicates": 0}
    if header["estimator"] == "LowRankImputer":
        state["uncertainty"], parameters["nonlinear"] = None, False
    model |= {"coding": None, "row_noise": False, "bounds_linear": False}
    model |= {"screen": None, "screens": False, "hole_curve": None, "local": None, "dynamics": None}
    model["labels"] = {"discriminant": 0.5, "linear": 0.5, "local": 0.0}
    model["labels"] |= {"wrong_share": "nan", "baseline_wrong_share": "nan"}
    model["calibration"] |= {"growth": 0.0, "blind_factor": 1.0}
    factors = model["factors"]
    factors["covariances"] = {"full": {"lower": factors["covariances"]}}
    # The scores of a finished model are standard.
    del factors["score_mean"], factors["score_covariance"]
    for law in (model["calibration"]["t2"], model["calibration"]["residual"]):
        law["denominator_dof"] = law.pop("evenness")
    return header | {"version": 2, "parameters": parameters, "state": state}


def _untagged(data: Any) -> Any:
    """Version 1 wraps each record with the name of its class."""
    match data:
        case {"record": _, "fields": fields}:
            return _untagged(fields)
        case dict():
            return {key: _untagged(value) for key, value in data.items()}
        case list():
            return [_untagged(item) for item in data]
    return data
