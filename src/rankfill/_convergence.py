"""The one warning for work that stopped short."""

import warnings


def warn_not_converged(what: str, n_iter: int, gap: float, tol: float, cure: str = "") -> None:
    """Say how far `what` got, and what to do."""
    # scikit-learn takes a second to import, and the solvers need nothing else from it.
    from sklearn.exceptions import ConvergenceWarning

    warnings.warn(
        f"{what} stopped after {n_iter} steps at a gap of {gap:.2e}, above tol={tol:g}. "
        f"{cure or 'Raise max_iter or tol.'}",
        ConvergenceWarning,
        stacklevel=3,
    )
