"""Formats whose cells carry their type: Parquet and NumPy's .npy."""

import io
import math
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from rankfill._io.grid import Column, Grid
from rankfill._io.layout import gather
from rankfill._io.options import ReadOptions, check_bytes, check_shape


def pyarrow() -> ModuleType:
    """The pyarrow package with its Parquet module, or an error that says how to get it."""
    try:
        import pyarrow.parquet
    except ImportError:
        raise ValueError("Parquet files need pyarrow. Run: pip install pyarrow") from None
    module: ModuleType = pyarrow
    return module


def read_parquet(source: Path | bytes, options: ReadOptions) -> Grid:
    """Read one Parquet file."""
    arrow = pyarrow()
    try:
        file = io.BytesIO(source) if type(source) is bytes else source
        metadata = arrow.parquet.read_metadata(file)
        check_shape(metadata.num_rows, metadata.num_columns)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        chunks = (group.column(i) for group in groups for i in range(group.num_columns))
        check_bytes(
            sum(c.total_uncompressed_size for c in chunks if c.physical_type == "BYTE_ARRAY")
        )
        # Repeated text is stored once, so it is measured again before it is spelled out.
        table = arrow.parquet.ParquetFile(file, read_dictionary=metadata.schema.names).read()
        check_bytes(sum(_text_size(c, arrow) for column in table.columns for c in column.chunks))
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"It is a damaged Parquet file ({error}). Write it again.") from None
    names = ["" if name == "__index_level_0__" else name for name in table.column_names]
    columns = [_arrow_column(column, arrow) for column in table.columns]
    # pandas stores its index last, where a CSV file has it first.
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    order = sorted(range(len(names)), key=lambda j: table.column_names[j] not in index)
    names, columns = [names[j] for j in order], [columns[j] for j in order]
    return _grid(names, columns, table.num_rows, "Parquet", options)


def _text_size(chunk: Any, arrow: ModuleType) -> int:
    if not arrow.types.is_dictionary(chunk.type):
        return 0
    sizes = arrow.array([len(str(text)) for text in chunk.dictionary.to_pylist()], "int64")
    return int(sizes.take(chunk.indices).sum().as_py() or 0)


def _arrow_column(column: Any, arrow: ModuleType) -> Column:
    kinds = arrow.types
    if kinds.is_decimal(column.type):
        column = column.cast("string").cast("float64")
    if kinds.is_floating(column.type) or (kinds.is_integer(column.type) and not column.null_count):
        return Column.of_array(column.to_numpy())
    return Column.of_cells(column.to_pylist())


def read_npy(source: Path | bytes, options: ReadOptions) -> Grid:
    """Read a matrix of numbers. Its columns get the names x1, x2 and so on."""
    try:
        if isinstance(source, bytes):
            array = np.load(io.BytesIO(source), allow_pickle=False)
        else:
            array = np.load(source, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise ValueError(
            f"It is a damaged .npy file, or one of Python objects ({error}). "
            "Save an array of floats."
        ) from None
    if array.ndim != 2 or array.dtype.kind not in "fiub" or not math.prod(array.shape):
        raise ValueError(
            f"It holds an array of {array.dtype} with shape {array.shape}. "
            "Save real numbers, in rows and columns."
        )
    check_shape(*array.shape)
    array = np.asfortranarray(array.T if options.transpose else array, dtype=np.float64)
    n_rows, n_columns = array.shape
    columns = [Column.of_array(values) for values in array.T]
    names = [f"x{number + 1}" for number in range(n_columns)]
    return Grid(names, columns, n_rows, range(1, n_rows + 1), decisions=["NumPy array"])


def _grid(
    names: list[str], columns: list[Column], n_rows: int, kind: str, options: ReadOptions
) -> Grid:
    if not n_rows:
        raise ValueError("The table has a header and no rows under it.")
    if not options.transpose:
        return Grid(names, columns, n_rows, range(1, n_rows + 1), decisions=[kind])
    cells = [
        column.as_text() if column.typed is None else column.typed.tolist() for column in columns
    ]
    rows = enumerate([names, *zip(*cells, strict=True)])
    grid = gather(rows, ReadOptions(transpose=True, drop=options.drop, skip=(-1,)), None)
    grid.decisions[0] = kind
    return grid
