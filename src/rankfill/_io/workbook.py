"""One sheet of a workbook."""

import io
import zipfile
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from rankfill._io import sheet_xml
from rankfill._io.grid import Grid, cell_text
from rankfill._io.layout import gather
from rankfill._io.names import listed, quoted
from rankfill._io.numbers import is_number
from rankfill._io.options import ReadOptions, check_bytes


class _Sheet(NamedTuple):
    name: str
    rows: list[list[Any]]
    first_row: int
    uncalculated: list[str]


def read_workbook(data: bytes, options: ReadOptions) -> Grid:
    """Read the sheet that was asked for, or else the first visible one with numbers."""
    try:
        if data.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                check_bytes(sum(member.file_size for member in archive.infolist()))
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            visible = [
                s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible
            ]
            candidates = [_chosen(book.sheet_names, options.sheet)] if options.sheet else visible
            sheet = _first_with_numbers(_load(book, name, data) for name in candidates)
    except (CalamineError, zipfile.BadZipFile, zlib.error, ParseError, KeyError) as error:
        raise ValueError(
            f"It is not a workbook that can be read ({error}). If it is a zip archive, unpack "
            "it; if it is damaged or has a password, save it again as a plain xlsx."
        ) from None
    if sheet is None:
        raise ValueError(f"There is nothing in the sheets {listed(candidates)}.")
    others = listed(name for name in candidates if name != sheet.name)
    hint = f"Besides {quoted(sheet.name)}, the workbook has {others}; choose with --sheet."
    try:
        grid = gather(enumerate(sheet.rows, sheet.first_row), options, None)
    except ValueError as error:
        raise ValueError(f"{error} {hint}" if others else str(error)) from None
    grid.decisions.insert(0, f"sheet {quoted(sheet.name)}")
    if others:
        grid.notes.append(hint)
    if sheet.uncalculated:
        grid.notes.append(
            f"Formulas without a saved value, so read as holes: {listed(sheet.uncalculated)}. "
            "Open the workbook in a spreadsheet and save it."
        )
    return grid


def _load(book: CalamineWorkbook, name: str, data: bytes) -> _Sheet:
    xml = sheet_xml.sheet_xml(data, name)
    sheet_xml.check_extent(xml)
    sheet = book.get_sheet_by_name(name)
    rows, (top, left) = sheet.to_python(), sheet.start or (0, 0)
    for (row, column), text in sheet_xml.error_cells(xml).items():
        rows[row - top][column - left] = text
    return _Sheet(name, rows, top + 1, sheet_xml.uncalculated_cells(xml))


def _first_with_numbers(sheets: Iterable[_Sheet]) -> _Sheet | None:
    """Pass over cover pages, unless there is nothing else."""
    first = None
    for sheet in sheets:
        if any(is_number(cell_text(cell)) for row in sheet.rows for cell in row):
            return sheet
        first = first or (sheet if sheet.rows else None)
    return first


def _chosen(names: list[str], wanted: str) -> str:
    for name in names:
        if name.strip().casefold() == wanted.strip().casefold():
            return name
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise ValueError(f"There is no sheet {quoted(wanted)}. --sheet takes {listed(names, 20)}.")
