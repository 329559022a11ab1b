"""A folder of Parquet files that together hold one table, split by rows."""

import re
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pandas.util import hash_pandas_object

from rankfill._io.arrays import pyarrow
from rankfill._io.names import NameIndex, listed, quoted
from rankfill._io.numbers import Holes
from rankfill._io.options import ReadOptions
from rankfill._io.row_groups import row_groups
from rankfill._types import Ints

_SUFFIXES = (".parquet", ".parq", ".pq")
_UNNAMED_INDEX = ("__index_level_0__", "__null_dask_index__")
_PART = re.compile(r"rows-\d{6,}\.parquet")


@dataclass(frozen=True)
class Parts:
    """The table as a lazy Dask frame, in which a hole in a numeric column is NaN."""

    frame: Any
    n_files: int
    numeric: list[str]
    not_numeric: list[str]
    ids: list[str]
    group: str | None

    def groups(self) -> tuple[Ints | None, list[str]]:
        """The rows' groups, and notes. Only a hash of each label reaches this process."""
        names = list(dict.fromkeys([*self.ids, *filter(None, [self.group])]))
        if not names:
            return None, []
        meta = dict.fromkeys(names, float)
        hashes = self.frame[names].map_partitions(_hashed, meta=meta).compute()
        labels = None if self.group is None else hashes[self.group].to_numpy()
        return row_groups(labels, [hashes[name].to_numpy() for name in self.ids])


def read_parts(source: str, options: ReadOptions) -> Parts:
    """Check that the files fit together, and read nothing but their footers."""
    import dask.dataframe as dd

    if options != ReadOptions(id=options.id, group=options.group, drop=options.drop, na=options.na):
        raise ValueError(
            "Of the reading options, a folder of Parquet files takes only --id, --group, --drop "
            "and --na."
        )
    folder = Path(source).resolve()
    files = _files(folder)
    if not files:
        raise ValueError(
            f"{source} is no folder of .parquet files. Name one, or leave out --workers and "
            "--scheduler."
        )
    schema = _common_schema(files)
    # Workers elsewhere have another working directory, so the path is absolute.
    frame = dd.read_parquet(str(folder), index=False)
    names, kinds = list(frame.columns), pyarrow().types
    index = NameIndex(names)
    ids = [names[j] for j in index.find_all(options.id, "--id")]
    group = names[index.find(options.group, "--group")] if options.group else None
    left_out = [
        *ids,
        group,
        *(names[j] for j in index.find_all(options.drop, "--drop")),
        *(schema.pandas_metadata or {}).get("index_columns", []),
    ]
    tests = (kinds.is_floating, kinds.is_integer, kinds.is_decimal)
    typed = {field.name for field in schema if any(test(field.type) for test in tests)}
    kept = [name for name in names if name not in left_out]
    numeric = [name for name in kept if name in typed]
    frame = frame.map_partitions(_as_floats, numeric, Holes(options.na).values("."))
    if "index" not in names:
        frame = frame.rename(columns={name: "index" for name in _UNNAMED_INDEX if name in names})
    return Parts(
        frame, len(files), numeric, [name for name in kept if name not in typed], ids, group
    )


def _hashed(part: Any) -> Any:
    def numbers(column: Any) -> Any:
        # A float holds 53 bits exactly.
        hashes = hash_pandas_object(column, index=False) // 2**11
        return hashes.astype(float).mask(column.isna() | (column.astype(str) == ""))

    return part.assign(**{name: numbers(part[name]) for name in part.columns})


def _files(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix in _SUFFIXES
        and path.is_file()
        and not any(name[0] in "._" for name in path.relative_to(folder).parts)
    )


def _common_schema(files: list[Path]) -> Any:
    arrow = pyarrow()
    first = None
    for path in files:
        try:
            schema = arrow.parquet.read_schema(path)
        except (arrow.ArrowException, OSError) as error:
            raise ValueError(
                f"{path} is a damaged Parquet file ({error}). Write it again."
            ) from None
        first = first or schema
        ours, theirs = ({field.name: field.type for field in s} for s in (first, schema))
        if odd := [name for name in ours | theirs if ours.get(name) != theirs.get(name)]:
            here, there = (types.get(odd[0], "absent") for types in (theirs, ours))
            raise ValueError(
                f"The column {quoted(odd[0])} is {here} in {path}, but {there} in {files[0].name}. "
                "Write all the files with the same columns and types."
            )
    return first


def _as_floats(part: Any, numeric: list[str], sentinels: Sequence[float]) -> Any:
    part = part.astype(dict.fromkeys(numeric, "float64"))
    if sentinels:
        part[numeric] = part[numeric].mask(part[numeric].isin(sentinels))
    return part


def part_path(folder: Path, number: int) -> Path:
    """Where one part goes. The names sort in the order of the rows."""
    return folder / f"rows-{number:06}.parquet"


def check_replaceable(path: Path, source: str) -> None:
    """Refuse an output folder that holds anything but earlier output."""
    target, origin = path.resolve(), Path(source).resolve()
    if str(path) == "-" or (target.exists() and not target.is_dir()):
        raise ValueError(f"Cannot write {path}: the result is a folder of parts. Name a folder.")
    if target.is_relative_to(origin) or origin.is_relative_to(target):
        raise ValueError(f"Cannot write {path}: it overlaps the input. Use another folder.")
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {path}: its folder does not exist. Create it first.")
    if foreign := [entry.name for entry in target.glob("*") if not _PART.fullmatch(entry.name)]:
        raise ValueError(
            f"Cannot replace {path}: it holds {listed(foreign, 3)}. Name a new or empty folder."
        )


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yield a new folder beside `path`, which takes its place if the block succeeds."""
    target = path.resolve()
    new, old = (target.with_name(f".{secrets.token_hex(6)}.part") for _ in range(2))
    new.mkdir()
    try:
        yield new
        if target.exists():
            target.rename(old)
        new.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)
