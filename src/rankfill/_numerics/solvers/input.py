"""The observed cells, as the solvers take them."""

from dataclasses import replace
from typing import Any

import numpy as np

from rankfill._base.types import Floats
from rankfill._table import DenseBlock, SparseBlock, observe
from rankfill._table.numbers import dense_numbers


def unit_cells(X: Any) -> tuple[SparseBlock, float]:
    """Return the cells of X divided by their root mean square, and that divisor."""
    cells = observe(X).gather("Completion")
    if cells.has_bounds:
        raise ValueError(
            'X has cells such as "<0.5", which this method has no place for. Use sdp, or make them '
            "holes."
        )
    return _in_unit(cells)


def unit_boxes(X: Any, at_most: Any, at_least: Any) -> tuple[SparseBlock, float]:
    """Return what `unit_cells` does. A cell with two limits is their middle, with a softness."""
    cells = observe(X).gather("Completion")
    if at_most is None and at_least is None:
        return _in_unit(cells)
    shape = cells.n_rows, cells.n_columns
    sides = 0 if cells.bounds is None else cells.bounds[0]
    low, high = (
        cells.keep(cells.mask * sides != side).overlay(np.full(shape, np.nan)) for side in (-1, 1)
    )
    low = np.fmax(low, _limits("at_least", at_least, shape, -np.inf))
    high = np.fmin(high, _limits("at_most", at_most, shape, np.inf))
    middle = np.fmax(low, high) / 2 + np.fmin(low, high) / 2
    bounds = np.array([np.isnan(high) * 1.0 - np.isnan(low), np.nan_to_num(high / 2 - low / 2)])
    boxes = replace(DenseBlock.from_array(middle, cells.rows), bounds=bounds)
    return _in_unit(boxes.to_sparse())


def _limits(option: str, given: Any, shape: tuple[int, int], unlimited: float) -> Floats:
    if given is None:
        return np.full(shape, np.nan)
    limits = dense_numbers(given, option).astype(np.float64)
    if limits.shape != shape or (limits == -unlimited).any():
        raise ValueError(
            f"{option} must hold finite numbers in the shape of X, {shape}, with NaN where a cell "
            f"has no limit. It has the shape {limits.shape}."
        )
    return np.where(limits == unlimited, np.nan, limits)


def _in_unit(cells: SparseBlock) -> tuple[SparseBlock, float]:
    if not cells.values.size:
        raise ValueError("X has no observed cell. Pass a table that holds some numbers.")
    peak = np.abs(cells.values).max()
    # Dividing by the peak first keeps the squares from overflowing.
    unit = float(peak * np.sqrt(np.mean((cells.values / peak) ** 2))) if peak else 1.0
    return cells.standardized(np.zeros(cells.n_columns), np.full(cells.n_columns, unit)), unit
