"""Say which cells a model sets aside."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._base.warn import OutlierWarning, warn
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.timed import IS_SPIKE
from rankfill._table import Block, InMemory, Observed
from rankfill._table.table import column_name

_MOST_NAMED = 10


def warn_of_outliers(counts: Floats, names: Sequence[Any] | None, of_targets: str = "") -> None:
    """Name the columns with (d,) `counts` of cells that are set aside, after any targets."""
    columns = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
    if not (columns or of_targets):
        return
    named = ", ".join(f"{column_name(names, j)} ({counts[j]:,.0f})" for j in columns[:_MOST_NAMED])
    rest = f" and {len(columns) - _MOST_NAMED:,} more" * (len(columns) > _MOST_NAMED)
    of_cells = (
        f"{counts.sum():,.0f} cell(s) are set aside as outliers, in column(s) {named}{rest}. The "
        "model takes them for holes. "
    )
    cure = "Check them against their source, and use robust=False if they are right."
    warn(of_targets + of_cells * bool(columns) + cure, OutlierWarning)


def with_outliers_named(table: Observed, model: LowRankModel) -> Observed:
    """Find the cells of new rows that will be set aside, and warn of them.

    A lazy table warns for each of its blocks, when that is computed.
    """
    if not model.screens:
        return table
    if not isinstance(table, InMemory):
        return table.apply(_named, model, table.names)
    rows, columns, counts = zip(*table.sum(_found, model), strict=True)
    warn_of_outliers(np.sum(counts, axis=0), table.names)
    return table.apply(_with_outliers, np.concatenate(rows), np.concatenate(columns))


def _named(block: Block, model: LowRankModel, names: Sequence[Any] | None) -> Block:
    [(rows, columns, counts)] = _found(block, model)
    warn_of_outliers(counts, names)
    return _with_outliers(block, rows, columns)


def _with_outliers(block: Block, rows: Ints, columns: Ints) -> Block:
    return replace(block, outliers=(rows, columns))


def _found(block: Block, model: LowRankModel) -> list[tuple[Ints, Ints, Floats]]:
    """Return the screen's cells, and (d,) their counts together with those of spikes in time."""
    places = columns = block.rows[:0]
    if model.screen:
        places, columns = model.screen.set_aside(block, model.coding)
    counts = np.bincount(columns, minlength=block.n_columns).astype(np.float64)
    if block.evidence is not None:
        counts += model.coding.summed(model.units.widen(block.evidence[:, IS_SPIKE])).sum(axis=0)
    return [(block.rows[places], columns, counts)]


def set_aside_marks(block: Block, model: LowRankModel) -> Floats:
    """Return (n, d) ones in the cells that the model takes for holes."""
    marks = np.zeros((block.n_rows, block.n_columns))
    if model.screen and model.screens:
        marks[model.screen.set_aside(block, model.coding)] = 1
    return marks
