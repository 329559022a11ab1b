"""One sheet of a workbook."""

import io
import zipfile
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum
from xlsxwriter.utility import xl_col_to_name

from rankfill._files.grid import Grid, cell_text
from rankfill._files.layout import gather, header_line
from rankfill._files.names import counted, listed, quoted
from rankfill._files.options import ReadOptions, check_bytes
from rankfill._files.sheet_xml import Markup, read_markup
from rankfill._table.parser import is_number

# LibreOffice does not calculate on opening.
_RECALCULATE = "Open the workbook in a spreadsheet, recalculate all of it, and save it."


class _Sheet(NamedTuple):
    name: str
    rows: list[list[Any]]
    # Where the first of the cells stands, from 0.
    top: int
    left: int
    markup: Markup
    is_binary: bool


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
        n_merged = _unmerge(sheet, options)
        grid = gather(enumerate(sheet.rows, sheet.top + 1), options, None)
    except ValueError as error:
        raise ValueError(f"{error} {hint}" if others else str(error)) from None
    grid.decisions.insert(0, f"sheet {quoted(sheet.name)}")
    if others:
        grid.notes.append(hint)
    if n_merged:
        grid.decisions.append(f"{counted(n_merged, 'merged cell')} given their range's value")
    grid.notes += _notes(sheet)
    return grid


def _load(book: CalamineWorkbook, name: str, data: bytes) -> _Sheet:
    of_xml = read_markup(data, name)
    markup = of_xml or Markup()
    sheet = book.get_sheet_by_name(name, load_merged_cells=not markup.is_ods)
    markup.merged += [] if markup.is_ods else sheet.merged_cell_ranges
    rows, (top, left) = sheet.to_python(), sheet.start or (0, 0)
    if markup.errors:
        # The library's rectangle may stop short of an error cell.
        rows = [*([] for _ in range(top)), *([""] * left + row for row in rows)]
        rows += [[] for _ in range(markup.corner[0] + 1 - len(rows))]
        rows, top, left = [row + [""] * (markup.corner[1] + 1 - len(row)) for row in rows], 0, 0
        for (row, column), text in markup.errors.items():
            rows[row][column] = text
    return _Sheet(name, rows, top, left, markup, of_xml is None)


def _unmerge(sheet: _Sheet, options: ReadOptions) -> int:
    """Give the value of a merged range to the cells that it covers, and count them."""
    if not sheet.markup.merged:
        return 0
    header, count = header_line(enumerate(sheet.rows, sheet.top + 1), options), 0
    for (top, left), (bottom, right) in sheet.markup.merged:
        first, start = top - sheet.top, left - sheet.left
        rows = sheet.rows[first : bottom - sheet.top + 1] if min(first, start) >= 0 else []
        if not rows or start >= len(rows[0]) or (value := rows[0][start]) == "":
            continue
        # Text across columns is a title or a remark, and so is anything above the table.
        spreads = not isinstance(value, str) and top >= header
        columns = range(start, min(right - sheet.left + 1, len(rows[0])) if spreads else start + 1)
        for row in (row for row in rows if any(cell != "" for cell in row)):
            for j in columns:
                count, row[j] = count + (row[j] == ""), value
    return count


def _notes(sheet: _Sheet) -> list[str]:
    notes, markup = [], sheet.markup
    if markup.uncalculated:
        notes.append(
            f"Formulas without a saved value, so read as missing: {listed(markup.uncalculated)}. "
            f"{_RECALCULATE}"
        )
    if markup.doubtful:
        notes.append(
            f"Formulas whose saved 0 may never have been calculated: {listed(markup.doubtful)}. "
            f"{_RECALCULATE}"
        )
    rows = range(sheet.top, sheet.top + len(sheet.rows))
    columns = range(sheet.left, sheet.left + len(sheet.rows[0]))
    if hidden := [i + 1 for run in markup.hidden_rows for i in _shared(run, rows)]:
        notes.append(f"Hidden rows, read like the others: {listed(hidden)}. --skip leaves one out.")
    if hidden := [j for run in markup.hidden_columns for j in _shared(run, columns)]:
        letters = map(xl_col_to_name, hidden)
        notes.append(
            f"Hidden columns, read like the others: {listed(letters)}. --drop leaves one out."
        )
    if sheet.is_binary:
        notes.append(
            "In xls and xlsb, error cells such as #DIV/0! pass for empty ones, and hidden rows go "
            "unnoticed. Save the workbook as xlsx to have them checked."
        )
    return notes


def _shared(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))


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
