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
from rankfill._files.arrow_types import period_of, widest, workable
from rankfill._files.delta import delta_files
from rankfill._files.extras import pyarrow
from rankfill._files.grid import cell_text
from rankfill._files.listing import DataFile, data_files, partitions
from rankfill._files.names import NameIndex, quoted
from rankfill._files.options import ReadOptions
from rankfill._files.parquet import is_default_range, open_parquet, shown_name, stored_columns
from rankfill._files.row_groups import row_groups
from rankfill._files.stored import Stored
from rankfill._files.table import text_array

# One task reads about so much, so that it fits in a worker's memory.
_BYTES_PER_PART = 2**28


@dataclass(frozen=True)
class Part:
    """Some row groups of one file, which are these of its rows."""

    file: DataFile
    groups: list[int]
    span: range
    # The folder's types, and whether the files keep their index as a range that means something.
    schema: Any
    has_range: bool

    @property
    def rows(self) -> Any:
        """Those of the span that have not been deleted."""
        deleted = self.file.deleted
        return self.span if deleted is None else np.setdiff1d(self.span, deleted)

    def read(self, names: Sequence[str] | None = None) -> dict[str, Stored]:
        """The named columns, or else all, with the types that the whole folder has."""
        arrow, keys = pyarrow(), self.file.keys
        fields = [field for field in self.schema if names is None or field.name in names]
        in_file = [self.file.physical_names.get(f.name, f.name) for f in fields]
        with open_parquet(self.file.path) as file:
            table, metadata = file.read_row_groups(self.groups, in_file), file.schema_arrow.metadata
        # A Delta table's older files lack the columns that were added since.
        arrays = [
            table[name].cast(f.type)
            if name in table.column_names and f.name not in keys
            else arrow.repeat(arrow.scalar(keys.get(f.name), f.type), len(self.span))
            for f, name in zip(fields, in_file, strict=True)
        ]
        whole = arrow.table(arrays, schema=arrow.schema(fields, metadata))
        if self.file.deleted is not None:
            whole = whole.take(self.rows - self.span.start)
        columns = stored_columns(whole, self.span, keeps_any_range=self.has_range)
        return {shown_name(column): column for column in columns}


class Parts:
    """The table, of which nothing but the footers has been read."""

    def __init__(
        self, folder: Path, files: list[DataFile], schema: Any, options: ReadOptions
    ) -> None:
        """`schema` is None unless the table has a log that states it."""
        arrow, (schemas, sizes) = pyarrow(), zip(*(_footer(f.path) for f in files), strict=True)
        if schema is None:
            paths = [file.path for file in files]
            schema = _common_schema(paths, schemas)
            for key, values in partitions(folder, paths).items():
                if key not in schema.names:
                    schema = schema.append(arrow.field(key, arrow.array(values).type))
                    for file, value in zip(files, values, strict=True):
                        file.keys[key] = value
        index = [i for s in schemas for i in (s.pandas_metadata or {}).get("index_columns", [])]
        spans = [level for level in index if isinstance(level, dict)]
        has_range = len(spans) == len(files) and not all(map(is_default_range, spans))
        self.n_files = len(files)
        parts = (
            Part(file, groups, span, schema, has_range)
            for file, of_file in zip(files, sizes, strict=True)
            for groups, span in _runs(of_file)
        )
        self.parts = [part for part in parts if len(part.rows)]

        names: list[str] = schema.names
        lookup, types = NameIndex(names), arrow.types
        self.names = names
        self.ids = [names[j] for j in lookup.find_all(options.id, "--id")]
        self.group = names[lookup.find(options.group, "--group")] if options.group else None
        self.weights = names[lookup.find(options.weights, "--weights")] if options.weights else None
        left_out = {names[j] for j in lookup.left_out(options.drop, options.columns)}
        left_out |= {
            name for name in (*self.ids, self.group, self.weights, *index) if isinstance(name, str)
        }
        tests = (types.is_floating, types.is_integer, types.is_decimal)
        # The columns of numbers, those of them that are whole, and those that are to be modelled.
        stored = (f for f in schema if f.name not in files[0].keys and not period_of(f))
        self.typed: list[str] = [f.name for f in stored if any(test(f.type) for test in tests)]
        self.integers = [name for name in self.typed if types.is_integer(schema.field(name).type)]
        self.numeric = [name for name in self.typed if name not in left_out]
        left_out |= set(self.typed)
        self.not_numeric = [name for name in names if name not in left_out]

    def frame(self, names: list[str]) -> Any:
        """Numeric columns as a lazy Dask frame of floats, in which a hole is NaN."""
        return self._lazy(names, as_floats)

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
    allowed = {
        name: getattr(options, name) for name in ("id", "group", "columns", "drop", "na", "weights")
    }
    if options != ReadOptions(**allowed):
        raise ValueError(
            "Of the reading options, a folder of Parquet files takes only --id, --group, "
            "--columns, --drop and --na."
        )
    # Workers elsewhere have another working directory, so the paths are absolute.
    folder = Path(source).resolve()
    if (folder / "_delta_log").is_dir():
        files, schema = delta_files(folder)
    elif paths := data_files(folder):
        files, schema = [DataFile(path, {}, {}, None) for path in paths], None
    else:
        raise ValueError(
            f"{source} is no folder of .parquet files. Name one, or leave out --workers and "
            "--scheduler."
        )
    if not files or not (table := Parts(folder, files, schema, options)).parts:
        raise ValueError(f"The files of {source} have no rows. Export the table again.")
    return table


def _footer(path: Path) -> tuple[Any, list[tuple[int, int]]]:
    """A file's schema, and the rows and bytes of its row groups."""
    arrow = pyarrow()
    try:
        with open_parquet(path) as file:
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
            (known, origin), field = fields.get(name, (None, files[0])), of_file.get(name)
            here, there = (str(getattr(f, "type", "absent")) for f in (field, known))
            if there == "null" and field:
                fields[name] = field, path
            elif here != there and not (known and here == "null"):
                if not (field and known) or widest(field.type) != widest(known.type):
                    raise ValueError(
                        f"The column {quoted(name)} is {here} in {path}, but {there} in "
                        f"{origin.name}. Write all the files with the same columns and types."
                    )
                fields[name] = known.with_type(widest(known.type)), origin
    return pyarrow().schema([workable(f).with_nullable(True) for f, _ in fields.values()])


def as_floats(column: Stored) -> Floats:
    """A numeric column, with NaN for null."""
    array = column.array
    if pyarrow().types.is_decimal(array.type):
        array = array.cast("string")
    return np.asarray(array.cast("float64", safe=False), np.float64)


def _converted(part: Part, names: list[str], convert: Callable[[Stored], Floats]) -> Any:
    columns = part.read(names)
    return pd.DataFrame({name: convert(columns[name]) for name in names})


def _hashed(column: Stored) -> Floats:
    texts = text_array([cell_text(cell) for cell in column.tolist()])
    # A float holds 53 bits exactly.
    return np.where(texts == "", np.nan, hash_array(texts) // 2**11)
