"""Program (10): a product of two thin factors, with a ridge penalty."""

from typing import Any

import numpy as np

from rankfill._base.convergence import warn_not_converged
from rankfill._base.options import number, rank_within, whole_number
from rankfill._base.progress import printing, report
from rankfill._kernels import threads
from rankfill._numerics.solvers.input import unit_cells
from rankfill._numerics.solvers.penalty import PenaltyRoute
from rankfill._numerics.solvers.result import Completion, in_units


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
    """Minimise ½‖P(LRᵀ − X)‖²_F + ½λ(‖L‖²_F + ‖R‖²_F), where P keeps the observed cells.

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
        cells, unit = unit_cells(X)
        route = PenaltyRoute(cells, rank_within("rank", rank, (cells.n_rows, cells.n_columns)))
        result = solve_factorized(route, penalty / unit, tol, max_iter)
    return in_units(result, unit, squared_loss=True)


def solve_factorized(
    route: PenaltyRoute, penalty: float, tol: float, max_iter: int, *, warn: bool = True
) -> Completion:
    """Go on along `route` until the objective stops falling."""
    # An exact fit has no relative accuracy, so falls are measured against at least this.
    floor = 1e-12 * route.top**2 + np.finfo(float).tiny
    objective, fall, converged = route.objective(penalty), 1.0, False
    for _ in range(max_iter):
        route.step(penalty, tol)
        earlier, objective = objective, route.objective(penalty)
        fall = abs(earlier - objective) / max(objective, floor)
        report("Factorisation: step %d, rank %d", route.n_iter, route.factors.rank)
        if converged := bool(route.penalty == penalty and fall <= tol):
            break
    if warn and not converged:
        warn_not_converged("factorized", route.n_iter, fall, tol)
    return Completion(
        left=route.factors.left,
        right=route.factors.right,
        converged=converged,
        n_iter=route.n_iter,
        objective=objective,
    )
