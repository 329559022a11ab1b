"""The latest version of a Delta table, as the deltalake package lists it."""

from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

import numpy as np

from rankfill._files.extras import needed, pyarrow
from rankfill._files.listing import DataFile, naturally
from rankfill._files.names import quoted

_EXPORT = "Export the table as plain Parquet."
# The protocol's features that leave the data files readable as they are read here.
_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
}


def delta_files(folder: Path) -> tuple[list[DataFile], Any]:
    """The table's files, and its Arrow schema."""
    arrow, deltalake = pyarrow(), needed("deltalake", "Delta tables", "deltalake")
    try:
        table = deltalake.DeltaTable(folder)
        if unknown := set(table.protocol().reader_features or ()) - _FEATURES:
            raise ValueError(
                f"{folder} is a Delta table with the feature {min(unknown)}, which rankfill does "
                f"not read. {_EXPORT}"
            )
        schema = arrow.schema(table.schema().to_arrow())
        actions = arrow.table(table.get_add_actions())
        vectors = arrow.table(table.deletion_vectors())
    except (deltalake.exceptions.DeltaError, OSError) as error:
        reason = " ".join(str(error).split())
        raise ValueError(f"deltalake cannot read {folder} ({reason}). {_EXPORT}") from None
    names = _physical_names(folder, schema, table.metadata().configuration)
    deleted = {
        _local(folder, uri.as_py()): np.flatnonzero(~np.asarray(is_kept.values))
        for uri, is_kept in zip(vectors["filepath"], vectors["selection_vector"], strict=True)
    }
    files = []
    for action in actions.select(list({"path", "partition"} & {*actions.column_names})).to_pylist():
        if not (path := _local(folder, action["path"])).is_file():
            raise ValueError(
                f"The Delta log of {folder} lists {path}, which is not there. Copy the whole "
                "folder, or export the table as plain Parquet."
            )
        files.append(DataFile(path, action.get("partition") or {}, names, deleted.get(path)))
    plain = arrow.schema([field.remove_metadata() for field in schema])
    return sorted(files, key=lambda file: naturally(file.path)), plain


def _local(folder: Path, uri: str) -> Path:
    return folder / unquote(urlparse(uri).path if uri.startswith("file:") else uri)


def _physical_names(folder: Path, schema: Any, settings: dict[str, str]) -> dict[str, str]:
    """What the data files call each column, under column mapping."""
    mode = settings.get("delta.columnMapping.mode", "none")
    if mode == "none":
        return {}
    nested = [field.name for field in schema if "struct<" in str(field.type)]
    if mode != "name" or nested:
        what = f"maps the fields of {quoted(nested[0])}" if nested else "maps its columns by id"
        raise ValueError(
            f"{folder} is a Delta table that {what}, which rankfill does not read. {_EXPORT}"
        )
    return {f.name: f.metadata[b"delta.columnMapping.physicalName"].decode() for f in schema}
