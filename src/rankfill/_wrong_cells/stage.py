"""The stage as a whole: find a table's wrong cells once, and turn them into holes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from rankfill._kinds import Coding
from rankfill._kinds.describe import Described
from rankfill._model.screen import Screen
from rankfill._observed import Block, Observed
from rankfill._types import Bools, Ints
from rankfill._validation.folds import Folds
from rankfill._wrong_cells.pilot import has_far_cells, learn_screen

# Wrong cells are gross if they raise their column's variance by this factor.
_GROSS = 1.5


@dataclass(frozen=True, eq=False)
class Cells:
    """Some cells of a table, in the order of the rows."""

    rows: Ints = field(default_factory=lambda: np.empty(0, np.intp))
    columns: Ints = field(default_factory=lambda: np.empty(0, np.intp))

    def among(self, block: Block) -> tuple[Ints, Ints]:
        """Return the places in a block, and the columns, of those that it has."""
        if not block.n_rows:
            return self.rows[:0], self.columns[:0]
        span = slice(*np.searchsorted(self.rows, [block.rows[0], block.rows[-1] + 1]))
        places = np.searchsorted(block.rows, self.rows[span])
        here = block.rows[places] == self.rows[span]
        return places[here], self.columns[span][here]

    def removed(self, block: Block) -> Block:
        """Turn them into holes."""
        return block.without(*self.among(block))


@dataclass(frozen=True, eq=False)
class Screened:
    """A table, with and without its wrong cells."""

    raw: Observed
    raw_described: Described
    table: Observed
    described: Described
    screen: Screen | None = None
    is_on: bool = False
    """Whether `table` lacks the wrong cells, and new rows will."""
    wrong: Cells = field(default_factory=Cells)

    @classmethod
    def of(
        cls,
        table: Observed,
        described: Described,
        describe: Callable[[Observed], Described],
        folds: Folds,
        *,
        only_if_far: bool,
        by_majority: bool,
    ) -> Self:
        """Screen a table. `only_if_far` spares one whose cells are too tame to be gross."""
        skipped = only_if_far and not has_far_cells(table, described, folds.seed)
        screen = None if skipped else learn_screen(table, described, folds, by_majority)
        found = cls(table, described, table, described, screen, is_on=True)
        if screen is None:
            return found
        parts = table.sum(_wrong_cells, screen, described.coding)
        wrong = Cells(*map(np.concatenate, zip(*parts, strict=True)))
        if not wrong.rows.size:
            return found
        cleaned = table.apply(wrong.removed)
        return replace(found, table=cleaned, described=describe(cleaned), wrong=wrong)

    @property
    def spoilt(self) -> Bools:
        """(d,) the columns whose wrong cells are gross."""
        raw, cleaned = self.raw_described.summary, self.described.summary
        spoilt: Bools = raw.spread > _GROSS**0.5 * cleaned.spread
        return spoilt

    def switched_off(self) -> Self:
        """Return the table as it came. The screen is kept, for `diagnose`."""
        return type(self)(self.raw, self.raw_described, self.raw, self.raw_described, self.screen)


def _wrong_cells(block: Block, screen: Screen, coding: Coding) -> list[tuple[Ints, Ints]]:
    places, columns = screen.wrong_cells(block, coding)
    return [(block.rows[places], columns)]
