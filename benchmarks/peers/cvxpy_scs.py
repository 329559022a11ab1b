"""Program (5) in CVXPY, solved by SCS at its defaults."""

import numpy as np


def solve(X, delta):
    """Return the objective, and whether the solver calls it optimal."""
    import cvxpy as cp

    rows, columns = np.nonzero(~np.isnan(X))
    Z = cp.Variable(X.shape)
    box = cp.abs(Z[rows, columns] - X[rows, columns]) <= delta
    problem = cp.Problem(cp.Minimize(cp.normNuc(Z)), [box])
    return problem.solve(solver=cp.SCS), problem.status == cp.OPTIMAL
