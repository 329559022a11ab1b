"""vbpca-py, with 15 components and 60 sweeps."""

import numpy as np


def fill(X):
    """Return the filled table, and whether the peer says that it converged."""
    from vbpca_py import VBPCA

    if X.shape[1] > X.shape[0]:
        # On the transpose of a wide table it is twice as fast, and much more accurate.
        filled, converged = fill(X.T)
        return filled.T, converged
    model = VBPCA(15, maxiters=60).fit(X)
    return np.where(np.isnan(X), model.reconstruction_, X), bool(model.converged_)
