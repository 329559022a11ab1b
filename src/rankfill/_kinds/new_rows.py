"""Check new rows against the kinds of a fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rankfill._kinds.coding import Coding
from rankfill._observed import Block, Observed
from rankfill._observed.labels import warn_of_unseen
from rankfill._observed.table import column_name


def checked(table: Observed, coding: Coding) -> Observed:
    """Refuse numbers without a logarithm, and turn numbers that are no label into holes."""
    has_numeric_labels = any(each.column not in coding.labels for each in coding.categories)
    if not (has_numeric_labels or coding.scales.are_logarithms.any()):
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
    if not (unseen := coding.unseen(block)).any():
        return block
    cells = block.keep(unseen).to_sparse()
    for j in np.unique(cells.columns).tolist():
        warn_of_unseen(np.unique(cells.values[cells.columns == j]).tolist(), column_name(names, j))
    return block.keep(~unseen)
