"""Exact linear relations between columns, such as a total and its parts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._table import Block

# As a share of the size of a relation's terms. Single precision is exact to this.
_TOLERANCE = 1e-5
# In standard deviations: no sum of a few rounding errors is larger.
_ROUNDING = 5.0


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
        involved = self.terms.T[np.searchsorted(self.columns, columns[related])] > 0
        is_shown = (complete & ~broken & involved).any(axis=1)
        related[related] = is_shown | (trusted[related] & ~(broken & involved).any(axis=1))
        return related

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
