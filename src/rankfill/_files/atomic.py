"""Replace a file or a folder of output all at once, so that a failure leaves the old one whole."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rankfill._files.names import listed

_FAILED = "it cannot be written: "
_PART = re.compile(r"rows-\d{6,}\.parquet")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and rename it to `path` if the block succeeds."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist. Create it first.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    temporary = _temporary_beside(target)
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        is_about_another = error.filename not in (None, str(temporary), temporary)
        if is_about_another or isinstance(error, BrokenPipeError):
            raise
        reason = str(error.strerror or error).removeprefix(_FAILED)
        raise OSError(error.errno, _FAILED + reason, str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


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
    new, old = _temporary_beside(target), _temporary_beside(target)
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


def _temporary_beside(target: Path) -> Path:
    return target.with_name(f".{secrets.token_hex(6)}.part")
