"""Work on some cells of an array whose `columns` broadcast against it, as a table's or a list's."""

from collections.abc import Callable

import numpy as np

from rankfill._base.types import Bools, Floats, Ints


def replaced(
    chosen: Bools, function: Callable[..., Floats], values: Floats, columns: Ints, *more: Floats
) -> Floats:
    """Return `values`, with `function(values, columns, *more)` in the chosen cells."""
    if not chosen.any():
        return values
    chosen, result = np.broadcast_to(chosen, values.shape), values.copy()
    parts = (np.broadcast_to(array, values.shape)[chosen] for array in (values, columns, *more))
    result[chosen] = function(*parts)
    return result
