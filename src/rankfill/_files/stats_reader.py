"""SPSS, Stata and SAS files."""

import re
from typing import Any, BinaryIO

import numpy as np

from rankfill._files.extras import pyarrow, pyreadstat
from rankfill._files.grid import Grid
from rankfill._files.names import counted, listed, quoted
from rankfill._files.options import ReadOptions, check_shape
from rankfill._files.parquet import typed_grid
from rankfill._files.stats_times import as_times
from rankfill._files.stored import Stored, Variable, objects

_READERS = {
    "SPSS": "read_sav",
    "Stata": "read_dta",
    "SAS": "read_sas7bdat",
    "SAS transport": "read_xport",
}
_TRANSPORT_RECORD = 80


def read_stats(file_format: str, file: BinaryIO, options: ReadOptions) -> Grid:
    """Read the table and its codebook. Declared missing codes become nulls."""
    library = pyreadstat()
    read = getattr(library, _READERS[file_format])
    # The library's dates miss many display formats, and wrap durations at 24 hours.
    settings = {"encoding": options.encoding, "disable_datetime_conversion": True}
    if file_format == "SAS transport":
        _check_transport(file.read())
    else:
        settings["user_missing"] = True
    try:
        file.seek(0)
        _, about = read(file, metadataonly=True, **settings)
        check_shape(about.number_rows or 1, about.number_columns, transposed=options.transpose)
        file.seek(0)
        cells, about = read(file, output_format="dict", **settings)
    except (library.ReadstatError, library.PyreadstatError, UnicodeError) as error:
        raise ValueError(
            f"This {file_format} file cannot be read ({error}). If it is damaged, save it "
            "again; if its text is at fault, give its --encoding, such as windows-1252."
        ) from None
    # A transport file does not state its number of rows.
    check_shape(about.number_rows, about.number_columns, transposed=options.transpose)
    stored = [
        _stored(name, cells.pop(name), _variable(file_format, about, name), about)
        for name in about.column_names
    ]
    grid = typed_grid(file_format, stored, options)
    if counts := {c.arrow_field.name: n for c in stored if (n := _count_missing_codes(c))}:
        count = counted(sum(counts.values()), "cell")
        grid.notes.append(
            f"Declared missing codes, so read as missing: {count} in {listed(counts)}."
        )
    return grid


def _check_transport(data: bytes) -> None:
    """The format has no count of rows, so the library reads on to the end, whatever is there."""
    if len(re.findall(rb"HEADER RECORD\*{7}MEMB", data)) > 1:
        raise ValueError("It holds several SAS data sets. Export the one that you want alone.")
    if len(data) % _TRANSPORT_RECORD:
        raise ValueError("It is a SAS transport file that was cut short. Copy it again.")


def _variable(file_format: str, about: Any, name: str) -> Variable:
    return Variable(
        file_format,
        about.column_names_to_labels.get(name),
        about.variable_value_labels.get(name, {}),
        about.missing_ranges.get(name, []),
        about.variable_measure.get(name),
        about.original_variable_types.get(name),
        about.readstat_variable_types[name] == "string",
    )


def _stored(name: str, cells: list[Any], variable: Variable, about: Any) -> Stored:
    arrow, storage = pyarrow(), about.readstat_variable_types[name]
    # Stata's .a to .z and SAS's .A to .Z come as letters.
    codes = variable.missing_codes(cells).union(about.missing_user_values.get(name, ()))
    values = [None if cell in codes else cell for cell in cells] if codes else cells
    file_cells = objects([cell if cell in codes else None for cell in cells]) if codes else None
    dtype = "string" if variable.is_text else "int64" if "int" in storage else "float64"
    array = arrow.array(values, dtype, from_pandas=True)
    try:
        if dtype != "string" and (times := as_times(np.array(values, float), variable)) is not None:
            array, file_cells = arrow.array(times, from_pandas=True), objects(cells)
    except OverflowError:
        raise ValueError(
            f"{quoted(name)} has the format {variable.display_format}, but numbers that are no "
            "dates. Correct them, or give the column a numeric format."
        ) from None
    return Stored(array, arrow.field(name, array.type), variable=variable, file_cells=file_cells)


def _count_missing_codes(column: Stored) -> int:
    if column.file_cells is None:
        return 0
    return sum(cell is not None for cell in column.file_cells[np.asarray(column.array.is_null())])
