"""A table as the commands see it: numbers for the model, and the columns that ride along."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rankfill._files.codes import Codes
from rankfill._files.column_options import TypedKind, TypedLimits
from rankfill._files.grid import Place, Sideways
from rankfill._files.stored import Kept, Stored
from rankfill._files.times import Order
from rankfill._table.limits import Limits

# Numbers with NaN for holes, or text as an array of Python strings.
Cells = NDArray[Any]


def text_array(cells: Any) -> Cells:
    """Text as a column."""
    return np.array(cells, dtype=object)


def are_known(cells: Any) -> Any:
    """Which cells of a column of numbers or of text are no holes."""
    return cells != "" if cells.dtype == object else ~np.isnan(cells)


def with_nan(values: Any) -> Cells:
    """A small piece of a table as a dense array, with NaN where a sparse one stores nothing."""
    if isinstance(values, np.ndarray):
        return values
    cells = values.tocoo()
    dense = np.full(values.shape, np.nan)
    dense[cells.row, cells.col] = cells.data
    return dense


def _positions(codes: Any) -> Cells:
    return np.asarray(np.nan_to_num(codes, nan=-1), np.intp)


@dataclass
class Table:
    """A table that has been read."""

    source: str
    """The file's name, for messages."""
    names: list[str]
    """Every column, in the file's order."""
    numeric: list[str]
    """The columns of `values`, which are those to be modelled."""
    values: Any
    """(n_rows, numeric) with NaN for a hole. A long file gives a CSR array, without its holes."""
    carried: dict[str, Cells]
    """The other columns: ids, text, and whatever was left out of the model. Dates are in both."""
    ids: list[str]
    """Those of `carried` that name the rows."""
    locate: Callable[[int, str], Place]
    """Finds a row's cell of a named column in the file."""
    decisions: list[str]
    """How the file was read."""
    notes: list[str]
    original: Callable[[str], Kept | None]
    """Gives a named column as the file had it, to be written back; or None for plain numbers."""
    transposed: bool = False
    sideways: Sideways | None = None
    # The names of the row, column and value columns of a long file.
    long: tuple[str, str, str] | None = None
    # And the names of its columns, with the types that the file gave them.
    column_ids: Kept | None = None
    # The column that --group names, and each row's group by that and by the ids.
    group: str | None = None
    groups: Cells | None = None
    order: Order | None = None
    # The column that --weights names.
    weighted_by: str | None = None
    # The rows that --add-rows has put in.
    added: Cells | None = None
    # Of the text columns in `values`, where a cell is its label's position.
    labels: dict[str, list[str]] = field(default_factory=dict)
    # What --kind and --categories ask for, and the text columns that only the latter would add.
    kinds: dict[str, TypedKind] = field(default_factory=dict)
    ordinals: bool = False
    possible_categories: list[str] = field(default_factory=list)
    # The limits of whole columns, and the side of each cell whose value is a limit of its own.
    limits: TypedLimits = field(default_factory=TypedLimits)
    cell_sides: dict[str, Cells] = field(default_factory=dict)
    codes: Codes = field(default_factory=Codes)

    @property
    def n_rows(self) -> int:
        """The number of samples."""
        return int(self.values.shape[0])

    @property
    def weights(self) -> Cells | None:
        """The rows' sampling weights. A row that --add-rows has put in gets their mean."""
        if self.weighted_by is None:
            return None
        weights = self.carried[self.weighted_by]
        return np.where(np.isnan(weights), np.nanmean(weights), weights)

    def row_labels(self, rows: Any) -> list[str]:
        """What a user calls the given rows: their id, or else their number from 1."""
        for name in self.ids or [name for name, c in self.carried.items() if c.dtype == object]:
            cells = self.carried[name]
            if self.ids or 2 * len(set(cells[:1000])) > len(cells[:1000]):
                return [cells[row] or f"row {row + 1}" for row in rows]
        # A first column of distinct whole numbers is a running number.
        first = self.carried.get(self.names[0], np.array([]))
        if first.dtype.kind == "f" and 0 < len(first) == len(np.unique(first[first % 1 == 0])):
            return [f"{self.names[0]} {first[row]:.0f}" for row in rows]
        return [f"row {row + 1}" for row in rows]

    def column(self, name: str) -> Cells:
        """Any one column; a sparse one gets NaN in its holes."""
        if name in self.carried:
            return self.carried[name]
        values = with_nan(self.values[:, [self.numeric.index(name)]])[:, 0]
        if name in self.labels:
            return text_array([*self.labels[name], ""])[_positions(values)]
        return values

    def passing(self, name: str) -> Kept:
        """A column that is written out unchanged."""
        kept = self.original(name)
        if kept is None or len(kept) == self.n_rows:
            return self.column(name) if kept is None else kept
        assert isinstance(kept, Stored)
        return kept.holding(self.column(name))

    @property
    def limited(self) -> list[str]:
        """The modelled columns that have limits of either sort."""
        names = {*self.cell_sides, *self.limits.below, *self.limits.above} - self.labels.keys()
        return [name for name in self.numeric if name in names]

    def sides(self, name: str) -> Cells:
        """For a modelled column, −1 where a cell is below a limit, 1 above, and else 0."""
        typed = self.cell_sides.get(name, 0)
        return np.where(typed, typed, self.limits.sides(name, self.column(name))).astype(np.int8)

    def column_limits(self) -> Limits:
        """The limits of the modelled columns."""
        ends = (self.limits.below, self.limits.above)
        limits = np.array([[end.get(name, np.nan) for name in self.numeric] for end in ends])
        return Limits(*np.where([name in self.labels for name in self.numeric], np.nan, limits))

    def lone_values(self) -> dict[str, tuple[float, int]]:
        """The columns of numbers that hold only one value, with it and its number of cells."""
        if self.long:
            cells = self.values.tocoo()
            ends = pd.Series(cells.data).groupby(cells.col).agg(["min", "max", "count"])
            return {self.numeric[j]: (a, n) for j, a, b, n in ends.itertuples() if a == b}
        low, high = (end.reduce(self.values, initial=np.nan) for end in (np.fmin, np.fmax))
        return {
            name: (float(low[j]), int(are_known(self.values[:, j]).sum()))
            for j, name in enumerate(self.numeric)
            if low[j] == high[j] and name not in self.labels
        }

    def carrying(self, names: list[str]) -> "Table":
        """The table with these numeric columns moved out of `values`, to be carried."""
        kept = [name for name in self.numeric if name not in names]
        carried = self.carried | {name: self.column(name) for name in names}
        return replace(self, numeric=kept, values=self.numbers(kept), carried=carried)

    def matrix(self, rows: Any = slice(None)) -> Any:
        """`values` as the estimators take it: a frame with names, or the sparse array."""
        limited = [name for name in self.numeric if name in self.cell_sides]
        if self.long and not limited:
            return self.values[rows]
        frame = pd.DataFrame(with_nan(self.values[rows]), columns=self.numeric, copy=False)
        for name in limited:
            cells, sides = frame[name].to_numpy(object), self.cell_sides[name][rows]
            pairs = zip(sides[sides != 0].tolist(), cells[sides != 0], strict=True)
            cells[sides != 0] = [f"{'<>'[side > 0]}{limit!r}" for side, limit in pairs]
            frame[name] = cells
        if self.long:
            # As in the sparse array, the columns are known by their positions.
            return frame.set_axis(range(len(self.numeric)), axis=1)
        for name in self.labels.keys() & set(self.numeric):
            frame[name] = pd.Categorical.from_codes(_positions(frame[name]), self.labels[name])
        return frame if self.order is None else frame.set_axis(self.order.index(rows))

    def numbers(self, names: list[str]) -> Any:
        """The given numeric columns, in the given order."""
        if names == self.numeric:
            return self.values
        position = {name: j for j, name in enumerate(self.numeric)}
        return self.values[:, [position[name] for name in names]]
