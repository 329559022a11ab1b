"""Replace a folder of output all at once."""

import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rankfill._files.names import listed

_PART = re.compile(r"rows-\d{6,}\.parquet")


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
