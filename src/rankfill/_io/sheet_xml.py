"""What an xlsx sheet's own XML tells, and the workbook library does not."""

import io
import posixpath
import re
import zipfile
from xml.etree import ElementTree

from xlsxwriter.utility import xl_cell_to_rowcol

from rankfill._io.options import MAX_SHEET_CELLS

# The start tag of a cell that has content, and not only a format.
_CELL = rb'<(?:\w+:)?c (?=[^>]*?\br="([A-Z]+)(\d+)")%b[^>]*(?<!/)>'
_FORMULA = rb"<(?:\w+:)?f\b[^>]*(?:/>|>[^<]*</(?:\w+:)?f>)"
_FILLED = re.compile(_CELL % b"")
_ERROR = re.compile(_CELL % rb'(?=[^>]*\bt="e")' + rb"(?:%b)?<(?:\w+:)?v>([^<]+)" % _FORMULA)
# A formula that gives empty text has the type "str".
_UNCALCULATED = re.compile(_CELL % rb'(?![^>]*\bt="str")' + _FORMULA + rb"(?!<(?:\w+:)?v>[^<])")


def sheet_xml(data: bytes, name: str) -> bytes:
    """The XML of the named sheet; nothing, if the workbook is not xlsx."""
    if not data.startswith(b"PK"):
        return b""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return b""
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        keys = {v for s in sheets if s.get("name") == name for k, v in s.items() if "}id" in k}
        for link in ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels")):
            if link.get("Id") in keys:
                return archive.read(posixpath.join("xl", link.get("Target", "")).lstrip("/"))
    return b""


def check_extent(xml: bytes) -> None:
    """Refuse before loading: a sheet is held as the full rectangle around its cells."""
    letters, last_row = set(), b"1"
    for match in _FILLED.finditer(xml):
        letters.add(match[1])
        last_row = match[2]
    last_column = max(letters, key=lambda name: (len(name), name), default=b"A")
    corner = (last_column + last_row).decode()
    row, column = xl_cell_to_rowcol(corner)
    if (row + 1) * (column + 1) > MAX_SHEET_CELLS:
        raise ValueError(
            f"The sheet reaches to {corner}, past the limit of {MAX_SHEET_CELLS:,} cells. "
            "Delete any stray cells far from the table, or save it as CSV."
        )


def error_cells(xml: bytes) -> dict[tuple[int, int], str]:
    """Texts like #DIV/0! by row and column from 0. The library reads them as empty."""
    matches = _ERROR.finditer(xml) if b't="e"' in xml else ()
    return {xl_cell_to_rowcol((m[1] + m[2]).decode()): m[3].decode() for m in matches}


def uncalculated_cells(xml: bytes) -> list[str]:
    """The addresses of formulas that a program wrote without their values."""
    matches = _UNCALCULATED.finditer(xml) if b"f>" in xml else ()
    return [(match[1] + match[2]).decode() for match in matches]
