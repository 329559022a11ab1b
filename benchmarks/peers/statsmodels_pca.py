"""statsmodels' PCA, which fills the holes by EM."""

import numpy as np


def fill(X):
    """Return the table filled with 10 components, and None: the peer reports no convergence."""
    from statsmodels.multivariate.pca import PCA

    model = PCA(X, ncomp=10, missing="fill-em", standardize=False)
    return np.where(np.isnan(X), model.projection, X), None
