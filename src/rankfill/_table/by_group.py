"""A pass that reduces figures of the rows to figures of their groups."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._table import Block, Observed

# A sparse block is made dense so many cells at a time, which is 8 MiB an array.
_CELLS_AT_ONCE = 2**20


def by_group(
    table: Observed, ufunc: np.ufunc, function: Callable[..., Floats], *args: Any
) -> Floats:
    """Reduce a block function's (rows, ...) results to (groups, ...), by the table's `groups`."""
    assert table.groups is not None
    n_groups = int(table.groups.max()) + 1
    return table.sum(_of_block, table.groups, n_groups, ufunc, function, args).merged().parts[0][1]


@dataclass(frozen=True)
class _Partial:
    """Figures of only those groups that some blocks have, since there may be very many."""

    ufunc: np.ufunc
    n_groups: int
    parts: list[tuple[Ints, Floats]]

    def __add__(self, other: "_Partial") -> "_Partial":
        both = _Partial(self.ufunc, self.n_groups, self.parts + other.parts)
        # Merging each time would take quadratic time, and never merging a place for every row.
        is_large = sum(groups.size for groups, _ in both.parts) > 2 * self.n_groups
        return both.merged() if is_large else both

    def merged(self) -> "_Partial":
        groups, figures = map(np.concatenate, zip(*self.parts, strict=True))
        order = np.argsort(groups, kind="stable")
        distinct, firsts = np.unique(groups[order], return_index=True)
        reduced = self.ufunc.reduceat(figures[order], firsts)
        return _Partial(self.ufunc, self.n_groups, [(distinct, reduced)])


def _of_block(
    block: Block,
    groups: Ints,
    n_groups: int,
    ufunc: np.ufunc,
    function: Callable[..., Floats],
    args: Any,
) -> _Partial:
    places, parts = np.flatnonzero(groups[block.rows] >= 0), []
    for some in np.array_split(places, places.size * block.n_columns // _CELLS_AT_ONCE + 1):
        rows = block.take_rows(some)
        part = _Partial(ufunc, n_groups, [(groups[rows.rows], function(rows, *args))])
        parts += part.merged().parts
    return _Partial(ufunc, n_groups, parts)
