"""Model files: a NumPy .npz archive of arrays, with one entry of JSON that ties them together.

Nothing in a file is ever run: it names only the classes listed here. docs/python.md gives the
format.
"""

import json
import os
import zipfile
import zlib
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

import rankfill
from rankfill._io.atomic import replacing
from rankfill._model import Calibration, ErrorLaw, FactorModel, LowRankModel, RatioLaw, Units
from rankfill._model.linear import TargetErrors

_FORMAT, _VERSION = "rankfill model", 1
_ESTIMATORS = ("LowRankImputer", "PCA", "PCR", "SparsePCA")
_PRIVATE_STATE = ("_model", "_errors")
# These tags and the classes' field names are part of the format. A new field needs a default.
_RECORDS: dict[str, Any] = {
    "calibration": Calibration,
    "error_law": ErrorLaw,
    "factor_model": FactorModel,
    "low_rank_model": LowRankModel,
    "ratio_law": RatioLaw,
    "target_errors": TargetErrors,
    "units": Units,
}
_TAGS = {record: tag for tag, record in _RECORDS.items()}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError)


def save(estimator: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to one file. A failure leaves any earlier file whole.

    Parameters
    ----------
    estimator : LowRankImputer, PCA, PCR or SparsePCA
    path : str or path
        Used as it is; no extension is added.
    """
    kind = type(estimator).__name__
    if kind not in _ESTIMATORS or type(estimator) is not getattr(rankfill, kind):
        raise ValueError(f"Cannot save a {kind}. Give a fitted {', '.join(_ESTIMATORS)}.")
    check_is_fitted(estimator)
    arrays: dict[str, Any] = {}
    state = {
        name: value
        for name, value in vars(estimator).items()
        if name in _PRIVATE_STATE or (name.endswith("_") and not name.startswith("_"))
    }
    header = {
        "format": _FORMAT,
        "version": _VERSION,
        "written_by": rankfill.__version__,
        "estimator": kind,
        "parameters": _encode_all(estimator.get_params(), arrays),
        "state": _encode_all(state, arrays),
        "output": getattr(estimator, "_sklearn_output_config", {}).get("transform"),
    }
    text = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, header=text, **arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that `save` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    LowRankImputer, PCA, PCR or SparsePCA
    """
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                header = json.loads(archive["header"].tobytes())
                if header["format"] != _FORMAT:
                    raise ValueError(header["format"])
                if header["version"] <= _VERSION and header["estimator"] in _ESTIMATORS:
                    return _rebuild(header, archive)
        except (*_DAMAGE, AttributeError, OSError) as error:
            raise ValueError(
                f"{path} is not a rankfill model file, or it is damaged. Give a file that "
                "rankfill.save or `rankfill fit` wrote, or fit the model again."
            ) from error
    raise ValueError(
        f"{path} was written by a newer rankfill ({header.get('written_by')}, file format "
        f"{header['version']}). Upgrade rankfill to open it."
    )


def _rebuild(header: dict[str, Any], archive: Any) -> Any:
    parameters = _decode_all(header["parameters"], archive)
    estimator = getattr(rankfill, header["estimator"])(**parameters)
    vars(estimator).update(_decode_all(header["state"], archive))
    check_is_fitted(estimator)
    if header["output"]:
        estimator.set_output(transform=header["output"])
    return estimator


def _encode_all(values: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> dict[str, Any]:
    return {name: _encode(value, arrays) for name, value in values.items()}


def _encode(value: Any, arrays: dict[str, NDArray[Any]]) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.random.Generator | np.random.RandomState):
        # The fit has used it up, and a fitted model draws nothing from it.
        return None
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if type(value) in _TAGS:
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
        return {"record": _TAGS[type(value)], "fields": _encode_all(parts, arrays)}
    array = np.asarray(value)
    if array.dtype == object and array.ndim == 1:
        return {"objects": _encode(array.tolist(), arrays)}
    if array.dtype == object:
        raise ValueError(f"Cannot save {value!r}. Give options as numbers, text or arrays.")
    key = f"array{len(arrays)}"
    arrays[key] = array
    return {"array": key}


def _decode_all(values: dict[str, Any], archive: Any) -> dict[str, Any]:
    return {name: _decode(value, archive) for name, value in values.items()}


def _decode(value: Any, archive: Any) -> Any:
    match value:
        case list():
            return [_decode(item, archive) for item in value]
        case {"tuple": items}:
            return tuple(_decode(items, archive))
        case {"objects": items}:
            return np.array(items, dtype=object)
        case {"array": key}:
            return archive[key]
        case {"record": tag, "fields": parts}:
            return _RECORDS[tag](**_decode_all(parts, archive))
    return value
