"""The steps that every command takes with its files."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rankfill._cli.console import note
from rankfill._files.options import ReadOptions
from rankfill._files.reader import read_table
from rankfill._files.table import Table
from rankfill._files.writer import output_format
from rankfill._report.survey import suspicions


def read(
    source: str,
    options: ReadOptions,
    *,
    targets: Sequence[str] = (),
    features: Sequence[str] | None = None,
    texts: Sequence[str] = (),
    known_limits: Mapping[str, float] | None = None,
) -> Table:
    """Read a table, and tell the user what was decided about it."""
    logging.getLogger("rankfill").info("Reading %s", source)
    table = read_table(
        source, options, targets=targets, features=features, texts=texts, known_limits=known_limits
    )
    note(f"Read {table.source}: {', '.join(table.decisions)}.")
    for text in table.notes + suspicions(table, check_ids=features is None):
        note(f"Note: {text}")
    return table


def check_outputs(
    outputs: Iterable[Path | None],
    inputs: Iterable[str | Path | None],
    tables: Iterable[Path | None] = (),
) -> None:
    """Refuse, before any long work, outputs that cannot be written or would destroy an input.

    `tables` are more outputs, of which one may be "-".
    """
    wanted = [path for path in tables if path is not None]
    files = [path for path in wanted if str(path) != "-"]
    if len(wanted) > len(files) + 1:
        raise ValueError("Only one table can go to standard output. Name files for the others.")
    for table in files:
        output_format(table)
    outputs = [*files, *outputs]
    taken = {Path(path).resolve(): "an input" for path in inputs if path and str(path) != "-"}
    for path in outputs:
        if path is None:
            continue
        if str(path) == "-":
            raise ValueError("Only a table can go to standard output. Name a file instead of -.")
        target = path.resolve()
        if target in taken:
            raise ValueError(f"Cannot write {path}: it is also {taken[target]}. Use another name.")
        taken[target] = "another output"
        if not target.parent.is_dir():
            raise ValueError(f"Cannot write {path}: its folder does not exist. Create it first.")
        if target.exists() and not target.is_file():
            raise ValueError(f"Cannot write {path}: it is a folder or a device. Name a file.")
        if not os.access(target.parent, os.W_OK):
            raise ValueError(f"Cannot write {path}: its folder is read-only. Choose another.")
