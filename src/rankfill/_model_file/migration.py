"""Rewrite an older file's contents in today's format, so that it gives the answers it gave."""

from typing import Any

import numpy as np

from rankfill._model_file.dynamics import rewritten_dynamics
from rankfill._model_file.predictors import rewrite_predictor
from rankfill._model_file.types import Store, type_of
from rankfill._table.kinds import Coding


def migrated(header: dict[str, Any], store: Store) -> dict[str, Any]:
    """Return the header in today's format. The `store` gets the arrays that this needs."""
    if header["version"] == 1:
        header = _from_version_1(header)
    return _from_version_2(header, store) if header["version"] == 2 else header


def _from_version_2(header: dict[str, Any], store: Store) -> dict[str, Any]:
    """Every key that version 3 adds gets the value that version 2 implied."""
    state = header["state"]
    model, d = state["model"], state["n_features_in_"]
    model["coding"] = model["coding"] or type_of(Coding).write(Coding.real(d), store)
    _rename(model["coding"], scales="transforms")
    model["coding"] |= {"dates": [], "identifiers": []}
    state["date_formats"] = None
    for category in model["coding"]["categories"]:
        category |= {"has_pool": False, "classes": store.put(np.array(category["classes"]))}
    _rewrite_columns(model, store)
    model["parts"], state["steps"] = _parts(model, d, store), []
    _rename(model["calibration"], blind_factor="inflation")
    _rename(model["labels"], wrong_share="error_rate", baseline_wrong_share="baseline_error_rate")
    if unusual := state.get("unusual_rows"):
        _rename(unusual, laws="distributions")
    state["weighting"] = None
    if header["estimator"] == "LowRankClassifier":
        header["parameters"]["class_weight"] = None
    if "rank_" in state:
        state["rmse_without_outliers"] = None
    if header["estimator"] == "LowRankImputer":
        header["parameters"]["max_gap"] = None
        state["samplers"] = None
    if uncertainty := state.get("uncertainty"):
        _rename(uncertainty, factors="FactorUncertainty", normal="NormalPosterior")
    if habits := state["file"]:
        habits["na"] = [{"text": t, "pattern": None, "of_samples": False} for t in habits["na"]]
        habits |= {"group": None, "skip_rules": []}
    rewrite_predictor(state, store)
    if "time" in header["parameters"]:
        header["parameters"]["periods"] = "auto"
    return header | {"version": 3}


def _parts(model: dict[str, Any], d: int, store: Store) -> list[dict[str, Any]]:
    """Version 2 has a key for each stage."""
    parts, is_on, label_weight = [], model.pop("screens"), model["labels"].pop("local")
    model["labels"]["linear"] += label_weight
    if detector := model.pop("screen"):
        _rewrite_columns(detector, store)
        _rename(detector, scales="transforms")
        detector |= {"trusted": store.put(np.zeros(d, bool)), "active": store.put(np.ones(d, bool))}
        detector |= {"states": store.put(np.full((d, 2, 2), np.nan)), "relations": None}
        parts.append({"Detector": detector | {"is_on": is_on}})
    if curve := model.pop("hole_curve"):
        parts.append({"MissingnessCurve": curve})
    if local := model.pop("local"):
        blend = {"name": "Gaussian mixtures", "expert": {"Mixtures": local["mixtures"]}}
        parts.append({"Blend": blend | {"weights": local["weights"], "label_weight": label_weight}})
    if dynamics := model.pop("dynamics"):
        parts.append({"Dynamics": rewritten_dynamics(dynamics, store)})
    return parts


def _rewrite_columns(model: dict[str, Any], store: Store) -> None:
    """Rewrite the units and the factors, whose scores were always standard."""
    units, factors = model["units"], model["factors"]
    units["n_cells"] = store.put(np.where(store.get(units.pop("unknown")), 0, np.inf))
    d, size = store.get(factors["weights"]).shape
    exact = {"full": {"lower": store.put(np.zeros((d, size * (size + 1) // 2)))}}
    covariances = factors.setdefault("covariances", exact)
    _rename(covariances, full="FullCovariances", diagonal="DiagonalCovariances")
    factors["score_mean"] = store.put(np.zeros(size - 1))
    factors["score_covariance"] = store.put(np.eye(size - 1))


def _rename(record: dict[str, Any], **names: str) -> None:
    for old in names.keys() & record.keys():
        record[names[old]] = record.pop(old)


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
