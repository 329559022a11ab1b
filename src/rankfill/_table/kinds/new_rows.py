"""Check new rows against the kinds of a fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import bdtrc

from rankfill._base.types import Floats
from rankfill._base.warn import warn
from rankfill._table import Block, InMemory, Observed
from rankfill._table.kinds.category import POOL
from rankfill._table.kinds.coding import Coding
from rankfill._table.labels import warn_of_unseen
from rankfill._table.table import column_name

# More rare labels than this chance allows are more likely misspelt, or new.
_BY_CHANCE = 0.01


def checked(table: Observed, coding: Coding) -> Observed:
    """Refuse numbers without a logarithm, and warn of labels that the fit did not see."""
    if coding.unlisted_shares:
        # A block of a sorted table can have all of its rare labels, so all rows are counted.
        if isinstance(table, InMemory):
            _warn_of_full_pools(table.sum(_pooled, coding), coding, table.names)
        else:
            table = table.apply(_with_pools_checked, coding, table.names)
    has_numeric_labels = any(each.column not in coding.labels for each in coding.categories)
    if not (has_numeric_labels or coding.transforms.are_logarithms.any()):
        return table
    return table.apply(_checked, coding, table.names)


def _checked(block: Block, coding: Coding, names: Sequence[Any] | None) -> Block:
    lows = block.column_range()[0]
    for j in np.flatnonzero(coding.transforms.are_logarithms & (lows <= 0)).tolist():
        cells = block.take_columns(coding.columns == j).to_sparse()
        raise ValueError(
            f"Column {column_name(names, j)} is modelled as logarithms, but holds {lows[j]:g} in "
            f"row {cells.by_row(cells.rows)[cells.values.argmin()]}. Correct it, or mark it as "
            "missing."
        )
    cells = block.keep(coding.unlisted(block)).to_sparse()
    for j in set(cells.columns.tolist()) - coding.labels.keys() - coding.unlisted_shares.keys():
        warn_of_unseen(np.unique(cells.values[cells.columns == j]).tolist(), column_name(names, j))
    return block


def _pooled(block: Block, coding: Coding) -> Floats:
    """Return (2, d) the number of cells with an unlisted label, and of all cells."""
    return np.array(
        [block.column_sums(np.where(coding.unlisted(block), 1.0, 0.0)), block.column_counts]
    )


def _with_pools_checked(block: Block, coding: Coding, names: Sequence[Any] | None) -> Block:
    _warn_of_full_pools(_pooled(block, coding), coding, names)
    return block


def _warn_of_full_pools(counts: Floats, coding: Coding, names: Sequence[Any] | None) -> None:
    for j, share in coding.unlisted_shares.items():
        pooled, n = counts[:, j].astype(np.intp).tolist()
        if pooled and bdtrc(pooled - 1, n, share) < _BY_CHANCE:
            warn(
                f"Column {column_name(names, j)} has labels that the fit did not see or saw only "
                f"rarely, in {pooled:,} of {n:,} cells, which is more than the fit had. They count "
                f"as {POOL if coding.have_pools[j] else 'missing'}. Check their spelling, or fit "
                "again with such rows."
            )
