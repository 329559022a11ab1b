"""Program (5): the least nuclear norm within a box around the observed cells."""

from dataclasses import replace

import numpy as np

from rankfill._base.convergence import warn_not_converged
from rankfill._base.types import Floats
from rankfill._base.warn import warn
from rankfill._numerics.solvers.box import BoxProblem, BoxState, relative_gap
from rankfill._numerics.solvers.factors import Factors
from rankfill._numerics.solvers.result import Completion
from rankfill._numerics.solvers.sdp_dense import solve_dense
from rankfill._numerics.solvers.sdp_factored import FactoredRoute
from rankfill._numerics.solvers.spectrum import norm_bound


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
