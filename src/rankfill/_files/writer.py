"""Write columns as CSV, xlsx, Parquet, SPSS or Stata, by the file's extension."""

import csv
import gzip
import io
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from rankfill._files.atomic import replacing
from rankfill._files.extras import pyarrow, pyreadstat
from rankfill._files.formulas import guard
from rankfill._files.grid import cell_text, number_text
from rankfill._files.output import Output
from rankfill._files.parquet import write_parquet
from rankfill._files.sheet_writer import write_workbook
from rankfill._files.stats_writer import write_stats
from rankfill._files.stored import Kept

_STATS = {".sav": "SPSS", ".dta": "Stata"}
FORMATS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx", ".parquet", *_STATS)


def output_format(path: str | Path) -> str:
    """The format that a name asks for; "-" is CSV on standard output."""
    name = str(path).lower()
    suffix = ".csv" if name == "-" else next(filter(name.endswith, FORMATS), None)
    if suffix is None:
        raise ValueError(
            f"Cannot tell the format of {path} from its name. End it in {', '.join(FORMATS)}."
        )
    if suffix == ".parquet":
        pyarrow()
    elif suffix in _STATS:
        pyreadstat()
    return suffix


def write_tables(outputs: Mapping[Any, Output], stack: ExitStack) -> None:
    """Write each table to its path. The files take their places when `stack` closes."""
    for path, output in outputs.items():
        suffix = output_format(path)
        if str(path) == "-":
            sys.stdout.flush()
            _write_text(output, sys.stdout.buffer, ",")
            continue
        temporary = stack.enter_context(replacing(path))
        if suffix == ".xlsx":
            write_workbook(output, temporary)
        elif suffix == ".parquet":
            write_parquet(output.names, output.columns, temporary)
        elif suffix in _STATS:
            write_stats(_STATS[suffix], output, temporary)
        else:
            with temporary.open("wb") as file, ExitStack() as layers:
                stream: Any = file
                if suffix.endswith(".gz"):
                    stream = layers.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
                _write_text(output, stream, "\t" if suffix.startswith(".tsv") else ",")


def write_table(path: str | Path, output: Output) -> None:
    """Write one table, replacing an earlier file only once the new one is whole."""
    with ExitStack() as stack:
        write_tables({path: output}, stack)


def _as_csv(cells: Kept) -> Sequence[str]:
    if cells.dtype.kind == "f":
        return list(map(number_text, cells.tolist()))
    return [guard(cell) if isinstance(cell, str) else cell_text(cell) for cell in cells.tolist()]


def _write_text(output: Output, stream: IO[bytes], separator: str) -> None:
    def write(rows: Any) -> None:
        text = io.StringIO()
        # The standard line end, which also makes the writer quote a bare carriage return.
        csv.writer(text, delimiter=separator, lineterminator="\r\n").writerows(rows)
        stream.write(text.getvalue().encode())

    write([map(guard, output.names)])
    for rows in output.chunks():
        write(zip(*(_as_csv(column[rows]) for column in output.columns), strict=True))
    stream.flush()
