"""One sheet of a workbook."""

import io
import re
import zipfile
import zlib

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum
from xlsxwriter.utility import xl_cell_to_rowcol

from rankfill._io.grid import Grid
from rankfill._io.layout import gather
from rankfill._io.names import listed, quoted
from rankfill._io.options import MAX_SHEET_CELLS, ReadOptions, check_bytes

# The column and row of a cell that has content, and not only a format.
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')


def read_workbook(data: bytes, options: ReadOptions) -> Grid:
    """Read the sheet that was asked for, or else the first visible one with content."""
    try:
        if data.startswith(b"PK"):
            _check_size(data)
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            names = book.sheet_names
            visible = [
                s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible
            ]
            candidates = [_chosen(names, options.sheet)] if options.sheet else visible
            sheet = next((s for s in map(book.get_sheet_by_name, candidates) if s.height), None)
            if sheet is None or sheet.start is None:
                raise ValueError(f"There is nothing in the sheets {listed(candidates)}.")
            grid = gather(enumerate(sheet.to_python(), sheet.start[0] + 1), options, None)
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"It is not a workbook that can be read ({error}). If it is a zip archive, unpack "
            "it; if it is damaged or has a password, save it again as a plain xlsx."
        ) from None
    grid.decisions.insert(0, f"sheet {quoted(sheet.name)}")
    if not options.sheet and (others := [name for name in visible if name != sheet.name]):
        grid.notes.append(f"The workbook also has {listed(others)}; choose with --sheet.")
    return grid


def _chosen(names: list[str], wanted: str) -> str:
    for name in names:
        if name.strip().casefold() == wanted.strip().casefold():
            return name
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise ValueError(f"There is no sheet {quoted(wanted)}. --sheet takes {listed(names, 20)}.")


def _check_size(data: bytes) -> None:
    """Refuse before loading: a sheet is held as the full rectangle around its cells."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()))
        for member in archive.namelist():
            if not member.startswith("xl/worksheets/"):
                continue
            letters, last_row = set(), b"1"
            for match in _FILLED_CELL.finditer(archive.read(member)):
                letters.add(match[1])
                last_row = match[2]
            last_column = max(letters, key=lambda name: (len(name), name), default=b"A")
            corner = (last_column + last_row).decode()
            row, column = xl_cell_to_rowcol(corner)
            if (row + 1) * (column + 1) > MAX_SHEET_CELLS:
                raise ValueError(
                    f"A sheet reaches to {corner}, past the limit of {MAX_SHEET_CELLS:,} cells. "
                    "Delete any stray cells far from the table, or save it as CSV."
                )
