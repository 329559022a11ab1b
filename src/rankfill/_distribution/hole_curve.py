"""How the chance of a hole rises as a value falls."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from scipy import special

from rankfill._base.types import Floats
from rankfill._table import Block
from rankfill._table.units import Units


@dataclass(frozen=True, eq=False)
class MissingnessCurve:
    """P(hole | x) = floor + (1 − floor)·Φ((centre − x)/softness), in working columns."""

    centre: Annotated[Floats, "working"]
    softness: Annotated[Floats, "working"]
    """0 in a column whose holes are ordinary ones."""
    floor: float
    is_shared: bool
    """Whether all columns have one curve, or else one curve in their own standard deviations."""

    def standardized(self, units: Units) -> Self:
        """Return the curve of the modelled columns, in these units."""
        centre, softness = (self.centre - units.shift) / units.scale, self.softness / units.scale
        return replace(self, centre=centre[units.modelled], softness=softness[units.modelled])

    def restored(self, units: Units) -> Self:
        """Undo `standardized`."""
        softness = units.restore_spreads(self.softness)
        return replace(self, centre=units.restore(self.centre), softness=softness)

    def chances(self, values: Floats, column: int) -> Floats:
        """Return the curve of a working column at these values."""
        low: Floats = special.ndtr((self.centre[column] - values) / self.softness[column])
        return self.floor + (1 - self.floor) * low

    def applied(self, block: Block) -> Block:
        """Turn the holes into cells with a soft bound."""
        block = block.to_dense()
        low = (1 - block.mask) * (self.softness > 0)
        bounds = np.array([(self.floor - 1) * low, self.softness * low])
        return replace(
            block,
            values=block.values + self.centre * low,
            mask=block.mask + low,
            bounds=bounds if block.bounds is None else bounds + block.bounds,
        )
