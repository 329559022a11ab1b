"""Write an SPSS or Stata file, with the labels and the missing codes that its columns came with."""

import datetime
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import pandas as pd

from rankfill._base.warn import warn
from rankfill._files.extras import pyarrow, pyreadstat
from rankfill._files.grid import cell_text
from rankfill._files.names import listed, quoted
from rankfill._files.output import Output
from rankfill._files.parquet import inferred
from rankfill._files.stored import Kept, Stored, Variable

# For each format: what a name may not hold or be, and its greatest length in bytes.
_NAMES = {
    "SPSS": (r"[^\w.@#$]|\.$", r"(?i)[\W\d_].*|all|and|by|eq|ge|gt|le|lt|ne|not|or|to|with|", 64),
    "Stata": (
        r"\W",
        r"\d.*|_(all|b|coef|cons|n|N|pi|pred|rc|skip)|byte|double|float|if|in|int|long|str(\d.*|L)"
        r"|using|with|",
        32,
    ),
}
# Stata's long keeps the numbers above this for its missing codes.
_LARGEST_LONG = 2_147_483_620


def write_stats(file_format: str, output: Output, path: Path) -> None:
    """Write a .sav or a .dta file."""
    library, cells, variables = pyreadstat(), {}, {}
    coded = [_coded(column, file_format) for column in output.columns]
    labelled = {name for name, (_, v) in zip(output.names, coded, strict=True) if v.value_labels}
    names = _valid_names(output.names, file_format, labelled)
    for name, old, (column, variable) in zip(names, output.names, coded, strict=True):
        label = variable.label or (old if old != name else None)
        cells[name], variables[name] = column, replace(variable, label=label)

    def by_column(field: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(variables[name], field))}

    frame = pd.DataFrame({name: _series(cells[name], variables[name]) for name in names})
    common = {
        "column_labels": by_column("label"),
        "variable_value_labels": by_column("value_labels"),
        "variable_format": by_column("display_format"),
    }
    try:
        if file_format == "SPSS":
            more = {"missing_ranges": by_column("missing_ranges")}
            library.write_sav(frame, path, variable_measure=by_column("measure"), **common, **more)
        else:
            letters = {name: _letters(cells[name], variables[name]) for name in names}
            # The default is Stata/MP's format for very wide tables, whose long texts R misreads.
            library.write_dta(frame, path, version=14, missing_user_values=letters, **common)
            _check_label_sets(library.read_dta(path, metadataonly=True)[1].variable_to_label)
    except (library.ReadstatError, library.PyreadstatError) as error:
        raise ValueError(
            f"{file_format} cannot hold the result ({error}). Write .csv or .parquet instead."
        ) from None


def _series(cells: list[Any], variable: Variable) -> Any:
    """The library takes a column of None for text, and long texts must have no None among them."""
    if variable.is_text:
        return pd.Series([cell or "" for cell in cells], dtype=object)
    return pd.Series(cells, dtype=float if all(cell is None for cell in cells) else object)


def _check_label_sets(sets: dict[str, str]) -> None:
    """The library numbers them, so that q1's set 10 and q11's set 0 would be one."""
    counts = Counter(sets.values())
    if clash := [name for name in sets if counts[sets[name]] > 1]:
        raise ValueError(
            f"In a Stata file, {listed(clash)} would get each other's value labels. Rename one of "
            "them, or write .sav instead."
        )


def _valid_names(names: Sequence[str], file_format: str, labelled: set[str]) -> list[str]:
    illegal, reserved, longest = _NAMES[file_format]
    # SPSS ignores letter case.
    key = str.casefold if file_format == "SPSS" else str

    def valid(name: str, ending: str = "") -> str:
        # The library names a set of Stata labels after its column, with a number at the end.
        room = len(str(len(labelled) - 1)) * (file_format == "Stata" and name in labelled)
        name = re.sub(illegal, "_", name)
        name = f"v{name}" if re.fullmatch(reserved, name) else name
        return name.encode()[: longest - room - len(ending)].decode(errors="ignore") + ending

    # A name that is valid goes to the first column that has it.
    taken = {key(name): name for name in reversed(names) if valid(name) == name}
    result = []
    for name in names:
        new, number = valid(name), 1
        while taken.setdefault(key(new), name) != name:
            new = valid(name, f"_{(number := number + 1)}")
        result.append(new)
    if changed := [(old, new) for old, new in zip(names, result, strict=True) if old != new]:
        warn(
            f"The names {listed(old for old, _ in changed)} do not suit {file_format}. They are "
            f"written as {listed(new for _, new in changed)}."
        )
    return result


def _coded(column: Kept, file_format: str) -> tuple[list[Any], Variable]:
    """A column's cells as the format holds them, and as much of its codebook as it can hold."""
    if not isinstance(column, Stored):
        column = Stored(array := inferred(column), pyarrow().field("", array.type))
    variable = column.variable or Variable(file_format, None, {}, [], None, None)
    is_native, cells = variable.file_format == file_format, column.tolist()
    if not is_native:
        variable = _translated(variable, column, file_format)
    if column.shows_labels and variable.value_labels:
        codes = {text: code for code, text in variable.distinct_labels.items()}
        as_code = str if variable.is_text else float
        cells = [c if c is None else codes[c] if c in codes else as_code(c) for c in cells]
    is_time = pyarrow().types.is_temporal(column.array.type)
    if not is_time and variable.missing_codes(cells):
        # An imputed value has fallen among the missing codes, and would be taken for one.
        variable = replace(variable, missing_ranges=[])
    elif is_native and column.file_cells is not None:
        pairs = zip(cells, column.file_cells, strict=True)
        cells = [old if is_time or new is None else new for new, old in pairs]
    if variable.value_labels or variable.display_format:
        # The library writes a column of mixed types as text.
        return [float(cell) if type(cell) is int else cell for cell in cells], variable
    return _plain(cells), variable


def _translated(variable: Variable, column: Stored, file_format: str) -> Variable:
    """Each program has its own missing codes and display formats. Stata labels only integers."""
    labels = {
        c: t for c, t in variable.value_labels.items() if variable.is_text or type(c) is not str
    }
    if pyarrow().types.is_temporal(column.array.type):
        labels = {}
    if file_format == "Stata" and not all(map(_is_long, labels)):
        if not column.shows_labels:
            warn(f"Stata cannot hold the value labels of {quoted(column.arrow_field.name)}.")
        labels = {}
    return Variable(file_format, variable.label, labels, [], None, None, variable.is_text)


def _is_long(cell: Any) -> bool:
    return type(cell) in (int, float) and abs(cell) <= _LARGEST_LONG and cell % 1 == 0


def _plain(cells: list[Any]) -> list[Any]:
    """What neither program can hold exactly becomes text."""
    known = [cell for cell in cells if cell is not None]
    if all(type(cell) is bool or (type(cell) is int and _is_long(cell)) for cell in known):
        return [cell if cell is None else int(cell) for cell in cells]
    if all(
        isinstance(cell, float) or (isinstance(cell, int | Decimal) and _is_exact(cell))
        for cell in known
    ):
        return [cell if cell is None else float(cell) for cell in cells]
    if all(
        isinstance(c, datetime.date | datetime.time) and not getattr(c, "tzinfo", 0) for c in known
    ):
        return [c.to_pydatetime() if isinstance(c, pd.Timestamp) else c for c in cells]
    return list(map(cell_text, cells))


def _is_exact(number: Any) -> bool:
    return bool(Decimal(repr(float(number))) == number)


def _letters(cells: list[Any], variable: Variable) -> list[str]:
    """Stata's missing codes .a to .z, in a numeric column's cells or its labels."""
    if variable.is_text or not variable.display_format:
        return []
    return sorted({cell for cell in (*cells, *variable.value_labels) if isinstance(cell, str)})
