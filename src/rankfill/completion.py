"""Matrix completion, as the maths states it: no centring and no scaling.

The program numbers are those of Bhaskara, Ruwanpathirana and Wijewardena, "Principal Component
Regression with Semirandom Observations via Matrix Completion", AISTATS 2021.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rankfill._base.options import number, per_column, rank_within, whole_number
from rankfill._base.progress import printing
from rankfill._base.types import Floats
from rankfill._kernels import threads
from rankfill._numerics.solvers.box import BoxProblem
from rankfill._numerics.solvers.penalty import PenaltyRoute
from rankfill._numerics.solvers.result import Completion
from rankfill._numerics.solvers.sdp import paper_delta, solve_certified
from rankfill._numerics.solvers.spectrum import thresholded
from rankfill._table import DenseBlock, SparseBlock, observe
from rankfill._table.numbers import dense_numbers

__all__ = ["Completion", "factorized", "hsvt", "sdp", "soft_impute"]


def sdp(
    X: Any,
    *,
    noise: ArrayLike | None = None,
    delta: ArrayLike | None = None,
    at_most: Any = None,
    at_least: Any = None,
    tol: float = 1e-4,
    max_iter: int = 1000,
    n_jobs: int | None = -1,
    verbose: bool = False,
) -> Completion:
    """Minimise `‖Z‖*` subject to `|Z_ij − X_ij| ≤ δ_j` on the observed cells.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n, d)
        NaN is a hole, and so is an absent entry of a sparse matrix.
    noise : float or array of shape (d,), optional
        The noise's standard deviation σ, which sets δ = 4σ√(ln max(n, d)).
    delta : float or array of shape (d,), optional
        δ itself; 0 asks for exact completion. Give either this or `noise`.
    at_most, at_least : array of shape (n, d), optional
        Limits on single cells, with NaN for none: Z ≤ at_most + δ and Z ≥ at_least − δ. They hold
        besides X, so a cell that is known only by its limit is missing in X.
    tol : float
        The result has converged when its relative gap is at most `tol`, and no cell lies outside
        its box by more than `tol` times the root mean square of the observed values.
    max_iter : int
        The most outer steps.
    n_jobs : int
        The number of threads; -1 means all cores. The result does not depend on it.
    verbose : bool
        Print each step to standard error.

    Returns
    -------
    Completion
        Its `dual` Y has ‖Y‖₂ ≤ 1, so ⟨Y, X⟩ − Σ δ_j|Y_ij| bounds the optimum from below. Where
        a cell has limits, X stands for its lower one if Y is positive, and else for its upper one.
    """
    if (noise is None) == (delta is None):
        raise ValueError("Give exactly one of noise and delta. For exact completion, give delta=0.")
    tol, max_iter = number("tol", tol, zero=False), whole_number("max_iter", max_iter)
    with threads(n_jobs), printing(verbose):
        cells, unit = _unit_boxes(X, at_most, at_least)
        if delta is None:
            widths = paper_delta(per_column("noise", noise, cells.n_columns), cells.n_rows)
        else:
            widths = per_column("delta", delta, cells.n_columns)
        problem = BoxProblem(cells, widths / unit, tol)
        _refuse_empty_boxes(problem)
        result = solve_certified(problem, max_iter)
    return _in_table_units(result, unit, squared_loss=False)


def soft_impute(
    X: Any,
    penalty: float,
    *,
    max_rank: int | None = None,
    tol: float = 1e-4,
    max_iter: int = 1000,
    n_jobs: int | None = -1,
    verbose: bool = False,
) -> Completion:
    """Minimise `½‖P(Z − X)‖²_F + λ‖Z‖*`, where P keeps the observed cells.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n, d)
        NaN is a hole, and so is an absent entry of a sparse matrix.
    penalty : float
        λ, above 0, in the table's units.
    max_rank : int, optional
        The most components. If the optimum needs more, the result has not converged.
    tol : float
        The result has converged when its relative gap is at most this.
    max_iter : int
        The most outer steps.
    n_jobs : int
        The number of threads; -1 means all cores. The result does not depend on it.
    verbose : bool
        Print each step to standard error.

    Returns
    -------
    Completion
        Its `dual` Y has ‖Y‖₂ ≤ λ, so ⟨Y, X⟩ − ½‖Y‖²_F bounds the optimum from below.
    """
    penalty = number("penalty", penalty, zero=False, otherwise=", or use sdp(X, delta=0)")
    tol, max_iter = number("tol", tol, zero=False), whole_number("max_iter", max_iter)
    max_rank = None if max_rank is None else whole_number("max_rank", max_rank)
    with threads(n_jobs), printing(verbose):
        cells, unit = _unit_cells(X)
        result = PenaltyRoute(cells, max_rank).solve_certified(penalty / unit, tol, max_iter)
    return _in_table_units(result, unit, squared_loss=True)


def factorized(
    X: Any,
    rank: int,
    *,
    penalty: float = 0.0,
    tol: float = 1e-4,
    max_iter: int = 1000,
    n_jobs: int | None = -1,
    verbose: bool = False,
) -> Completion:
    """Minimise `½‖P(LRᵀ − X)‖²_F + ½λ(‖L‖²_F + ‖R‖²_F)`, where P keeps the observed cells.

    The program is not convex, so the result is a local minimum and has no certificate.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n, d)
        NaN is a hole, and so is an absent entry of a sparse matrix.
    rank : int
        The number of columns of L and R. Those that end at zero are left out of the result.
    penalty : float
        λ, in the table's units.
    tol : float
        The result has converged when an outer step lowers the objective by at most this share.
    max_iter : int
        The most outer steps.
    n_jobs : int
        The number of threads; -1 means all cores. The result does not depend on it.
    verbose : bool
        Print each step to standard error.

    Returns
    -------
    Completion
    """
    penalty = number("penalty", penalty)
    tol, max_iter = number("tol", tol, zero=False), whole_number("max_iter", max_iter)
    with threads(n_jobs), printing(verbose):
        cells, unit = _unit_cells(X)
        route = PenaltyRoute(cells, rank_within("rank", rank, (cells.n_rows, cells.n_columns)))
        result = route.solve_factorized(penalty / unit, tol, max_iter)
    return _in_table_units(result, unit, squared_loss=True)


def hsvt(X: Any, rank: int) -> Completion:
    """Put zeros in the missing cells, divide by the share observed, and cut the result to a rank.

    This is right only if every cell had the same chance of being observed.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n, d)
        NaN is a hole, and so is an absent entry of a sparse matrix.
    rank : int
        The most singular values kept.

    Returns
    -------
    Completion
    """
    with threads(-1):
        cells, unit = _unit_cells(X)
        factors = thresholded(cells, rank_within("rank", rank, (cells.n_rows, cells.n_columns)))
    result = Completion(left=factors.left, right=factors.right, converged=True, n_iter=1)
    return _in_table_units(result, unit, squared_loss=False)


def _unit_cells(X: Any) -> tuple[SparseBlock, float]:
    """Return the cells of X divided by their root mean square, and that divisor."""
    cells = observe(X).gather("Completion")
    if cells.has_bounds:
        raise ValueError(
            'X has cells such as "<0.5", which this method has no place for. Use sdp, or mark them '
            "as missing."
        )
    return _in_unit(cells)


def _unit_boxes(X: Any, at_most: Any, at_least: Any) -> tuple[SparseBlock, float]:
    """Return what `_unit_cells` does. A cell with two limits is their middle, with a softness."""
    cells = observe(X).gather("Completion")
    if at_most is None and at_least is None:
        return _in_unit(cells)
    shape = cells.n_rows, cells.n_columns
    sides = 0 if cells.bounds is None else cells.bounds[0]
    low, high = (cells.keep(cells.mask * sides != side).nan_filled() for side in (-1, 1))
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


def _refuse_empty_boxes(problem: BoxProblem) -> None:
    cells = problem.cells
    for cell in np.flatnonzero(np.greater(*problem.slack.ends())):
        raise ValueError(
            f"No value of the cell in row {cells.by_row(cells.rows)[cell]}, column "
            f"{cells.columns[cell]} is within δ of X, at_most and at_least. Correct one of them, "
            "or make it NaN."
        )


def _in_table_units(result: Completion, unit: float, *, squared_loss: bool) -> Completion:
    """Turn the result for X / `unit` into the result for X."""
    loss_unit = unit if squared_loss else 1.0
    return replace(
        result,
        left=result.left * np.sqrt(unit),
        right=result.right * np.sqrt(unit),
        objective=result.objective and result.objective * unit * loss_unit,
        dual=None if result.dual is None else result.dual * loss_unit,
        max_violation=result.max_violation and result.max_violation * unit,
    )
