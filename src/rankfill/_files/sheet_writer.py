"""Write an xlsx workbook."""

import datetime
import math
from decimal import Decimal
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rankfill._files.grid import cell_text, number_text
from rankfill._files.names import quoted
from rankfill._files.output import Output

FILLED_COLOUR, OUTLIER_COLOUR = "#FFE699", "#F4A6A0"

# The limits of the xlsx format.
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767
# A spreadsheet keeps 15 digits of what it is given.
_LARGEST_WHOLE = 10**15
# Spreadsheets begin in 1900, and disagree on whether that was a leap year.
_FIRST_YEAR = 1901
_TIME_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def write_workbook(output: Output, path: Path) -> None:
    """Write one sheet, with the imputed cells and the outliers coloured."""
    import xlsxwriter

    if output.n_rows >= _SHEET_ROWS or len(output.columns) > _SHEET_COLUMNS:
        raise ValueError(
            f"A sheet holds {_SHEET_ROWS:,} rows by {_SHEET_COLUMNS:,} columns, and the result has "
            f"{output.n_rows + 1:,} by {len(output.columns):,}. Write .csv or .parquet instead."
        )
    # Rows are spooled to files, which a failure would otherwise leave behind.
    with TemporaryDirectory(ignore_cleanup_errors=True) as spool, path.open("wb") as file:
        book = xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": spool})
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})

        @cache
        def style(colour: str | None, shown: str | None) -> Any:
            asked = {"bg_color": colour, "num_format": shown}
            return (
                book.add_format({k: v for k, v in asked.items() if v}) if colour or shown else None
            )

        sheet.freeze_panes(1, 0)
        for j, (name, column) in enumerate(zip(output.names, output.columns, strict=True)):
            # A date that is wider than its column shows as ####.
            has_times = any(isinstance(cell, datetime.datetime) for cell in column[:50].tolist())
            sheet.set_column(j, j, min(max(len(name) + 2, 20 if has_times else 11), 40))
            _write_cell(sheet, 0, j, name, bold)
        for rows in output.chunks():
            cells = zip(*(column[rows].tolist() for column in output.columns), strict=True)
            for i, row in enumerate(cells, rows.start):
                for j, cell in enumerate(row):
                    colour = FILLED_COLOUR if j in output.filled and output.filled[j][i] else None
                    colour = (
                        OUTLIER_COLOUR if j in output.outliers and output.outliers[j][i] else colour
                    )
                    value, shown = _for_sheet(cell)
                    _write_cell(sheet, i + 1, j, value, style(colour, shown))
        try:
            book.close()
        except xlsxwriter.exceptions.XlsxFileError as error:
            raise OSError(f"the workbook could not be packed ({error})") from None


def _for_sheet(cell: Any) -> tuple[Any, str | None]:
    """A value and the format that shows it. What a sheet cannot hold exactly becomes text."""
    if isinstance(cell, str | bool) or (isinstance(cell, float) and math.isfinite(cell)):
        return cell, None
    if isinstance(cell, int) and abs(cell) < _LARGEST_WHOLE:
        return float(cell), None
    if isinstance(cell, Decimal) and Decimal(f"{float(cell):.15g}") == cell:
        return float(cell), f"{0:.{max(-int(cell.as_tuple().exponent), 0)}f}"
    for kind, shown in _TIME_FORMATS.items():
        if isinstance(cell, kind) and _fits_a_sheet(cell):
            return cell, shown
    return cell_text(cell), None


def _fits_a_sheet(time: Any) -> bool:
    """A sheet has no zones, no early years, no negative times, and nothing under a millisecond."""
    if isinstance(time, datetime.timedelta):
        return time.days >= 0 and not (time.microseconds % 1000 or getattr(time, "nanoseconds", 0))
    is_finer = getattr(time, "microsecond", 0) % 1000 or getattr(time, "nanosecond", 0)
    is_early = getattr(time, "year", _FIRST_YEAR) < _FIRST_YEAR
    return not (is_finer or is_early or getattr(time, "tzinfo", None))


class _AllDigits(float):
    """XlsxWriter formats numbers to 16 digits, which changes the last bit of some."""

    def __format__(self, _: str) -> str:
        return number_text(float(self))


def _write_cell(sheet: Any, row: int, column: int, cell: Any, style: Any) -> None:
    # Never sheet.write, which turns text into formulas and links.
    if isinstance(cell, str):
        # Excel counts UTF-16 units, of which an emoji has two.
        if len(cell.encode("utf-16-le", "surrogatepass")) > 2 * _CELL_CHARACTERS:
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
    elif isinstance(cell, float):
        sheet.write_number(row, column, _AllDigits(cell), style)
    else:
        sheet.write_datetime(row, column, cell, style)
