"""The least entries of each row of a table of distances."""

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._kernels.compiling import kernel


@kernel
def nearest_places(
    squares: Floats, shared: Floats, least: Floats, otherwise: float, count: int
) -> tuple[Floats, Ints]:
    """Return the `count` least of `squares / shared` in each column, rising, and their rows.

    Where `shared` is under the column's `least`, the distance is `otherwise`.
    """
    n, m = squares.shape
    distances, places = np.full((m, count), np.inf), np.zeros((m, count), np.intp)
    worst = np.full(m, np.inf)
    for i in range(n):
        for p in range(m):
            distance = squares[i, p] / shared[i, p] if shared[i, p] >= least[p] else otherwise
            if distance < worst[p]:
                slot = count - 1
                while slot and distances[p, slot - 1] > distance:
                    distances[p, slot] = distances[p, slot - 1]
                    places[p, slot] = places[p, slot - 1]
                    slot -= 1
                distances[p, slot], places[p, slot] = distance, i
                worst[p] = distances[p, count - 1]
    return distances, places
