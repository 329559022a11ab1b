"""A regression's targets, on their working scale."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rankfill._base.types import Floats
from rankfill._table import Block, ColumnSummary, DenseBlock, Observed
from rankfill._table.cells import Cells
from rankfill._table.columns import summarize_block
from rankfill._table.kinds.kind import show_a_sign


@dataclass(frozen=True, eq=False)
class Targets:
    """Numbers, or their logarithms."""

    values: Any
    """(n, t) with NaN for none. It may be lazy."""
    summary: ColumnSummary
    names: list[str]
    are_logs: bool

    @classmethod
    def of(cls, table: Observed, values: Any, names: list[str], *, takes_logs: bool) -> Self:
        """Check the targets of a table's rows."""
        summary = table.with_targets(values).sum(_summarized)
        for target in np.flatnonzero(summary.count == 0):
            which = "y" if summary.count.size == 1 else f"Column {target} of y"
            raise ValueError(f"{which} has no observed value: it is all NaN. Give it some numbers.")
        if not takes_logs:
            return cls(values, summary, names, are_logs=False)
        for target in np.flatnonzero(summary.low <= 0):
            raise ValueError(
                f"The target {names[target]!r} is to be modelled as logarithms, but holds "
                f"{summary.low[target]:g}. Correct such values, or model it as it is."
            )
        return replace(cls.of(table, np.log(values), names, takes_logs=False), are_logs=True)

    def without(self, table: Observed, dropped: Cells) -> Self:
        """Return them with some values unknown."""
        if not dropped.rows.size:
            return self
        values = np.array(self.values, dtype=np.float64)
        values[dropped.rows, dropped.columns] = np.nan
        return replace(self, values=values, summary=table.with_targets(values).sum(_summarized))

    @property
    def floors(self) -> Floats:
        """(t,) the least fill that a column of amounts would get; NaN for other targets."""
        are_amounts = show_a_sign(self.summary.count, self.summary.low) & (not self.are_logs)
        return np.where(are_amounts, self.summary.low / 2, np.nan)

    def step_name(self, name: str, target: int) -> str:
        """Say which target a step is for, if there are several."""
        return f"{name} ({self.names[target]})" if len(self.names) > 1 else name


def _summarized(block: Block) -> ColumnSummary:
    assert block.targets is not None
    for row, _ in np.argwhere(np.isinf(block.targets)):
        raise ValueError(
            f"y holds infinity in row {block.rows[row]}. Replace it with a number, or with NaN."
        )
    return summarize_block(
        replace(DenseBlock.from_array(block.targets, block.rows), weights=block.weights)
    )


def least_amount(observed: Floats) -> float | None:
    """Return the least of a target's `cv_observed_`, if they show that it is never negative."""
    known = observed[~np.isnan(observed)]
    least = known.min(initial=np.inf)
    return float(least) if show_a_sign(np.array(known.size), least) else None
