"""Arrow types that hold the same values in another way, or other values than they seem to."""

import json
from typing import Any

from rankfill._files.extras import pyarrow

_TEXT, _BYTES = ("string", "string_view"), ("binary", "binary_view")


def widest(dtype: Any) -> Any:
    """The one type for all the ways in which writers store the same values."""
    arrow = pyarrow()
    if arrow.types.is_dictionary(dtype):
        return widest(dtype.value_type)
    if arrow.types.is_list(dtype) or arrow.types.is_large_list(dtype):
        return arrow.large_list(widest(dtype.value_type))
    if arrow.types.is_struct(dtype):
        return arrow.struct([(field.name, widest(field.type)) for field in dtype])
    if str(dtype) in _TEXT:
        return arrow.large_string()
    return arrow.large_binary() if str(dtype) in _BYTES else dtype


def workable(field: Any) -> Any:
    """Arrow picks no rows from Polars' view types, and Parquet has no dictionary of structs."""
    arrow, dtype = pyarrow(), field.type
    if not arrow.types.is_dictionary(dtype):
        return field.with_type(widest(dtype)) if "_view" in str(dtype) else field
    if arrow.types.is_nested(dtype.value_type):
        return field.with_type(dtype.value_type)
    values = widest(dtype) if "_view" in str(dtype) else dtype.value_type
    return field.with_type(arrow.dictionary(dtype.index_type, values, dtype.ordered))


def converted(column: Any, dtype: Any) -> Any:
    """A table's column as one of these types."""
    arrow = pyarrow()
    if arrow.types.is_dictionary(column.type) and arrow.types.is_nested(dtype):
        # Arrow has no such cast.
        return arrow.chunked_array([chunk.dictionary_decode() for chunk in column.chunks], dtype)
    return column if column.type == dtype else column.cast(dtype)


def period_of(field: Any) -> str | None:
    """The frequency of a column of pandas periods, which are stored as integers."""
    # Arrow knows the type by its name only once pandas has registered it.
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return str(field.type.freq)
    if (metadata := field.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"])
    return None
