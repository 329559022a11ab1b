"""Which files of a folder hold its table, and what their paths say."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from rankfill._files.parquet import pyarrow

_SUFFIXES = (".parquet", ".parq", ".pq")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_WHOLE = re.compile(r"0|-?[1-9]\d{0,17}")


def data_files(folder: Path) -> list[Path]:
    """The table's files, with part.2 before part.10.

    What begins with _ or . belongs to the program that wrote the folder, unless it is a partition.
    """
    files = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES
        and path.is_file()
        and not any(
            name[0] == "." or (name[0] == "_" and "=" not in name)
            for name in path.relative_to(folder).parts
        )
    ]
    if (current := _in_delta_log(folder)) is not None:
        if lost := current.difference(files):
            raise ValueError(
                f"The Delta log of {folder} lists {min(lost)}, which is not there. Copy the whole "
                "folder, or export the table as plain Parquet."
            )
        files = [path for path in files if path in current]
    return sorted(files, key=_naturally)


def _naturally(path: Path) -> list[Any]:
    return [int(text) if i % 2 else text for i, text in enumerate(re.split(r"(\d+)", str(path)))]


def _in_delta_log(folder: Path) -> set[Path] | None:
    """The files of a Delta table's latest version. Those of earlier ones still lie beside them."""
    log = folder / "_delta_log"
    commits = sorted(path for path in log.glob("*.json") if path.stem.isdecimal())
    actions, start = [], -1
    try:
        if not commits or int(commits[0].stem):
            # The early commits have been folded into a checkpoint.
            points = {p: int(p.name.split(".")[0]) for p in log.glob("[0-9]*.checkpoint*.parquet")}
            start = max(points.values(), default=-1)
            for path in (path for path, version in points.items() if version == start):
                actions += pyarrow().parquet.ParquetFile(path).read(["add"]).to_pylist()
        for path in (path for path in commits if int(path.stem) > start):
            actions += map(json.loads, filter(bytes.strip, path.read_bytes().splitlines()))
    except ValueError as error:
        raise ValueError(
            f"{log} is damaged ({error}). Export the table as plain Parquet."
        ) from None
    current: dict[str, Any] = {}
    for action in actions:
        removed = action.get("remove") or {}
        if current.get(removed.get("path", ""), {}).get("deletionVector") == removed.get(
            "deletionVector"
        ):
            current.pop(removed.get("path", ""), None)
        if added := action.get("add"):
            current[added["path"]] = added
    if any(added.get("deletionVector") for added in current.values()):
        raise ValueError(
            f"{folder} is a Delta table whose files still hold deleted rows. Export it as plain "
            "Parquet."
        )
    has_files = any(action.get("add") for action in actions)
    return {folder / unquote(path) for path in current} if has_files else None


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
