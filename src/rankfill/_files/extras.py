"""The libraries that only some formats need."""

from importlib import import_module
from types import ModuleType


def needed(module: str, files: str, *packages: str) -> ModuleType:
    """A module, or an error that says which `packages` such `files` need."""
    try:
        return import_module(module)
    except ImportError:
        names = " and ".join(packages)
        raise ValueError(f"{files} need {names}. Run: pip install {' '.join(packages)}") from None


def pyarrow() -> ModuleType:
    """The pyarrow package with its Parquet module."""
    needed("pyarrow.parquet", "Parquet and Feather files", "pyarrow")
    return import_module("pyarrow")


def pyreadstat() -> ModuleType:
    """The pyreadstat package. The columns that it reads are held as Arrow arrays."""
    needed("pyarrow", "SPSS, Stata and SAS files", "pyreadstat", "pyarrow")
    return needed("pyreadstat", "SPSS, Stata and SAS files", "pyreadstat", "pyarrow")
