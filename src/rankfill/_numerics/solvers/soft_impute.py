"""Program (9): squared error plus a penalty on the nuclear norm."""

from typing import Any

from rankfill._base.convergence import warn_not_converged
from rankfill._base.options import number, whole_number
from rankfill._base.progress import printing, report
from rankfill._base.warn import warn
from rankfill._kernels import threads
from rankfill._numerics.solvers.input import unit_cells
from rankfill._numerics.solvers.penalty import PenaltyRoute
from rankfill._numerics.solvers.result import Completion, in_units
from rankfill._numerics.solvers.spectrum import norm_bound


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
    """Minimise ½‖P(Z − X)‖²_F + λ‖Z‖*, where P keeps the observed cells.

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
        cells, unit = unit_cells(X)
        result = solve_certified(PenaltyRoute(cells, max_rank), penalty / unit, tol, max_iter)
    return in_units(result, unit, squared_loss=True)


def solve_certified(route: PenaltyRoute, penalty: float, tol: float, max_iter: int) -> Completion:
    """Solve the program, and warn if the answer has no certificate."""
    result = solve_penalized(route, penalty, tol, max_iter)
    if result.rank == 0 and route.top > 0:
        warn("The penalty is so large that the solution is Z = 0. Give a smaller penalty or noise.")
    if not result.converged:
        cure = "The optimum needs more components: raise max_rank." if _capped(route, tol) else ""
        warn_not_converged("soft_impute", result.n_iter, result.gap or 0.0, tol, cure)
    return result


def solve_penalized(route: PenaltyRoute, penalty: float, tol: float, max_iter: int) -> Completion:
    """Go on along `route` until the certificate holds, or cannot hold at the route's rank."""
    accuracy = 0.1
    for _ in range(max_iter):
        finished = route.step(penalty, accuracy)
        gap = _dual(route, penalty, route.sighting.norm)[1]
        report(
            "Penalised program: step %d, rank %d, gap %.1e", route.n_iter, route.factors.rank, gap
        )
        if gap <= tol:
            result = _certificate(route, penalty, tol)
            if result.converged:
                return result
            route.scout.look_harder()
        if finished and accuracy <= tol and _capped(route, tol):
            break
        if route.penalty == penalty:
            accuracy = min(0.5 * accuracy, max(0.1 * gap, 0.5 * tol))
    return _certificate(route, penalty, tol)


def _capped(route: PenaltyRoute, tol: float) -> bool:
    return route.factors.rank == route.max_rank and route.wants_more(tol)


def _dual(route: PenaltyRoute, penalty: float, norm: float) -> tuple[float, float]:
    """Return the best feasible multiple of the residual, and the gap that it leaves."""
    squares, objective = route.squares, route.objective(penalty)
    if squares == 0 or norm == 0:
        return 0.0, float(objective > 0)
    overlap = float(route.residual.values @ route.cells.values)
    multiple = max(0.0, min(penalty / norm, overlap / squares))
    bound = multiple * overlap - 0.5 * multiple**2 * squares
    return multiple, abs(objective - bound) / objective


def _certificate(route: PenaltyRoute, penalty: float, tol: float) -> Completion:
    norm = norm_bound(route.residual, route.factors.rank, tol, route.sighting.norm)
    multiple, gap = _dual(route, penalty, norm)
    return Completion(
        left=route.factors.left,
        right=route.factors.right,
        converged=gap <= tol,
        n_iter=route.n_iter,
        objective=route.objective(penalty),
        gap=gap,
        dual=route.residual.to_csr(multiple * route.residual.values),
    )
