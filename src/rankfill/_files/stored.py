"""Columns that remember how their file held them, so that they can be written back unchanged."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rankfill._files.arrow_types import period_of
from rankfill._files.extras import pyarrow


class Spelled(float):
    """A number of a text file, with its spelling. It is NaN for a word such as NA."""

    __slots__ = ("text",)
    text: str

    @classmethod
    def of(cls, value: float, text: str) -> Self:
        """The number `value`, which was typed as `text`."""
        number = cls(value)
        number.text = text
        return number


@dataclass(frozen=True)
class Variable:
    """What an SPSS, Stata or SAS file says about a column."""

    file_format: str
    label: str | None
    value_labels: dict[Any, str]
    # SPSS's, as pyreadstat gives and takes them.
    missing_ranges: list[dict[str, Any]]
    measure: str | None
    display_format: str | None
    is_text: bool = False

    def missing_codes(self, cells: Sequence[Any]) -> set[Any]:
        """Those of the cells that lie in a range of missing codes."""
        return {
            cell
            for ends in self.missing_ranges
            for cell in set(cells) - {None}
            if ends["lo"] <= cell <= ends["hi"]
        }

    @property
    def distinct_labels(self) -> dict[Any, str]:
        """Each code's label, followed by the code where another has the same label."""
        labels = {code: text.strip() for code, text in self.value_labels.items() if text.strip()}
        counts = Counter(labels.values())
        return {
            code: text if counts[text] == 1 else f"{text} ({str(code).removesuffix('.0')})"
            for code, text in labels.items()
        }


@dataclass(frozen=True)
class Stored:
    """A column of a typed file, as an Arrow array. Writers treat it like an array of objects."""

    array: Any
    arrow_field: Any
    file_metadata: dict[bytes, bytes] = field(default_factory=dict)
    pandas_entry: dict[str, Any] | None = None
    # How pandas lists it among the index: by name, or as a range that stands in for the cells.
    index: str | dict[str, Any] | None = None
    variable: Variable | None = None
    # What the file had where the array does not show it: missing codes, and the numbers of dates.
    file_cells: NDArray[Any] | None = None
    shows_labels: bool = False
    dtype: ClassVar[np.dtype[Any]] = np.dtype(object)

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, rows: Any) -> "Stored":
        array = self.array[rows] if isinstance(rows, slice) else self.array.take(rows)
        is_whole = isinstance(rows, slice) and len(array) == len(self)
        index = self.index if is_whole or self.index is None else self.arrow_field.name
        cells = None if self.file_cells is None else self.file_cells[rows]
        return replace(self, array=array, index=index, file_cells=cells)

    def tolist(self) -> list[Any]:
        """The cells as Python objects, with None for null."""
        cells = list(self.array.to_pylist())
        if step := period_of(self.arrow_field):
            return [n if n is None else str(pd.Period(ordinal=n, freq=step)) for n in cells]
        return cells

    def with_labels(self, texts: Sequence[str | None]) -> "Stored":
        """The column with labels in the place of its codes."""
        array = pyarrow().array(texts, "string")
        text_field = self.arrow_field.with_type(array.type)
        return replace(self, array=array, arrow_field=text_field, shows_labels=True)

    def holding(self, values: NDArray[np.float64], *, may_be_whole: bool = True) -> "Stored":
        """The column with other numbers: in its own type if that can hold them, else as floats."""
        import pyarrow as arrow
        from pyarrow import compute

        floats, dtype = arrow.array(values, from_pandas=True), self.array.type
        try:
            if arrow.types.is_decimal(dtype):
                fills = compute.round(floats, dtype.scale).cast(dtype)
                # A float cannot hold every decimal, so the cells that stay are not converted.
                same = compute.equal(self.array.cast("string").cast("float64"), floats)
                return replace(
                    self, array=compute.if_else(same.fill_null(False), self.array, fills)
                )
            if arrow.types.is_floating(dtype) or (arrow.types.is_integer(dtype) and may_be_whole):
                return replace(self, array=floats.cast(dtype))
        except arrow.ArrowInvalid:
            pass
        widened = self.arrow_field.with_type(floats.type)
        return replace(self, array=floats, arrow_field=widened, pandas_entry=None)


# A column on its way out.
Kept = NDArray[Any] | Stored


def objects(cells: Sequence[Any]) -> NDArray[Any]:
    """A column of any objects, lists included."""
    return np.fromiter(cells, object, len(cells))


def joined(parts: Sequence[Kept]) -> Kept:
    """Columns one below the other."""
    stored = [part for part in parts if isinstance(part, Stored)]
    types = {str(part.array.type) for part in stored}
    if len(stored) < len(parts) or (len(types) > 1 and types != {"int64", "double"}):
        return np.concatenate([objects(p.tolist()) if isinstance(p, Stored) else p for p in parts])
    # Integers become floats in the draws whose fills are not whole.
    first = min(stored, key=lambda part: part.array.type != "double")
    arrays = [part.array.cast(first.array.type) for part in stored]
    chunks = [chunk for array in arrays for chunk in getattr(array, "chunks", [array])]
    cells = [part.file_cells for part in stored if part.file_cells is not None]
    return replace(
        first,
        array=pyarrow().chunked_array(chunks, first.array.type),
        index=first.index and first.arrow_field.name,
        file_cells=np.concatenate(cells) if cells else None,
    )
