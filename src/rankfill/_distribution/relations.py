"""Exact linear relations between columns, such as a total and its parts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._table import Block
from rankfill._table.kinds import Support

# As a share of the size of a relation's terms. Single precision is exact to this.
_TOLERANCE = 1e-5
# In standard deviations: no sum of a few rounding errors is larger.
_ROUNDING = 5.0
# Enough for several cells to reach their bounds. A row whose observed cells disagree takes all.
_MOST_ROUNDS = 12


@dataclass(frozen=True, eq=False)
class Relations:
    """With z = (x − shift)/scale in the related `columns`, `coefficients` @ z = `constants`."""

    columns: Annotated[Ints, "related"]
    shift: Annotated[Floats, "related"]
    scale: Annotated[Floats, "related"]
    coefficients: Annotated[Floats, "relations related"]
    constants: Annotated[Floats, "relations"]
    noise: Annotated[Floats, "relations"]
    """The size of the gaps that rounding leaves; 0 if there are none."""
    broken_shares: Annotated[Floats, "relations"]
    """Of the fit's rows that have all the cells of each."""

    @cached_property
    def terms(self) -> Floats:
        """(relations, columns) ones where a relation has a column."""
        return np.not_equal(self.coefficients, 0).astype(np.float64)

    def related(self, d: int) -> Bools:
        """Tell which of a table's d columns are in a relation."""
        return np.isin(np.arange(d), self.columns)

    def checks(self, block: Block) -> tuple[Bools, Bools]:
        """Tell, (n, relations), where a row has all the cells of one, and where it breaks it."""
        cells = block.exact().take_columns(self.related(block.n_columns)).to_dense()
        with np.errstate(over="ignore", invalid="ignore"):
            z = (cells.values - self.shift) / self.scale * cells.mask
            sizes = (np.abs(z) + 1) @ np.abs(self.coefficients.T)
            holds = (
                np.abs(z @ self.coefficients.T - self.constants)
                <= _TOLERANCE * sizes + _ROUNDING * self.noise
            )
        complete = (1 - cells.mask) @ self.terms.T == 0
        return complete, complete & ~holds

    def clear(self, block: Block, places: Ints, columns: Ints, trusted: Bools) -> Bools:
        """Tell which of some cells are right, because of a relation that they are in.

        One that their row obeys shows that. For a `trusted` cell, it is enough to break none.
        """
        related = np.isin(columns, self.columns)
        complete, broken = self.checks(block.take_rows(places[related]))
        own = self.terms.T[np.searchsorted(self.columns, columns[related])] > 0
        is_shown = (complete & ~broken & own).any(axis=1)
        related[related] = is_shown | (trusted[related] & ~(broken & own).any(axis=1))
        return related

    def reconciled(self, table: Floats, free: Bools, support: Support) -> Floats:
        """Move the `free` cells of (n, d) rows as little as makes them obey: deductive imputation.

        A cell that would leave its column's range rests at its end while the others move on.
        """
        j, table = self.columns, table.copy()
        values, free = table[:, j], free[:, j]
        rows, movable = np.flatnonzero(free.any(axis=1)), free.copy()
        for _ in range(_MOST_ROUNDS):
            if not rows.size:
                break
            gaps = self.constants - (values[rows] - self.shift) / self.scale @ self.coefficients.T
            steps = np.einsum("ijr,ir->ij", self._gains(movable[rows]), gaps) * self.scale
            moved = values[rows] + steps * movable[rows]
            values[rows] = np.where(free[rows], support.held(moved, j), moved)
            stopped, all_moved = values[rows] != moved, (movable[rows] == free[rows]).all(axis=1)
            movable[rows] &= ~stopped
            # Those that are left may be unable to close the gap, so a last round frees all again.
            is_through = ~stopped.any(axis=1)
            movable[rows[is_through]] = free[rows[is_through]]
            rows = rows[~(is_through & all_moved)]
        table[:, j] = values
        return table

    def take(self, chosen: Bools) -> "Relations":
        """Return some of the relations, with only the columns that those have."""
        used = self.coefficients[chosen].any(axis=0)
        return Relations(
            self.columns[used],
            self.shift[used],
            self.scale[used],
            self.coefficients[chosen][:, used],
            self.constants[chosen],
            self.noise[chosen],
            self.broken_shares[chosen],
        )

    def exact(self) -> "Relations | None":
        """Return those without noise. The factor model knows best what to make of the others."""
        return None if self.noise.all() else self.take(self.noise == 0)

    def determined(self, free: Bools) -> Bools:
        """Tell which of the (n, d) `free` cells follow from the others."""
        own, found = free[:, self.columns], np.zeros_like(free)
        if not own.size:
            return found
        shares = np.einsum("ijr,rj->ij", self._gains(own), self.coefficients)
        found[:, self.columns] = own & (shares > 1 - 1e-12)
        return found

    def _gains(self, free: Bools) -> Floats:
        """Return (n, columns, relations) the pseudo-inverse of the free cells' coefficients."""
        patterns, places = np.unique(free, axis=0, return_inverse=True)
        gains = np.linalg.pinv(self.coefficients * patterns[:, None], rcond=1e-9)
        return np.asarray(gains[places], np.float64)
