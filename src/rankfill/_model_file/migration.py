"""Rewrite the header of an older file as that of today's format. The arrays stay as they are."""

from typing import Any


def migrated(header: dict[str, Any]) -> dict[str, Any]:
    """Return the header in today's format."""
    return _from_version_1(header) if header["version"] == 1 else header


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
