"""The steps that every command takes with its files."""

import logging
import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from rankfill._cli.console import note, working
from rankfill._files.atomic import check_replaceable, replacing, replacing_folder
from rankfill._files.options import ReadOptions
from rankfill._files.output import Output
from rankfill._files.reader import read_table
from rankfill._files.table import Table
from rankfill._files.writer import output_format, write_tables
from rankfill._model_file.archive import save_with_habits
from rankfill._model_file.habits import FileHabits
from rankfill._report.findings import Findings
from rankfill._report.suspicions import suspicions
from rankfill._report.wording import Fact


class Job(ExitStack):
    """A command's work, with its progress. The outputs take their places only if it ends well."""

    def __enter__(self) -> Self:
        self.warnings = self.enter_context(working())
        return self

    def write_table(self, path: Path, table: Output) -> None:
        """Write a table in the format that its name asks for."""
        write_tables({path: table}, self)

    def write_model(self, path: Path, model: Any, habits: FileHabits) -> None:
        """Write a model file."""
        save_with_habits(model, self.enter_context(replacing(path)), habits)

    def write_page(self, path: Path, page: str) -> None:
        """Write HTML."""
        self.enter_context(replacing(path)).write_text(page, "utf-8", errors="replace")

    def write_report(self, path: Path | None, findings: Findings, label: str | None = None) -> None:
        """Write the report on a fit, if one is wanted."""
        if path:
            from rankfill._report.page import render

            self.write_page(path, render(findings, self.warnings, label))

    def new_folder(self, path: Path, source: str) -> Path:
        """Where to write the parts that will replace the folder `path`."""
        check_replaceable(path, source)
        return self.enter_context(replacing_folder(path))


def wrote(*paths: Path | None) -> list[Fact]:
    """The line that names the files, if any were written."""
    names = [str(path) for path in paths if path and str(path) != "-"]
    return [Fact("Wrote", ", ".join(names), {"wrote": names})] if names else []


def read(source: str, options: ReadOptions, **wanted: Any) -> Table:
    """Read a table, as `read_table` does, and tell the user what was decided about it."""
    logging.getLogger("rankfill").info("Reading %s", source)
    table = read_table(source, options, **wanted)
    note(f"Read {table.source}: {', '.join(table.decisions)}.")
    checks = {"check_ids": "features" not in wanted, "check_time": "variables" not in wanted}
    for text in [*table.notes, *suspicions(table, **checks)]:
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
