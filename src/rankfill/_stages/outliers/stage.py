"""The stage as a whole: find a table's wrong cells once, and turn them into holes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from rankfill._base.types import Bools, Floats
from rankfill._distribution.relations import Relations
from rankfill._distribution.screen import Detector, Suspects
from rankfill._stages.outliers.patterns import error_prone, state_ranges
from rankfill._stages.outliers.pilot import IN_THE_MAJORITY, Trust, learn_screen
from rankfill._table import Block, Observed
from rankfill._table.cells import Cells
from rankfill._table.folds import Folds
from rankfill._table.kinds import Coding
from rankfill._table.kinds.describe import Described


@dataclass(frozen=True, eq=False)
class Screened:
    """A table, with and without the cells that are set aside."""

    raw: Observed
    raw_described: Described
    describe: Callable[[Observed], Described]
    screen: Detector | None = None
    suspects: Suspects = field(default_factory=Suspects.none)
    """All that the screen finds in the table, states included."""
    is_on: bool = False
    """Whether `table` lacks the wrong cells of the screen's active columns, and new rows will."""

    def searched(self, folds: Folds, trust: Trust) -> Self:
        """Learn a screen and list its suspects. One that trusts the majority knows no states."""
        described, coding = self.raw_described, self.raw_described.coding
        screen = learn_screen(self.raw, described, folds, trust)
        if screen is None:
            return self
        found = self._with(screen)
        if trust is IN_THE_MAJORITY:
            return found
        states = state_ranges(found.suspects, screen.judged(coding))
        return replace(found, screen=replace(screen, states=states))

    def switched_on(self, **changes: Bools | Floats) -> Self:
        """Set the wrong cells aside, with some `changes` to the screen's fields."""
        screen = self.screen and replace(self.screen, **changes)  # type: ignore[arg-type]
        return replace(self, screen=screen, is_on=True)

    @cached_property
    def wrong(self) -> Suspects:
        """The cells that are set aside."""
        if not (self.is_on and self.screen):
            return Suspects.none()
        suspects, screen = self.suspects, self.screen
        return suspects.take(screen.active[suspects.columns] & ~screen.are_states(suspects))

    @property
    def counts(self) -> Floats:
        """(d,) how many those are."""
        return np.bincount(self.wrong.columns, minlength=self.raw.n_columns).astype(np.float64)

    @cached_property
    def table(self) -> Observed:
        """The table, with holes in their places."""
        return self.raw.apply(Cells(*self.wrong[:2]).removed) if self.counts.any() else self.raw

    @cached_property
    def described(self) -> Described:
        """Its columns."""
        return self.describe(self.table) if self.counts.any() else self.raw_described

    def spoilt(self, factor: float) -> Bools:
        """Tell in which columns those cells raise the variance by this factor."""
        raw, cleaned = self.raw_described.summary, self.described.summary
        spoilt: Bools = raw.spread > factor**0.5 * cleaned.spread
        return spoilt

    def with_relations(self, relations: Relations) -> Self:
        """Let exact relations clear their cells, and trust the columns of any never broken."""
        if self.screen is None:
            return self
        trusted = self.screen.trusted.copy()
        trusted[relations.columns] = relations.terms[relations.broken_shares == 0].any(axis=0)
        return self._with(replace(self.screen, relations=relations, trusted=trusted))

    def without_states(self) -> Self:
        """Let no column have a second state."""
        screen = self.screen and replace(self.screen, states=self.screen.states * np.nan)
        return replace(self, screen=screen)

    def trusting(self) -> Self:
        """Trust the columns in which the table gives no reason to expect errors."""
        if self.screen is None:
            return self
        return self.switched_on(trusted=~self.error_prone(~self.screen.trusted))

    def _with(self, screen: Detector) -> Self:
        parts = self.raw.sum(_suspects, screen, self.raw_described.coding)
        suspects = Suspects(*map(np.concatenate, zip(*parts, strict=True)))
        return replace(self, screen=screen, suspects=suspects)

    def error_prone(self, among: Bools) -> Bools:
        """Tell in which of some columns new rows are likely to have wrong cells too."""
        if self.screen is None:
            return np.zeros(among.size, bool)
        among = among & self.screen.judged(self.raw_described.coding)
        return error_prone(self.counts * among, self.raw_described.summary.count * among)


def _suspects(block: Block, screen: Detector, coding: Coding) -> list[Suspects]:
    found = screen.suspects(block, coding)
    return [found._replace(rows=block.rows[found.rows])]
