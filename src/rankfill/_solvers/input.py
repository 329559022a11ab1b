"""The observed cells, as the solvers take them."""

from typing import Any

import numpy as np

from rankfill._observed import SparseBlock, observe


def unit_cells(X: Any) -> tuple[SparseBlock, float]:
    """Return the cells of X divided by their root mean square, and that divisor."""
    cells = observe(X).gather("Completion")
    if not cells.values.size:
        raise ValueError("X has no observed cell. Pass a table that holds some numbers.")
    peak = np.abs(cells.values).max()
    # Dividing by the peak first keeps the squares from overflowing.
    unit = float(peak * np.sqrt(np.mean((cells.values / peak) ** 2))) if peak else 1.0
    return cells.with_values(cells.values / unit), unit
