"""The groups of rows that a file states: by --group, and by ids that repeat."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rankfill._base.types import Ints
from rankfill._files.names import counted
from rankfill._files.table import Cells
from rankfill._table.folds import FOLDS
from rankfill._table.groups import united


def row_groups(labels: Cells | None, ids: Sequence[Cells]) -> tuple[Ints | None, list[str]]:
    """Number the rows' groups, and note if ids make some. None or NaN is no label."""
    groups = None if labels is None else _numbers([labels])
    if not ids or not len(ids[0]):
        return groups, []
    by_id = _numbers(ids)
    both = by_id if groups is None else united(groups, by_id)
    count = int(both.max()) + 1
    if count == (len(both) if groups is None else np.unique(groups).size):
        return groups, []
    if count < FOLDS:
        return groups, [
            f"Some ids repeat, but that would leave only {counted(count, 'group')} of rows, so "
            "they are not taken for replicates. If they are, name their column with --group."
        ]
    return both, [f"Rows with the same id are held out together, in {counted(count, 'group')}."]


def _numbers(columns: Sequence[Cells]) -> Ints:
    """Rows that agree in all columns share a number, unless they have no label at all."""
    codes = np.column_stack([pd.factorize(column)[0] for column in columns])
    alone = (codes < 0).all(axis=1) * np.arange(1, len(codes) + 1)
    numbers: Ints = pd.MultiIndex.from_arrays([*codes.T, alone]).factorize()[0]
    return numbers
