"""Products with the filled rows of a block, whose fills are values that their columns can hold."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._factor.posterior import Posterior
from rankfill._table.kinds import Coding, Support
from rankfill._table.units import Units


@dataclass(frozen=True, eq=False)
class FillBounds:
    """The arrays are (modelled,)."""

    support: Support
    bounded: Bools
    sources: Ints
    shift: Floats
    scale: Floats

    @classmethod
    def of(cls, coding: Coding, units: Units) -> Self:
        """A logarithm or a contrast counts as it is."""
        sources, kept = coding.sources[units.modelled], units.modelled
        bounded = coding.support.bounded & ~(coding.transforms.used | coding.are_coded)
        return cls(coding.support, bounded[sources], sources, units.shift[kept], units.scale[kept])


class FilledRows:
    """The rows of a posterior, less the mean. Without `bounds`, they are never formed."""

    def __init__(self, posterior: Posterior, bounds: FillBounds | None) -> None:
        self.posterior, block = posterior, posterior.block
        self._columns, self._moves = np.empty(0, np.intp), np.empty((block.n_rows, 0))
        if bounds is not None:
            chosen = bounds.bounded & (block.column_counts < block.n_rows)
            j = self._columns = np.flatnonzero(chosen)
            means = posterior.hole_means(j) * bounds.scale[j] + bounds.shift[j]
            moves = (bounds.support.fills(means, bounds.sources[j]) - means) / bounds.scale[j]
            cells = block.take_columns(chosen)
            self._moves = cells.with_values(0 * cells.values).overlay(moves)

    def times(self, right: Floats) -> Floats:
        """Multiply by (d, m)."""
        product = self.posterior.centred_times(right)
        return product + self._moves @ right[self._columns] if self._moves.any() else product

    def transposed_times(self, left: Floats) -> Floats:
        """Multiply their transpose by (n, m)."""
        product = self.posterior.centred_transposed_times(left)
        product[self._columns] += self._moves.T @ left
        return product
