"""Imputation, regression, classification, PCA and sparse PCA on tables with missing values."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"
__all__ = [
    "PCA",
    "PCR",
    "LowRankClassifier",
    "LowRankImputer",
    "LowRankRegressor",
    "OutlierWarning",
    "SparsePCA",
    "load",
    "pool",
    "regress",
    "save",
]

if TYPE_CHECKING:
    from rankfill._base.warn import OutlierWarning
    from rankfill._estimators.classifier import LowRankClassifier
    from rankfill._estimators.imputer import LowRankImputer
    from rankfill._estimators.pca import PCA
    from rankfill._estimators.pcr import PCR
    from rankfill._estimators.regress import regress
    from rankfill._estimators.regressor import LowRankRegressor
    from rankfill._estimators.sparse_pca import SparsePCA
    from rankfill._inference.pooling import pool
    from rankfill._model_file.archive import load, save

# Names load on first use, so that `rankfill --help` starts without NumPy or Numba.
_HOMES = {
    "LowRankClassifier": "_estimators.classifier",
    "LowRankImputer": "_estimators.imputer",
    "LowRankRegressor": "_estimators.regressor",
    "OutlierWarning": "_base.warn",
    "PCA": "_estimators.pca",
    "PCR": "_estimators.pcr",
    "SparsePCA": "_estimators.sparse_pca",
    "load": "_model_file.archive",
    "pool": "_inference.pooling",
    "regress": "_estimators.regress",
    "save": "_model_file.archive",
}
_SUBMODULES = ("completion", "covariance", "datasets", "plot", "sketch", "sparse_pca")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"rankfill.{_HOMES[name]}"), name)
    if name in _SUBMODULES:
        return import_module(f"rankfill.{name}")
    raise AttributeError(f"module 'rankfill' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBMODULES, "__version__"])
