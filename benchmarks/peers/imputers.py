"""Imputers that handle new rows. Each takes standardised columns, which suits them all."""

import numpy as np
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer

from rankfill.completion import soft_impute


class SoftImpute:
    """Program (9) at 1/50 of the top singular value, solved to its optimum."""

    def fit(self, X):
        self.penalty = np.linalg.norm(np.nan_to_num(X), 2) / 50
        self.right = soft_impute(X, self.penalty, tol=1e-3).right
        return self

    def transform(self, X):
        # At the optimum, each row of the left factor solves this ridge problem.
        filled, ridge = X.copy(), self.penalty * np.eye(self.right.shape[1])
        for row in filled:
            seen = ~np.isnan(row)
            right = self.right[seen]
            row[~seen] = self.right[~seen] @ np.linalg.solve(
                right.T @ right + ridge, row[seen] @ right
            )
        return filled


def iterative(n_columns):
    """At its defaults, unless the table is so wide that one round would pass the time limit."""
    if n_columns <= 500:
        return IterativeImputer(random_state=0)
    return IterativeImputer(n_nearest_features=100, max_iter=3, random_state=0)


IMPUTERS = {
    "mean": lambda n_columns: SimpleImputer(),
    "KNNImputer": lambda n_columns: KNNImputer(),
    "IterativeImputer": iterative,
    "SoftImpute": lambda n_columns: SoftImpute(),
}


def fill_iteratively(X):
    """Return IterativeImputer's table, and whether it stopped before its last round."""
    imputer = iterative(X.shape[1])
    return imputer.fit_transform(X), imputer.n_iter_ < imputer.max_iter
