"""Write columns as CSV, xlsx or Parquet, by the file's extension."""

import csv
import gzip
import io
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import numpy as np

from rankfill._io.arrays import pyarrow
from rankfill._io.atomic import replacing
from rankfill._io.formulas import guard
from rankfill._io.grid import cell_text, number_text
from rankfill._io.names import quoted
from rankfill._io.table import Cells, text_array

FORMATS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx", ".parquet")
FILLED_COLOUR, WRONG_COLOUR = "#FFE699", "#F4A6A0"

_CELLS_PER_CHUNK = 200_000
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767


@dataclass
class Output:
    """Named columns to write, and for some of them which cells were filled in, or wrong."""

    names: list[str]
    columns: list[Cells]
    filled: dict[int, Cells] = field(default_factory=dict)
    wrong: dict[int, Cells] = field(default_factory=dict)

    @classmethod
    def of(cls, columns: Mapping[str, Cells]) -> "Output":
        """From columns by name."""
        return cls(list(columns), list(columns.values()))

    @property
    def n_rows(self) -> int:
        """The number of rows under the header."""
        return len(self.columns[0])

    def transposed(self) -> "Output":
        """With the first column as the header, and the header as the first column."""
        ids, *rest = self.columns
        cells = np.array(rest, dtype=object if any(c.dtype == object for c in rest) else None)

        def turned(marks: dict[int, Cells]) -> dict[int, Cells]:
            none = np.zeros(self.n_rows, bool)
            return dict(
                enumerate(np.array([marks.get(j + 1, none) for j in range(len(rest))]).T, 1)
            )

        columns = [text_array(self.names[1:]), *cells.T]
        return Output([self.names[0], *ids], columns, turned(self.filled), turned(self.wrong))

    def chunks(self) -> Iterator[slice]:
        """Slices of rows that are small enough to hold as Python objects."""
        step = max(_CELLS_PER_CHUNK // len(self.columns), 16)
        return (slice(start, start + step) for start in range(0, self.n_rows, step))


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
            _write_workbook(output, temporary)
        elif suffix == ".parquet":
            _write_parquet(output, temporary)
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


def _as_csv(cells: Cells) -> Sequence[str]:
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


def _write_parquet(output: Output, path: Path) -> None:
    arrow = pyarrow()
    arrays = [
        arrow.array([cell_text(cell) for cell in column], "string")
        if column.dtype == object
        else arrow.array(column, from_pandas=True)
        for column in output.columns
    ]
    arrow.parquet.write_table(arrow.table(arrays, names=output.names), path)


def _write_workbook(output: Output, path: Path) -> None:
    import xlsxwriter

    if output.n_rows >= _SHEET_ROWS or len(output.columns) > _SHEET_COLUMNS:
        raise ValueError(
            f"A sheet holds {_SHEET_ROWS:,} rows by {_SHEET_COLUMNS:,} columns, and the result has "
            f"{output.n_rows + 1:,} by {len(output.columns):,}. Write .csv or .parquet instead."
        )
    # Rows are spooled to files, which a failure would otherwise leave behind.
    with TemporaryDirectory(ignore_cleanup_errors=True) as spool, path.open("wb") as file:
        book = xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": spool})
        sheet = book.add_worksheet()
        bold = book.add_format({"bold": True})
        filled, wrong = (book.add_format({"bg_color": c}) for c in (FILLED_COLOUR, WRONG_COLOUR))
        sheet.freeze_panes(1, 0)
        for j, name in enumerate(output.names):
            sheet.set_column(j, j, min(max(len(name) + 2, 11), 40))
            _write_cell(sheet, 0, j, name, bold)
        for rows in output.chunks():
            cells = zip(*(column[rows].tolist() for column in output.columns), strict=True)
            for i, row in enumerate(cells, rows.start):
                for j, cell in enumerate(row):
                    style = filled if j in output.filled and output.filled[j][i] else None
                    style = wrong if j in output.wrong and output.wrong[j][i] else style
                    _write_cell(sheet, i + 1, j, cell, style)
        try:
            book.close()
        except xlsxwriter.exceptions.XlsxFileError as error:
            raise OSError(f"Cannot write the workbook: {error}") from None


class _AllDigits(float):
    """XlsxWriter formats numbers to 16 digits, which changes the last bit of some."""

    def __format__(self, _: str) -> str:
        return number_text(float(self))


def _write_cell(sheet: Any, row: int, column: int, cell: Any, style: Any) -> None:
    # Never sheet.write, which turns text into formulas and links.
    if isinstance(cell, str):
        if len(cell) > _CELL_CHARACTERS:
            raise ValueError(
                f"The text {quoted(cell)} is too long for a sheet's cell. Write .csv instead."
            )
        if cell.startswith("<r>") and cell.endswith("</r>"):
            # XlsxWriter 3.2 would take this for its own rich-text XML, unless it comes in pieces.
            sheet.write_rich_string(row, column, cell[0], cell[1], cell[2:])
        elif cell:
            sheet.write_string(row, column, cell, style)
    elif isinstance(cell, bool):
        sheet.write_boolean(row, column, cell, style)
    elif cell == cell:
        sheet.write_number(row, column, _AllDigits(cell), style)
