"""Which files of a folder hold its table, and what their paths say."""

import re
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from rankfill._base.types import Ints

_SUFFIXES = (".parquet", ".parq", ".pq")
_COPIES = (".bak", ".old", ".orig", ".tmp", "._copying_", "~")
# Such tables keep the files of their earlier versions beside those of the latest.
_VERSIONED = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_WHOLE = re.compile(r"0|-?[1-9]\d{0,17}")


class DataFile(NamedTuple):
    """One Parquet file of a table."""

    path: Path
    # The values of the partition columns, which the file does not hold.
    keys: dict[str, Any]
    # Of a Delta table: the file's own names for the columns, and the rows that no longer count.
    physical_names: dict[str, str]
    deleted: Ints | None


def data_files(folder: Path) -> list[Path]:
    """The table's files, in order.

    What begins with _ or . belongs to the program that wrote the folder, unless it is a partition.
    """
    files = [
        path
        for path in folder.rglob("*")
        if not any(
            name[0] == "." or (name[0] == "_" and "=" not in name)
            for name in path.relative_to(folder).parts
        )
        and path.is_file()
        and _is_parquet(path)
    ]
    for parent in sorted({parent for path in files for parent in path.parents}):
        for marker, kind in _VERSIONED.items():
            if any(parent.glob(marker)):
                cure = "Name that folder itself, or export" if kind == "Delta" else "Export"
                raise ValueError(
                    f"{parent} is a table in {kind}'s format, whose files also hold old rows. "
                    f"{cure} the table as plain Parquet to a folder outside it."
                )
    return sorted(files, key=naturally)


def _is_parquet(path: Path) -> bool:
    """Hive's files have no suffix."""
    with path.open("rb") as file:
        has_mark = file.read(4) == b"PAR1" and not path.name.lower().endswith(_COPIES)
    return has_mark or path.suffix.lower() in _SUFFIXES


def naturally(path: Path) -> list[Any]:
    """The key that sorts part.2 before part.10."""
    return [int(text) if i % 2 else text for i, text in enumerate(re.split(r"(\d+)", str(path)))]


def partitions(folder: Path, files: list[Path]) -> dict[str, list[Any]]:
    """For each key of paths like site=Lyon/, each file's value: all whole numbers, or text."""
    by_file = []
    for path in files:
        pairs = (name.partition("=") for name in path.relative_to(folder).parts[:-1])
        by_file.append({unquote(key): unquote(text) for key, equals, text in pairs if equals})
    values: dict[str, list[Any]] = {}
    for key in dict.fromkeys(key for keys in by_file for key in keys):
        texts = [None if keys.get(key) == _NULL_PARTITION else keys.get(key) for keys in by_file]
        is_whole = all(text is None or _WHOLE.fullmatch(text) for text in texts)
        values[key] = [int(text) if is_whole and text is not None else text for text in texts]
    return values
