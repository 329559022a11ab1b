"""Check new rows against the kinds of a fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import bdtrc

from rankfill._kinds.category import POOL
from rankfill._kinds.coding import Coding
from rankfill._observed import Block, Observed
from rankfill._observed.labels import warn_of_unseen
from rankfill._observed.table import column_name
from rankfill._warn import warn

# More rare labels than this chance allows are more likely misspelt, or new.
_BY_CHANCE = 0.01


def checked(table: Observed, coding: Coding) -> Observed:
    """Refuse numbers without a logarithm, and warn of labels that the fit did not see."""
    has_numeric_labels = any(each.column not in coding.labels for each in coding.categories)
    if not (has_numeric_labels or coding.have_pools.any() or coding.scales.are_logarithms.any()):
        return table
    return table.apply(_checked, coding, table.names)


def _checked(block: Block, coding: Coding, names: Sequence[Any] | None) -> Block:
    lows = block.column_range()[0]
    for j in np.flatnonzero(coding.scales.are_logarithms & (lows <= 0)).tolist():
        cells = block.take_columns(coding.columns == j).to_sparse()
        raise ValueError(
            f"Column {column_name(names, j)} is modelled as logarithms, but holds {lows[j]:g} in "
            f"row {cells.by_row(cells.rows)[cells.values.argmin()]}. Correct it, or make it a hole."
        )
    cells = block.keep(coding.unlisted(block)).to_sparse()
    for category in coding.categories:
        j, name = category.column, column_name(names, category.column)
        if not (values := cells.values[cells.columns == j]).size:
            continue
        if not category.has_pool:
            if j not in coding.labels:
                warn_of_unseen(np.unique(values).tolist(), name)
        elif bdtrc(values.size - 1, int(block.column_counts[j]), category.shares[-1]) < _BY_CHANCE:
            warn(
                f"Column {name} has more labels that the fit did not see, or saw only rarely, than "
                f"the fit had. They count as {POOL}. Check their spelling against categories_, or "
                "fit again with rows that have them."
            )
    return block
