"""The option --add-rows: a table with an empty row at each absent time."""

import datetime
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rankfill._base.types import Floats, Ints
from rankfill._files.arrow_types import period_of
from rankfill._files.extras import pyarrow
from rankfill._files.options import check_shape
from rankfill._files.stored import Kept, Spelled, Stored, objects
from rankfill._files.table import Cells, Table
from rankfill._files.times import Order


def with_absent_rows(table: Table) -> Table:
    """Add them where the file's own order would have them. They hold only their time and series."""
    order = table.order
    if order is None or not order.columns:
        raise ValueError("--add-rows needs the rows' times. Name their column with --time.")
    if table.transposed:
        raise ValueError("--add-rows needs a row for each time. Turn the file round first.")
    if (absent := order.absent) is None:
        raise ValueError(
            f"{table.source}: the times lie on no regular grid that is mostly there, so no row "
            "counts as absent. Leave --add-rows out, or add rows with the times that you want."
        )
    n, old = table.n_rows, order.reading.times
    check_shape(n + absent.times.size, len(table.names))
    before = order.timeline.order[absent.after]
    placed = _placed(old, absent.times, before, order.timeline.order[absent.after + 1])
    sources, is_new = np.append(np.arange(n), before)[placed], placed >= n
    times = np.append(old, absent.times)[placed]
    assert order.reading.spelled is not None
    texts = order.reading.spelled(times[is_new], sources[is_new])
    spelled = dict(zip(order.columns, texts, strict=True))

    def extended(name: str, cells: Any) -> Any:
        if cells is None or not len(cells):
            return cells
        if name in spelled:
            return _with_times(cells[sources], is_new, times, times - old[sources], spelled[name])
        return cells[sources] if name == table.group else _emptied(cells[sources], is_new)

    units = None if order.units is None else order.units[sources]
    reading = order.reading._replace(times=times, spelled=None)
    return replace(
        table,
        values=np.where(is_new[:, None], np.nan, table.values[sources]),
        carried={
            name: _emptied(cells[sources], is_new, spelled.get(name, ""))
            if name != table.group
            else cells[sources]
            for name, cells in table.carried.items()
        },
        cell_sides={name: sides[sources] * ~is_new for name, sides in table.cell_sides.items()},
        original=lambda name: extended(name, table.original(name)),
        locate=lambda row, name: table.locate(int(sources[row]), name),
        order=Order.of(order.columns, reading, units, "row {} with --add-rows".format),
        added=np.flatnonzero(is_new),
    )


def _placed(old: Floats, new: Floats, before: Ints, after: Ints) -> Ints:
    """Sort the old rows and then the new ones, which lie in time between two rows."""
    signs = np.sign(after - before)
    places = before + signs / 2
    # In a panel that is sorted by time alone, a row's neighbours are those of its time.
    for sign in (1, -1):
        if (sign * np.diff(old) >= 0).all():
            places = np.searchsorted(sign * old, sign * new, side="right") - 0.5
    return np.lexsort((np.append(old, signs * new), np.append(np.arange(old.size), places)))


def _emptied(cells: Kept, is_new: Cells, text: Any = "") -> Any:
    if isinstance(cells, Stored):
        array = cells.array.take(pyarrow().array(np.arange(len(cells)), mask=is_new))
        codes = cells.file_cells
        codes = None if codes is None else _replaced(codes, is_new, None)
        return replace(cells, array=array, file_cells=codes)
    if cells.dtype.kind == "f":
        return np.where(is_new, np.nan, cells)
    return _replaced(cells, is_new, text if isinstance(cells[0], str) else None)


def _replaced(cells: Cells, chosen: Cells, new: Any) -> Cells:
    cells = cells.astype(object)
    cells[chosen] = new
    return cells


def _with_times(cells: Kept, is_new: Cells, times: Floats, later: Floats, texts: list[str]) -> Kept:
    """The new rows come as copies of the rows before them, and get times of the same type."""
    if isinstance(cells, Stored) and period_of(cells.arrow_field):
        values = _counted(objects(cells.array.to_pylist()), is_new, times)
    else:
        values = objects(cells.tolist())
        values[is_new] = objects(list(map(_moved, values[is_new], later[is_new].tolist(), texts)))
    if not isinstance(cells, Stored):
        return values.astype(cells.dtype)
    counts = None if cells.file_cells is None else _counted(cells.file_cells, is_new, times)
    array = pyarrow().array(values.tolist()).cast(cells.array.type)
    return replace(cells, array=array, file_cells=counts)


def _counted(counts: Cells, is_new: Cells, times: Floats) -> Cells:
    """A file may hold a time as a count of days, months or seconds from its own origin."""
    known, firsts = np.unique(times[~is_new], return_index=True)
    given = counts[~is_new][firsts].astype(np.float64)
    new = np.interp(times[is_new], known, given)
    new = new if (given % 1).any() else np.round(new)
    return _replaced(counts, is_new, objects(list(map(type(counts[0]), new.tolist()))))


def _moved(cell: Any, seconds: float, text: str) -> Any:
    """A cell of the same type, so much later. Text and numbers go by their new `text`."""
    span = datetime.timedelta(seconds=seconds)
    if isinstance(cell, datetime.time):
        return (datetime.datetime.combine(datetime.date(2000, 1, 1), cell) + span).time()
    if isinstance(cell, datetime.date):
        moved = (pd.Timestamp(cell).as_unit("us") + span).to_pydatetime()
        # A sheet gives midnight as a date.
        is_date = type(cell) is datetime.date and moved.time() == datetime.time()
        return moved.date() if is_date else moved
    if isinstance(cell, datetime.timedelta):
        return cell + span
    return Spelled.of(float(text), text) if isinstance(cell, Spelled) else type(cell)(text)
