"""Model files: a NumPy .npz archive of arrays, with one entry of JSON that ties them together.

Nothing in a file is ever run. `schema` says what one holds, and docs/reference/model-files.md gives
the format.
"""

import json
import os
import zipfile
import zlib
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from rankfill import __version__
from rankfill._base.warn import warn
from rankfill._estimators.classifier import LowRankClassifier
from rankfill._estimators.imputer import LowRankImputer
from rankfill._estimators.pca import PCA
from rankfill._estimators.pcr import PCR
from rankfill._estimators.regressor import LowRankRegressor
from rankfill._estimators.sparse_pca import SparsePCA
from rankfill._files.atomic import replacing
from rankfill._model_file.habits import FileHabits
from rankfill._model_file.migration import migrated
from rankfill._model_file.schema import SCHEMAS, VERSION
from rankfill._model_file.types import Store, UnknownStateError

_FORMAT = "rankfill model"
_CLASSES = {
    kind.__name__: kind
    for kind in (LowRankClassifier, LowRankImputer, LowRankRegressor, PCA, PCR, SparsePCA)
}
_HEADER = {"format", "version", "written_by", "estimator", "parameters", "state", "output"}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError)


def save(estimator: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to one file. A failure leaves any earlier file whole.

    Parameters
    ----------
    estimator : LowRankClassifier, LowRankImputer, LowRankRegressor, PCA, PCR or SparsePCA
    path : str or path
        Used as it is; no extension is added.
    """
    save_with_habits(estimator, path, getattr(estimator, "_file", None))


def save_with_habits(
    estimator: Any, path: str | os.PathLike[str], habits: FileHabits | None
) -> None:
    """Do as `save`, for an estimator that was fitted to a file with these habits."""
    kind = type(estimator).__name__
    if type(estimator) is not _CLASSES.get(kind):
        raise ValueError(f"Cannot save a {kind}. Give a fitted {', '.join(_CLASSES)}.")
    check_is_fitted(estimator)
    schema, store, attributes = SCHEMAS[kind], Store({}), vars(estimator)
    known = {name: None for record in schema for _, name, _ in record.items()}
    if lost := [name for name in attributes if name not in known and _is_fitted_state(name)]:
        warn(f"A model file has no place for {', '.join(lost)}. Keep that some other way.")
    whole = SimpleNamespace(**known | attributes | {"_file": habits})
    header = {
        "format": _FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "estimator": kind,
        "parameters": schema.parameters.write(whole, store),
        "state": schema.state.write(whole, store),
        "output": attributes.get("_sklearn_output_config", {}).get("transform"),
    }
    text = np.frombuffer(json.dumps(header, allow_nan=False).encode(), np.uint8)
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, header=text, **store.arrays)


def _is_fitted_state(name: str) -> bool:
    is_configuration = name.startswith(("_sklearn", "_skl_", "_metadata_request"))
    return (name.startswith("_") or name.endswith("_")) and not is_configuration


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that `save` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    LowRankClassifier, LowRankImputer, LowRankRegressor, PCA, PCR or SparsePCA
    """
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                header = json.loads(archive["header"].tobytes())
                if header["format"] != _FORMAT:
                    raise ValueError(header["format"])
                return _rebuild(header, Store(dict(archive)))
        except UnknownStateError as error:
            raise ValueError(
                f"{path} was written by a newer rankfill ({header.get('written_by')}), and holds "
                f"what this one does not know: {error}. Upgrade rankfill to open it."
            ) from None
        except (*_DAMAGE, AttributeError, OSError) as error:
            raise ValueError(
                f"{path} is not a rankfill model file, or it is damaged. Give a file that "
                "rankfill.save or `rankfill fit` wrote, or fit the model again."
            ) from error


def _rebuild(header: dict[str, Any], store: Store) -> Any:
    kind = header["estimator"]
    if header["version"] > VERSION:
        raise UnknownStateError(f"file format {header['version']}")
    if unknown := (header.keys() - _HEADER) | ({kind} - SCHEMAS.keys()):
        raise UnknownStateError(", ".join(sorted(unknown)))
    header, schema = migrated(header, store), SCHEMAS[kind]
    estimator: Any = _CLASSES[kind](**schema.parameters.read(header["parameters"], store))
    state = schema.state.read(header["state"], store)
    coding, units = state["_model"].coding, state["_model"].units
    sizes = {"columns": len(coding.kinds), "modelled": units.modelled.sum()}
    sizes["working"] = coding.sources.size
    sizes["expanded"] = coding.expanded_sources.size
    if sizes["columns"] != state["n_features_in_"] or store.sizes | sizes != sizes | store.sizes:
        raise ValueError("The numbers of columns differ")
    vars(estimator).update({name: value for name, value in state.items() if value is not None})
    if header["output"]:
        estimator.set_output(transform=header["output"])
    return estimator
