"""What a numeric column is taken for when nothing is said. Its fills stay means."""

import numpy as np

from rankfill._base.types import Bools, Floats
from rankfill._table.kinds.kind import Cells, Kind
from rankfill._table.kinds.positive import POSITIVE

# With fewer cells, none may be negative by chance.
_FEWEST_TO_SHOW_A_SIGN = 20

FEW_VALUES = Kind("range", has_levels=True)
SIGNED = Kind("real", may_rescale=True)


def show_a_sign(counts: Floats, lows: Floats) -> Bools:
    """Tell which columns, with so many cells and these least values, are never negative."""
    return (counts >= _FEWEST_TO_SHOW_A_SIGN) & np.greater_equal(lows, 0)


def taken_for(cells: Cells, have_few_values: Bools) -> dict[Kind, Bools]:
    """Return the kinds, each with its columns."""
    positive = show_a_sign(cells.count, cells.low)
    return {
        FEW_VALUES: have_few_values,
        POSITIVE: positive & ~have_few_values,
        SIGNED: ~(positive | have_few_values),
    }
