"""Parquet and Feather files, and the index that pandas keeps in their metadata."""

import datetime
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from rankfill._files.arrow_types import converted, period_of, workable
from rankfill._files.extras import pyarrow
from rankfill._files.grid import Column, Grid, cell_text
from rankfill._files.layout import gather
from rankfill._files.names import clean
from rankfill._files.options import ReadOptions, check_bytes, check_shape
from rankfill._files.stored import Kept, Stored

_UNNAMED_INDEX = ("__index_level_0__", "__null_dask_index__")


def read_parquet(source: Path | BinaryIO, options: ReadOptions) -> Grid:
    """Read one Parquet file."""
    return _read("Parquet", partial(_load_parquet, source), options)


def read_feather(source: Path | BinaryIO, options: ReadOptions) -> Grid:
    """Read one Feather file, which is Arrow's own format."""
    return _read("Feather", partial(_load_feather, source), options)


def _read(name: str, load: Callable[[ReadOptions], Any], options: ReadOptions) -> Grid:
    arrow = pyarrow()
    try:
        table = load(options)
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"It is a damaged {name} file ({error}). Write it again.") from None
    schema = arrow.schema(map(workable, table.schema), table.schema.metadata)
    table = arrow.table(list(map(converted, table, schema.types)), schema=schema)
    return typed_grid(name, stored_columns(table), options)


def typed_grid(file_format: str, stored: list[Stored], options: ReadOptions) -> Grid:
    """Arrange the columns of a file that states their types."""
    if not stored or not (n_rows := len(stored[0])):
        raise ValueError("The table has a header and no rows under it.")
    names = [shown_name(column) for column in stored]
    if options.transpose:
        rows = enumerate([names, *zip(*(column.tolist() for column in stored), strict=True)])
        turning = ReadOptions(
            transpose=True, drop=options.drop, columns=options.columns, na=options.na, skip=(-1,)
        )
        grid = gather(rows, turning, None, header=0)
        grid.decisions[0] = file_format
        assert grid.sideways is not None
        if len(grid.names) <= n_rows:  # Some rows were blank.
            stored = [column[np.array(grid.lines[1:]) - 1] for column in stored]
        annotation, samples = grid.sideways.annotation, grid.sideways.samples
        annotation |= {p: (name, stored[p]) for p, (name, _) in annotation.items()}
        samples |= {p: stored[p] for p in samples}
        return grid
    return Grid(
        names,
        list(map(_as_column, stored)),
        n_rows,
        range(1, n_rows + 1),
        index=[j for j, column in enumerate(stored) if column.index],
        decisions=[file_format],
    )


def open_parquet(source: Any, **options: Any) -> Any:
    """A Parquet file. As nanoseconds, Spark's INT96 times would wrap around after 2262."""
    return pyarrow().parquet.ParquetFile(source, coerce_int96_timestamp_unit="us", **options)


def _load_feather(source: Any, options: ReadOptions) -> Any:
    table = import_module("pyarrow.feather").read_table(source)
    check_shape(*table.shape, transposed=options.transpose)
    check_bytes(_text_size(table))
    return table


def _load_parquet(source: Any, options: ReadOptions) -> Any:
    arrow, file = pyarrow(), open_parquet(source)
    metadata, schema = file.metadata, file.schema_arrow
    check_shape(metadata.num_rows, len(schema), transposed=options.transpose)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(i) for group in groups for i in range(group.num_columns))
    check_bytes(sum(c.total_uncompressed_size for c in chunks if c.physical_type == "BYTE_ARRAY"))
    # Repeated text is stored once, so it is measured again before it is spelled out.
    texts = [
        f.name for f in schema if f.type in ("string", "large_string", "binary", "large_binary")
    ]
    table = open_parquet(source, read_dictionary=texts).read()
    check_bytes(_text_size(table))
    return arrow.table(list(map(converted, table, schema.types)), schema=schema)


def _text_size(table: Any) -> int:
    """The size of the dictionary-encoded columns, once they are spelled out."""
    arrow, size = pyarrow(), 0
    for chunk in (c for column in table for c in column.chunks if hasattr(c, "dictionary")):
        sizes = arrow.array([len(str(text)) for text in chunk.dictionary.to_pylist()], "int64")
        size += sizes.take(chunk.indices).sum().as_py() or 0
    return size


def stored_columns(
    table: Any, rows: range | None = None, *, keeps_any_range: bool | None = None
) -> list[Stored]:
    """An Arrow table's columns, with the index first. It holds these `rows` of its file.

    An unnamed index of 0, 1, 2 says nothing, unless it is continued in the other files of a folder.
    """
    arrow, metadata = pyarrow(), table.schema.metadata or {}
    pandas = table.schema.pandas_metadata or {}
    entries = {entry.get("field_name"): entry for entry in pandas.get("columns", [])}
    index = pandas.get("index_columns", [])
    columns = [
        Stored(array, f, metadata, entries.get(f.name), f.name if f.name in index else None)
        for array, f in zip(table.columns, table.schema, strict=True)
    ]
    for span in (level for level in index if isinstance(level, dict)):
        ids = range(span["start"], span["stop"], span["step"])
        ids = ids if rows is None else ids[rows.start : rows.stop]
        name = _UNNAMED_INDEX[0] if span["name"] is None else str(span["name"])
        is_kept = not is_default_range(span) if keeps_any_range is None else keeps_any_range
        if len(ids) == table.num_rows and is_kept and name not in table.column_names:
            array = arrow.array(np.arange(ids.start, ids.stop, ids.step))
            entry = {"name": span["name"], "field_name": name, "metadata": None}
            entry |= {"pandas_type": "int64", "numpy_type": "int64"}
            level = span if rows is None else name
            columns.append(Stored(array, arrow.field(name, array.type), metadata, entry, level))
    return sorted(columns, key=lambda column: not column.index)


def is_default_range(span: dict[str, Any]) -> bool:
    """Whether an index that pandas keeps as a range is the unnamed 0, 1, 2."""
    return (span["name"], span["start"], span["step"]) == (None, 0, 1)


def shown_name(column: Stored) -> str:
    """A column's name, which is empty for an index that has none."""
    name: str = column.arrow_field.name
    return "" if name in _UNNAMED_INDEX else name


def _as_column(stored: Stored) -> Column:
    kinds, array = pyarrow().types, stored.array
    if kinds.is_decimal(array.type):
        array = array.cast("string").cast("float64")
    is_whole = kinds.is_integer(array.type) and not period_of(stored.arrow_field)
    if kinds.is_floating(array.type) or (is_whole and not array.null_count):
        return replace(Column.of_array(np.asarray(array)), original=stored)
    return replace(Column.of_cells(stored.tolist()), original=stored)


def write_parquet(names: Sequence[str], columns: Sequence[Kept], path: Path) -> None:
    """Write columns with the types that they came with."""
    arrow = pyarrow()
    fields, arrays, entries, index = [], [], [], []
    metadata: dict[bytes, bytes] = {}
    # pandas stores its index last.
    pairs = sorted(zip(names, columns, strict=True), key=lambda p: bool(getattr(p[1], "index", 0)))
    for name, column in pairs:
        if not isinstance(column, Stored):
            arrays.append(inferred(column))
            fields.append(arrow.field(name, arrays[-1].type))
            continue
        metadata = column.file_metadata
        is_renamed = name != clean(shown_name(column))
        if isinstance(column.index, dict) and not is_renamed:
            index.append(column.index)
            continue
        fields.append(column.arrow_field.with_name(name) if is_renamed else column.arrow_field)
        index += [fields[-1].name] * bool(column.index)
        if column.pandas_entry:
            new_names = {"name": name, "field_name": name} if is_renamed else {}
            entries.append(column.pandas_entry | new_names)
        arrays.append(column.array)
    if b"pandas" in metadata:
        pandas = json.loads(metadata[b"pandas"]) | {"columns": entries, "index_columns": index}
        if len(entries) < len(fields):
            # New columns have text for names, whatever the old ones had.
            pandas["column_indexes"] = []
        metadata = metadata | {b"pandas": json.dumps(pandas).encode()}
    # Spark trusts its own copy of the schema, which would be out of date.
    metadata = {key: value for key, value in metadata.items() if b"spark.sql" not in key}
    arrow.parquet.write_table(arrow.table(arrays, schema=arrow.schema(fields, metadata)), path)


def inferred(column: Any) -> Any:
    """A column as an Arrow array. Cells of one type keep it, and a mix is text."""
    arrow = pyarrow()
    if column.dtype != object:
        return arrow.array(column, from_pandas=True)
    cells = [None if cell == "" or cell != cell else cell for cell in column.tolist()]
    types = {float if isinstance(c, float) else type(c) for c in cells if c is not None}
    if types == {datetime.date, datetime.datetime}:
        # A sheet gives midnight as a date.
        midnight = datetime.time()
        cells = [
            datetime.datetime.combine(c, midnight) if type(c) is datetime.date else c for c in cells
        ]
    elif not types or types == {str} or (len(types) > 1 and types != {int, float}):
        return arrow.array([cell_text(cell) or None for cell in column.tolist()], "string")
    return arrow.array(cells)
