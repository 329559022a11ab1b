"""Program (5): the least nuclear norm within a box around the observed cells."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rankfill._base.convergence import warn_not_converged
from rankfill._base.options import number, per_column, whole_number
from rankfill._base.progress import printing
from rankfill._base.types import Floats
from rankfill._base.warn import warn
from rankfill._kernels import threads
from rankfill._numerics.solvers.box import BoxProblem, BoxState, relative_gap
from rankfill._numerics.solvers.factors import Factors
from rankfill._numerics.solvers.input import unit_boxes
from rankfill._numerics.solvers.result import Completion, in_units
from rankfill._numerics.solvers.sdp_dense import solve_dense
from rankfill._numerics.solvers.sdp_factored import FactoredRoute
from rankfill._numerics.solvers.spectrum import norm_bound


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
    """Minimise ‖Z‖* subject to |Z_ij − X_ij| ≤ δ_j on the observed cells.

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
        besides X, so a cell that is known only by its limit is a hole in X.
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
        cells, unit = unit_boxes(X, at_most, at_least)
        if delta is None:
            widths = paper_delta(per_column("noise", noise, cells.n_columns), cells.n_rows)
        else:
            widths = per_column("delta", delta, cells.n_columns)
        problem = BoxProblem(cells, widths / unit, tol)
        _refuse_empty_boxes(problem)
        result = solve_certified(problem, max_iter)
    return in_units(result, unit, squared_loss=False)


def _refuse_empty_boxes(problem: BoxProblem) -> None:
    cells = problem.cells
    for cell in np.flatnonzero(np.greater(*problem.slack.ends())):
        raise ValueError(
            f"No value of the cell in row {cells.by_row(cells.rows)[cell]}, column "
            f"{cells.columns[cell]} is within δ of X, at_most and at_least. Correct one of them, "
            "or make it NaN."
        )


def paper_delta(noise: Floats, n_rows: int) -> Floats:
    """Return the δ of Theorem 1 for the noise (d,) of each column."""
    return 4 * noise * float(np.sqrt(np.log(max(n_rows, noise.size))))


def solve_box(problem: BoxProblem, max_iter: int, start: BoxState | None = None) -> BoxState:
    """Take the factored route, and change to the dense one where that suits the solution."""
    cells = problem.cells
    n, d = cells.n_rows, cells.n_columns
    if problem.is_solved_by_zero():
        return BoxState(Factors.zero(n, d), np.zeros_like(cells.values), 1.0, norm=0.0)
    # Memory must go on growing with the observed cells, not with n·d.
    dense_fits = min(n, d) <= 2000 and n * d <= max(2**20, 4 * cells.values.size)
    # The rank at which a factored solve costs what a dense one does, by timings of both.
    s = min(n, d)
    dense_rank = min(s / 3, (n * d * (7 + 0.02 * s) + 0.05 * s**3) / (2 * cells.values.size))
    if dense_fits and start and start.factors.rank > dense_rank:
        return solve_dense(problem, replace(start, n_iter=0), max_iter)
    route = FactoredRoute(problem, start if start and start.factors.rank else None, s)
    while route.norm is None and route.n_iter < max_iter:
        route.step()
        crawling = route.factors.rank > dense_rank or route.n_unfinished > 10
        if route.norm is None and dense_fits and crawling:
            return solve_dense(problem, route.state(), max_iter)
    return route.state()


def solve_certified(
    problem: BoxProblem, max_iter: int, start: BoxState | None = None
) -> Completion:
    """Solve the problem, and warn if the answer is trivial or has no certificate."""
    result = certificate(problem, solve_box(problem, max_iter, start))
    if problem.is_solved_by_zero():
        warn(
            "δ is at least as large as every observed value, so the solution is Z = 0. Give a "
            "smaller noise or delta.",
        )
    if not result.converged:
        reached = max(result.gap or 0.0, result.max_violation or 0.0)
        warn_not_converged("The convex program", result.n_iter, reached, problem.tol)
    return result


def certificate(problem: BoxProblem, state: BoxState) -> Completion:
    """Measure a point, without trusting the route that found it."""
    cells, factors = problem.cells, state.factors
    residual = cells.values - cells.sampled_product(factors.left, factors.right)
    violation = float(np.abs(problem.excess(cells, residual)).max(initial=0))
    dual = cells.with_values(state.multiplier).keep(state.multiplier != 0)
    norm = norm_bound(dual, factors.rank, problem.tol) if state.norm is None else state.norm
    objective = float(factors.singular.sum())
    gap = relative_gap(objective, problem.dual_value(cells, state.multiplier), norm)
    return Completion(
        left=factors.left,
        right=factors.right,
        converged=bool(max(gap, violation) <= problem.tol),
        n_iter=state.n_iter,
        objective=objective,
        gap=gap,
        dual=dual.to_csr(dual.values / (norm or 1.0)),
        max_violation=violation,
    )
