"""Principal component analysis."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils.validation import check_array, check_is_fitted

from rankfill._components import as_components, principal_axes, total_squares, variances_of
from rankfill._distribution.predictive import Predictive, ask
from rankfill._estimators.base import Transformer
from rankfill._estimators.completing import LinearEstimator
from rankfill._estimators.frames import from_expanded
from rankfill._table.numbers import is_lazy, unwrapped


@dataclass(eq=False, repr=False, kw_only=True)
class PCA(ClassNamePrefixFeaturesOutMixin, Transformer, LinearEstimator):  # type: ignore[misc]
    """Principal components of a table with missing values.

    By default they are those of the table's expected covariance, given its observed cells. On a
    complete table that is ordinary PCA, with scikit-learn's signs. A category weighs as in factor
    analysis of mixed data.

    Parameters
    ----------
    n_components : int or "auto"
        The number of components kept; "auto" keeps as many as the completion's rank. Under the
        paper's methods, a number is also the rank that the solution is cut to.
    scale : bool
        Divide each column by its spread first.
    {parameters}

    Attributes
    ----------
    components_ : ndarray of shape (k, d)
        Orthonormal rows. Any beyond the rank that the table allows are zero.
    coef_names_ : list of str
        The names of those d columns. A category has one for each label.
    explained_variance_, explained_variance_ratio_ : ndarray of shape (k,)
        Each component's variance, and its share of the whole table's.
    n_components_ : int
    {attributes}
    """

    scale: bool = False

    def fit(self, X: Any, y: Any = None, *, groups: Any = None, sample_weight: Any = None) -> Self:
        """Find the components.

        Parameters
        ----------
        X : array, frame, sparse matrix or Dask collection of shape (n, d)
            NaN is missing, and so is an absent entry of a sparse matrix.
        y : ignored
        groups : array of shape (n,), optional
            Rows with one label, such as the scans of a sample, are never split between folds.
        sample_weight : array of shape (n,), optional
            Sampling weights, for the fit and its scores. Only their ratios matter, and a row of
            weight 0 is left out.

        Returns
        -------
        self
        """
        with self._fitting(X, None, groups, sample_weight) as (observed, _, groups):
            described, asked = self._describe_for(observed)
            rank = None if self.method == "auto" else asked
            settings = self._settings(observed, described, rank, groups, transform=False)
            fit = self._complete(observed, described, settings)
            count = asked or self.rank_
            axes = principal_axes(fit, count)
            squares = np.pad(axes.squares, (0, count))[:count]
            # A poor completion can claim more variance than its own model leaves to the table.
            total = max(total_squares(fit), squares.sum())
            dof = observed.n_rows - 1 / observed.efficiency
            spread = np.sqrt(squares / (dof if dof > 0 else 1)) * fit.stretch[1]
            self.components_ = as_components(fit, axes, count)
            self.explained_variance_ = variances_of(spread)
            self.explained_variance_ratio_ = squares / (total or 1.0)
            self.n_components_ = count
        return self

    def transform(self, X: Any) -> Any:
        """Return the scores of each row, imputed from its own observed cells.

        Parameters
        ----------
        X : table of shape (n, d)

        Returns
        -------
        ndarray of shape (n, k)
        """
        self._keep_lazy(X)
        with self._reading(X) as observed:
            method = Predictive.linear, self.components_ / self.scale_
            return observed.rowwise(ask, (self.n_components_,), self._model, *method)

    def inverse_transform(self, X: Any) -> Any:
        """Return the rows, in the table's units, that have these scores.

        Parameters
        ----------
        X : array of shape (n, k)

        Returns
        -------
        ndarray of shape (n, d)
            A pandas frame, if the fit had text columns.
        """
        check_is_fitted(self)
        if is_lazy(X):
            scores = X.values if hasattr(X, "columns") else unwrapped(X)
        else:
            scores = check_array(X, input_name="X")
        if scores.shape[1] != self.n_components_:
            raise ValueError(
                f"X has {scores.shape[1]} columns, but there are {self.n_components_} components. "
                "Pass scores, as transform returns them."
            )
        rows = scores @ self.components_ * self.scale_ + self.mean_
        return from_expanded(rows, self._model.coding, self._keys())

    @property
    def _n_features_out(self) -> int:
        return self.n_components_
