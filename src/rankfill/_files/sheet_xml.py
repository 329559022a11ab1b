"""What the XML of an xlsx or ods sheet tells, and the workbook library does not."""

import io
import posixpath
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import IO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from rankfill._files.options import MAX_SHEET_CELLS

# A row and a column, from 0.
Cell = tuple[int, int]

_TRUE = ("1", "true")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_CALC = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}"


@dataclass
class Markup:
    """That of one sheet."""

    # Texts like #DIV/0!, which the library reads as empty, and empty text for placeholders.
    errors: dict[Cell, str] = field(default_factory=dict)
    # The addresses of formulas that a program wrote without their values.
    uncalculated: list[str] = field(default_factory=list)
    # Formulas that hold 0 in a workbook that asks to be recalculated, where others in their column
    # hold a result.
    doubtful: list[str] = field(default_factory=list)
    # Those of xlsx and xls come from the library.
    merged: list[tuple[Cell, Cell]] = field(default_factory=list)
    hidden_rows: list[range] = field(default_factory=list)
    hidden_columns: list[range] = field(default_factory=list)
    corner: Cell = (0, 0)
    is_ods: bool = False

    def reach(self, row: int, column: int) -> None:
        """Refuse before loading: a sheet is held as the full rectangle around its cells."""
        row, column = self.corner = max(row, self.corner[0]), max(column, self.corner[1])
        if (row + 1) * (column + 1) > MAX_SHEET_CELLS:
            raise ValueError(
                f"The sheet reaches to {xl_rowcol_to_cell(row, column)}, past the limit of "
                f"{MAX_SHEET_CELLS:,} cells. Delete any stray cells far from the table, or save it "
                "as CSV."
            )


def read_markup(data: bytes, name: str) -> Markup | None:
    """Go through the named sheet. The binary formats, xls and xlsb, give None."""
    if not data.startswith(b"PK"):
        return None
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "content.xml" in archive.namelist():
            return _of_ods(archive.open("content.xml"), name)
        if "xl/workbook.xml" not in archive.namelist():
            return None
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        sheets = book.iterfind(".//{*}sheet")
        is_stale = any(c.get("fullCalcOnLoad") in _TRUE for c in book.iterfind("{*}calcPr"))
        keys = {v for s in sheets if s.get("name") == name for k, v in s.items() if "}id" in k}
        for link in ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels")):
            if link.get("Id") in keys:
                path = posixpath.join("xl", link.get("Target", "")).lstrip("/")
                return _of_xlsx(archive.open(path), is_stale)
    return None


def _of_xlsx(xml: IO[bytes], is_stale: bool) -> Markup:
    markup, row = Markup(), -1
    results: dict[Cell, str] = {}
    for _, element in ElementTree.iterparse(xml):
        tag = element.tag
        if tag.endswith(("}c", "}v")):
            continue
        is_hidden = element.get("hidden") in _TRUE
        if tag.endswith("}row"):
            row = int(element.get("r", row + 2)) - 1
            markup.hidden_rows += [range(row, row + 1)] * is_hidden
            results |= _xlsx_row(element, row, markup)
            element.clear()
        elif tag.endswith("}col") and is_hidden:
            first, last = int(element.attrib["min"]), int(element.attrib["max"])
            markup.hidden_columns.append(range(first - 1, last))
    # XlsxWriter stores 0 unless it is told a result, and has the spreadsheet calculate on opening.
    calculated = {column for (_, column), text in results.items() if text not in ("", "0")}
    for cell, text in results.items():
        if is_stale and text == "0" and cell[1] in calculated:
            markup.doubtful.append(xl_rowcol_to_cell(*cell))
        elif not text or (is_stale and text == "0"):
            markup.uncalculated.append(xl_rowcol_to_cell(*cell))
            markup.errors |= {cell: ""} if text else {}
    return markup


def _xlsx_row(cells: Element, row: int, markup: Markup) -> dict[Cell, str]:
    """Note a row's errors and its extent, and return the saved results of its formulas."""

    def column_of(place: int) -> int:
        # A cell without an address follows the one before it.
        for j in range(place, -1, -1):
            if address := cells[j].get("r"):
                return int(xl_cell_to_rowcol(address)[1]) + place - j
        return place

    space, last = cells.tag.removesuffix("row"), None
    results: dict[Cell, str] = {}
    for place, cell in enumerate(cells):
        if not len(cell):
            continue  # It has only a format.
        last, kind = place, cell.get("t")
        if kind == "e":
            markup.errors[row, column_of(place)] = cell.findtext(f"{space}v") or "#ERROR"
        # A formula that gives empty text has the type "str".
        elif cell[0].tag == f"{space}f" and kind != "str":
            top, left = bottom, right = row, column_of(place)
            # Only the first cell of an array's range has the formula.
            if cell[0].get("t") == "array" and (span := cell[0].get("ref")):
                bottom, right = xl_cell_to_rowcol(span.rpartition(":")[2])
                markup.reach(bottom, right)
            covered = product(range(top, bottom + 1), range(left, right + 1))
            results |= dict.fromkeys(covered, cell.findtext(f"{space}v") or "")
    if last is not None:
        markup.reach(row, column_of(last))
    return results


def _of_ods(xml: IO[bytes], name: str) -> Markup:
    markup, n_rows, n_columns = Markup(is_ods=True), 0, 0
    for element in _ods_lines(xml, name):
        is_hidden = element.get(f"{_TABLE}visibility", "visible") != "visible"
        if element.tag == f"{_TABLE}table-column":
            columns = range(n_columns, n_columns := n_columns + _count(element, "columns-repeated"))
            markup.hidden_columns += [columns] * is_hidden
        else:
            rows = range(n_rows, n_rows := n_rows + _count(element, "rows-repeated"))
            markup.hidden_rows += [rows] * is_hidden
            _ods_row(element, rows, markup)
    return markup


def _ods_lines(xml: IO[bytes], name: str) -> Iterator[Element]:
    """The columns and the rows of one sheet."""
    is_inside = False
    for event, element in ElementTree.iterparse(xml, ("start", "end")):
        if element.tag == f"{_TABLE}table":
            if is_inside and event == "end":
                return
            is_inside = element.get(f"{_TABLE}name") == name
        elif event == "end" and element.tag in (f"{_TABLE}table-row", f"{_TABLE}table-column"):
            if is_inside:
                yield element
            element.clear()


def _count(element: Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))


def _ods_row(cells: Element, rows: range, markup: Markup) -> None:
    end = 0
    for cell in cells:
        columns = range(end, end := end + _count(cell, "columns-repeated"))
        first, has_value = (rows[0], columns[0]), f"{_OFFICE}value-type" in cell.attrib
        is_formula, text = f"{_TABLE}formula" in cell.attrib, "".join(cell.itertext()).strip()
        if has_value or text:
            markup.reach(rows[-1], columns[-1])
        if cell.get(f"{_CALC}value-type") == "error" or (
            is_formula and text.startswith(("#", "Err:"))
        ):
            markup.errors |= {(i, j): text or "#ERROR" for i in rows for j in columns}
        elif is_formula and not has_value and not len(cell):
            markup.uncalculated.append(xl_rowcol_to_cell(*first))
        down, across = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
        if down * across > 1:
            markup.merged += [((rows[0], j), (rows[0] + down - 1, j + across - 1)) for j in columns]
