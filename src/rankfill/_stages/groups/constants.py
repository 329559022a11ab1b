"""Columns that are constant within groups, such as a patient's sex in a table of visits."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._base.warn import warn
from rankfill._distribution.model import LowRankModel, Part
from rankfill._table import Block, InMemory, Observed, SparseBlock
from rankfill._table.by_group import by_group
from rankfill._table.table import column_name

# The chance that any column passes for constant, if groups have nothing to do with the values.
_BY_CHANCE = 0.01


def constant_columns(cells: SparseBlock, groups: Ints) -> Bools:
    """Tell, (d,), in which columns each group has one value, and that is beyond chance."""
    cells, d = cells.exact(), cells.n_columns
    order = np.lexsort((members := cells.by_row(groups), cells.columns))
    members, columns, values = members[order], cells.columns[order], cells.values[order]
    follows = np.append(False, (np.diff(columns) == 0) & (np.diff(members) == 0))[: order.size]
    differs = values != np.roll(values, 1)
    agree = np.bincount(columns[follows & differs], minlength=d) == 0
    constant, starts = np.zeros(d, bool), np.searchsorted(columns, np.arange(d + 1))
    for j in np.flatnonzero(agree & (np.bincount(columns[follows], minlength=d) > 0)):
        span = slice(starts[j], starts[j + 1])
        constant[j] = _log_chance(values[span], members[span]) < np.log(_BY_CHANCE / d)
    return constant


def _log_chance(values: Floats, groups: Ints) -> float:
    """Return ln P(each group has one value), for cells that are drawn independently."""
    shares = np.unique(values, return_counts=True)[1] / values.size
    sizes, n_groups = np.unique(np.unique(groups, return_counts=True)[1], return_counts=True)
    chances = (shares ** sizes[:, None]).sum(axis=1)
    return float(n_groups @ np.log(chances.clip(min=1e-300)))


@dataclass(frozen=True, eq=False)
class GroupConstants(Part):
    """Copies a group's value into its holes, where it then counts as observed."""

    chosen: Annotated[Bools, "columns"]

    def with_context(
        self, table: Observed, model: LowRankModel, draws: range, seed: int
    ) -> Observed:
        if table.groups is None:
            return table
        highest, negated = by_group(table, np.fmax, _ends, self.chosen).swapaxes(0, 1)
        values = np.where(highest == -negated, highest, np.nan)
        # Each part of a lazy table has its own codes for the rare labels of a text column.
        are_texts = np.isin(np.flatnonzero(self.chosen), list(model.coding.labels))
        are_local = are_texts & (highest < 0) & (not isinstance(table, InMemory))
        return table.apply(_copied, self.chosen, table.groups, values, are_local, table.names)


def _ends(block: Block, chosen: Bools) -> Floats:
    """Return (n, 2, chosen) the cells and their negatives, whose maxima give a group's range."""
    cells = block.exact().take_columns(chosen).nan_filled()
    return np.stack([cells, -cells], axis=1)


def _copied(
    block: Block, chosen: Bools, groups: Ints, values: Floats, are_local: Bools, names: list[str]
) -> Block:
    groups, columns = groups[block.rows], np.flatnonzero(chosen)
    cells = block.take_columns(chosen).nan_filled()
    i, j = np.nonzero(np.isnan(cells) & (groups >= 0)[:, None])
    copies, local = values[groups[i], j], are_local[groups[i], j]
    for place in np.flatnonzero(local):
        near = np.unique(cells[groups == groups[i[place]], j[place]])
        near = near[~np.isnan(near)]
        copies[place] = near[0] if near.size == 1 else np.nan
    for column in np.unique(columns[j[local & np.isnan(copies)]]).tolist():
        warn(
            f"A rare label in column {column_name(names, column)} cannot be copied to its group's "
            "rows in another part of the Dask table, so those get a common label. Keep each "
            "group's rows in one partition, or call .compute() on X first."
        )
    known = ~np.isnan(copies)
    return _with_cells(block, i[known], columns[j[known]], copies[known]) if known.any() else block


def _with_cells(block: Block, rows: Ints, columns: Ints, values: Floats) -> Block:
    """Put exact values into some holes, and keep the block's layout."""
    if not isinstance(block, SparseBlock):
        cells, mask = block.values.copy(), block.mask.copy()
        cells[rows, columns], mask[rows, columns] = values, 1
        return replace(block, values=cells, mask=mask)
    stored = block.by_row(np.arange(block.n_rows)) * block.n_columns + block.columns
    places = np.searchsorted(stored, rows * block.n_columns + columns)
    return replace(
        block,
        starts=block.starts + np.searchsorted(rows, np.arange(block.n_rows + 1)),
        columns=np.insert(block.columns, places, columns),
        values=np.insert(block.values, places, values),
        mask=np.broadcast_to(1.0, block.values.size + values.size),
        bounds=None if block.bounds is None else np.insert(block.bounds, places, 0, axis=1),
    )
