"""Categories with too many labels for a column each, such as postcodes, in a predictor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._table.blocks import Block

# Kernel regression has so many coordinates, and more contrasts would crowd the numbers out.
_MOST_LABELS = 64
# A narrower category always keeps its contrasts, with which each label can have its own slopes.
_FEW_LABELS = 30


def are_identifiers(counts: Sequence[Floats]) -> Bools:
    """Choose the widest of some categories, until the others have few labels together.

    Only labels that repeat count, and most of a column's cells must have such a label.
    """
    widths = np.array([np.count_nonzero(each > 1) for each in counts])
    repeat = np.array([2 * np.count_nonzero(each == 1) < each.sum() for each in counts])
    totals = (widths <= widths[:, None]) @ widths
    return np.asarray(repeat & (widths > _FEW_LABELS) & (totals > _MOST_LABELS))


@dataclass(frozen=True, eq=False)
class Identifier:
    """One such column. Its working columns are its labels' random intercepts for the targets."""

    column: int
    values: Annotated[Floats, "listed_labels"]
    """The rising numbers that stand for the labels in a block. Any other label is a hole."""
    effects: Annotated[Floats, "listed_labels label_effects"]
    unlisted_share: float = 1.0
    """The share of new cells that is expected to have another label."""

    def places(self, block: Block) -> Ints:
        """Return (n,) the rows' places among the labels, or else the number of those."""
        cells = block.column(self.column)
        is_listed = np.isin(cells, self.values)
        return np.where(is_listed, np.searchsorted(self.values, cells), self.values.size)

    def working(self, block: Block) -> Floats:
        """Return (n, working columns) for the rows that have a listed label."""
        return np.pad(self.effects, [(0, 1), (0, 0)])[self.places(block)]
