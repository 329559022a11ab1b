"""The one warning for work that stopped short."""

from rankfill._base.warn import warn


def warn_not_converged(what: str, n_iter: int, gap: float, tol: float, cure: str = "") -> None:
    """Say how far `what` got, and what to do."""
    # scikit-learn takes a second to import, and the solvers need nothing else from it.
    from sklearn.exceptions import ConvergenceWarning

    warn(
        f"{what} stopped after {n_iter} steps at a gap of {gap:.2e}, above tol={tol:g}. "
        f"{cure or 'Raise max_iter or tol.'}",
        ConvergenceWarning,
    )
