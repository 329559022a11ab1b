"""The map between a table's own units and the standardised columns that are modelled."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy import special

from rankfill._base.types import Bools, Floats, Ints
from rankfill._table import Block


@dataclass(frozen=True, eq=False)
class Units:
    """Each field is (d,). The methods that take arrays work along their last axis."""

    shift: Annotated[Floats, "working"]
    scale: Annotated[Floats, "working"]
    modelled: Annotated[Bools, "working"]
    """False for empty and constant columns, whose value is their `shift`."""
    n_cells: Annotated[Floats, "working"]
    """Those of a constant column, or of one with too few to show its spread; else infinite."""

    @classmethod
    def of_varying(cls, shift: Floats, scale: Floats, modelled: Bools) -> "Units":
        """Return units that say nothing of the columns which are left out."""
        return cls(shift, scale, modelled, np.full(shift.size, np.inf))

    def may_vary(self, level: float) -> Bools:
        """Tell which constant columns have too few cells to promise their value at this level.

        After m equal cells, the next one differs with a chance of up to 1/(m + 1).
        """
        return ~self.modelled & np.less(self.n_cells + 1e-9, level / (1 - level))

    def widening(self, level: float) -> Floats:
        """Return (modelled,) Student's prediction interval for so few cells over the normal one."""
        counts, upper = self.n_cells[self.modelled], 0.5 + level / 2
        m = np.where(np.isfinite(counts), counts, 2).clip(min=2)
        ratios = special.stdtrit(m - 1, upper) / special.ndtri(upper) * np.sqrt((m + 1) / (m - 1))
        return np.where(np.isfinite(counts), ratios, 1.0)

    def standardize(self, block: Block) -> Block:
        """Return the modelled columns, shifted and scaled."""
        kept = self.modelled
        return block.take_columns(kept).standardized(self.shift[kept], self.scale[kept])

    def then(self, step: "Units") -> "Units":
        """Return the units of applying these, and then `step` to the modelled columns."""
        modelled = self.widen(step.modelled.astype(np.float64)) > 0
        scale = np.where(modelled, self.restore_spreads(step.scale), self.scale)
        return Units(self.restore(step.shift), scale, modelled, self.n_cells)

    def among_modelled(self, rows: Ints, columns: Ints) -> tuple[Ints, Ints]:
        """Return the places that some cells have after `standardize`, if they have any."""
        kept = self.modelled[columns]
        return rows[kept], (np.cumsum(self.modelled) - 1)[columns[kept]]

    def widen(self, table: Floats) -> Floats:
        """Put zeros in the places of the other columns."""
        if self.modelled.all():
            return table
        wide = np.zeros((*table.shape[:-1], self.modelled.size))
        wide[..., self.modelled] = table
        return wide

    def restore(self, values: Floats) -> Floats:
        """Undo `standardize`."""
        return self.restore_spreads(values) + self.shift

    def restore_spreads(self, spreads: Floats) -> Floats:
        """Undo it for differences or standard deviations, which no shift changes."""
        return self.widen(spreads) * self.scale

    def standardize_slopes(self, slopes: Floats) -> Floats:
        """Turn the slopes of a linear function of a row into those of the standardised row."""
        return (slopes * self.scale)[..., self.modelled]

    def restore_slopes(self, slopes: Floats) -> Floats:
        """Undo `standardize_slopes`."""
        return self.widen(slopes) / self.scale
