"""A folder of Parquet files that together hold one table, split by rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.util import hash_array

from rankfill._base.types import Floats, Ints
from rankfill._files.grid import cell_text
from rankfill._files.listing import data_files, partitions
from rankfill._files.names import NameIndex, quoted
from rankfill._files.options import ReadOptions
from rankfill._files.parquet import is_default_range, pyarrow, shown_name, stored_columns
from rankfill._files.row_groups import row_groups
from rankfill._files.stored import Stored
from rankfill._files.table import text_array
from rankfill._table.parser import Holes

# One task reads about so much, so that it fits in a worker's memory.
_BYTES_PER_PART = 2**28


@dataclass(frozen=True)
class Part:
    """Some row groups of one file, which are these of its rows."""

    path: Path
    groups: list[int]
    rows: range
    # The folder's types, the keys in the file's path with their values, and whether any of the
    # files keeps its index as a range that means something.
    schema: Any
    keys: dict[str, Any]
    has_range: bool

    def read(self, names: Sequence[str] | None = None) -> dict[str, Stored]:
        """The named columns, or else all, with the types that the whole folder has."""
        arrow = pyarrow()
        file = arrow.parquet.ParquetFile(self.path)
        fields = [field for field in self.schema if names is None or field.name in names]
        table = file.read_row_groups(
            self.groups, [f.name for f in fields if f.name not in self.keys]
        )
        arrays = [
            arrow.repeat(arrow.scalar(self.keys[f.name], f.type), len(self.rows))
            if f.name in self.keys
            else table[f.name].cast(f.type)
            for f in fields
        ]
        whole = arrow.table(arrays, schema=arrow.schema(fields, file.schema_arrow.metadata))
        columns = stored_columns(whole, self.rows, keeps_any_range=self.has_range)
        return {shown_name(column): column for column in columns}


class Parts:
    """The table, of which nothing but the footers has been read."""

    def __init__(self, folder: Path, files: list[Path], options: ReadOptions) -> None:
        arrow, (schemas, sizes) = pyarrow(), zip(*map(_footer, files), strict=True)
        schema = _common_schema(files, schemas)
        keys = {k: v for k, v in partitions(folder, files).items() if k not in schema.names}
        for key, values in keys.items():
            schema = schema.append(arrow.field(key, arrow.array(values).type))
        index = [i for s in schemas for i in (s.pandas_metadata or {}).get("index_columns", [])]
        spans = [level for level in index if isinstance(level, dict)]
        has_range = len(spans) == len(files) and not all(map(is_default_range, spans))
        self.n_files = len(files)
        self.parts = [
            Part(path, groups, rows, schema, {key: keys[key][i] for key in keys}, has_range)
            for i, path in enumerate(files)
            for groups, rows in _runs(sizes[i])
        ]

        names: list[str] = schema.names
        lookup, types = NameIndex(names), arrow.types
        self.names, self.sentinels = names, Holes(options.na).values(".")
        self.ids = [names[j] for j in lookup.find_all(options.id, "--id")]
        self.group = names[lookup.find(options.group, "--group")] if options.group else None
        left_out = {names[j] for j in lookup.left_out(options.drop, options.columns)}
        left_out |= {name for name in (*self.ids, self.group, *index) if isinstance(name, str)}
        tests = (types.is_floating, types.is_integer, types.is_decimal)
        # The columns of numbers, those of them that are whole, and those that are to be modelled.
        stored = (f for f in schema if f.name not in keys)
        self.typed: list[str] = [f.name for f in stored if any(test(f.type) for test in tests)]
        self.integers = [name for name in self.typed if types.is_integer(schema.field(name).type)]
        self.numeric = [name for name in self.typed if name not in left_out]
        left_out |= set(self.typed)
        self.not_numeric = [name for name in names if name not in left_out]

    def frame(self, names: list[str]) -> Any:
        """Numeric columns as a lazy Dask frame of floats, in which a hole is NaN."""
        return self._lazy(names, partial(as_floats, sentinels=self.sentinels))

    def groups(self) -> tuple[Ints | None, list[str]]:
        """The rows' groups, and notes. Only a hash of each label reaches this process."""
        names = list(dict.fromkeys([*self.ids, *filter(None, [self.group])]))
        if not names:
            return None, []
        hashes = self._lazy(names, _hashed).compute()
        labels = None if self.group is None else hashes[self.group].to_numpy()
        return row_groups(labels, [hashes[name].to_numpy() for name in self.ids])

    def _lazy(self, names: list[str], convert: Callable[[Stored], Floats]) -> Any:
        import dask.dataframe as dd

        read = partial(_converted, names=names, convert=convert)
        return dd.from_map(read, self.parts, meta=pd.DataFrame(columns=names, dtype=np.float64))


def read_parts(source: str, options: ReadOptions) -> Parts:
    """List the files once, and check that they fit together."""
    allowed = {name: getattr(options, name) for name in ("id", "group", "columns", "drop", "na")}
    if options != ReadOptions(**allowed):
        raise ValueError(
            "Of the reading options, a folder of Parquet files takes only --id, --group, "
            "--columns, --drop and --na."
        )
    # Workers elsewhere have another working directory, so the paths are absolute.
    folder = Path(source).resolve()
    if not (files := data_files(folder)):
        raise ValueError(
            f"{source} is no folder of .parquet files. Name one, or leave out --workers and "
            "--scheduler."
        )
    if not (table := Parts(folder, files, options)).parts:
        raise ValueError(f"The files of {source} have no rows. Export the table again.")
    return table


def _footer(path: Path) -> tuple[Any, list[tuple[int, int]]]:
    """A file's schema, and the rows and bytes of its row groups."""
    arrow = pyarrow()
    try:
        with arrow.parquet.ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            return file.schema_arrow, [(g.num_rows, g.total_byte_size) for g in groups]
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"{path} is a damaged Parquet file ({error}). Write it again.") from None


def _runs(sizes: list[tuple[int, int]]) -> Iterator[tuple[list[int], range]]:
    groups, start, stop, total = [], 0, 0, 0
    for number, (n_rows, n_bytes) in enumerate(sizes):
        groups.append(number)
        stop, total = stop + n_rows, total + n_bytes
        if stop > start and (total >= _BYTES_PER_PART or number == len(sizes) - 1):
            yield groups, range(start, stop)
            groups, start, total = [], stop, 0


def _common_schema(files: list[Path], schemas: Sequence[Any]) -> Any:
    """A column that is all null in one file takes its type from the others."""
    fields = {field.name: (field, files[0]) for field in schemas[0]}
    for path, schema in zip(files, schemas, strict=True):
        of_file = {field.name: field for field in schema}
        for name in fields | of_file:
            known, origin = fields.get(name, (None, files[0]))
            here, there = (str(getattr(f, "type", "absent")) for f in (of_file.get(name), known))
            if "absent" in (here, there) or (here != there and "null" not in (here, there)):
                raise ValueError(
                    f"The column {quoted(name)} is {here} in {path}, but {there} in {origin.name}. "
                    "Write all the files with the same columns and types."
                )
            if there == "null":
                fields[name] = of_file[name], path
    return pyarrow().schema([field.with_nullable(True) for field, _ in fields.values()])


def as_floats(column: Stored, sentinels: Sequence[float]) -> Floats:
    """A numeric column, with NaN for null and for the codes of holes."""
    array = column.array
    if pyarrow().types.is_decimal(array.type):
        array = array.cast("string")
    values = np.asarray(array.cast("float64", safe=False), np.float64)
    return np.where(np.isin(values, sentinels), np.nan, values) if sentinels else values


def _converted(part: Part, names: list[str], convert: Callable[[Stored], Floats]) -> Any:
    columns = part.read(names)
    return pd.DataFrame({name: convert(columns[name]) for name in names})


def _hashed(column: Stored) -> Floats:
    texts = text_array([cell_text(cell) for cell in column.tolist()])
    # A float holds 53 bits exactly.
    return np.where(texts == "", np.nan, hash_array(texts) // 2**11)
