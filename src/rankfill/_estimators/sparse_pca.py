"""Sparse PCA on a table with holes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from rankfill._base.options import choice, is_auto, number, rank_within, whole_number
from rankfill._base.types import Floats
from rankfill._distribution.predictive import Predictive, ask
from rankfill._estimators.base import TableEstimator, Transformer
from rankfill._estimators.frames import from_expanded
from rankfill._estimators.outliers import warn_of_outliers
from rankfill._numerics.covariance.estimates import stored_cells
from rankfill._sparse_pca.cleaned import fit_cleaned, needs_stages
from rankfill._sparse_pca.fit import Request, SparseFit, fit_components
from rankfill._sparse_pca.table import Table
from rankfill._table import Block, Observed
from rankfill._table.inputs import check_absent, check_shape
from rankfill._table.kinds.describe import Described
from rankfill._table.numbers import dense_numbers, sparse_numbers
from rankfill.sketch import Sketch


@dataclass(eq=False, repr=False, kw_only=True)
class SparsePCA(ClassNamePrefixFeaturesOutMixin, Transformer, TableEstimator):  # type: ignore[misc]
    """Orthonormal components that each use few columns, from a table with missing values.

    Parameters
    ----------
    n_components : int
        k, the number of components.
    n_nonzero : int, sequence of k ints, or "auto"
        The most columns that a component may use. "auto" leaves it to `penalty` or, without one,
        chooses up to 256 for each component by the variance on held-out rows.
    method : {"auto", "pairwise", "debiased"}
        The covariance that is searched. "debiased" is Lounici's, for values that are lost evenly.
        "pairwise" takes each entry from the rows that its columns share. "auto" starts from that,
        and refits by likelihood on the observed cells. All three agree on a complete table.
    kinds : str, (low, high) or mapping
        What the columns hold, as for `PCA`. A category counts as one column, and weighs as in
        factor analysis of mixed data.
    {cells}
    penalty : float or "auto", optional
        λ, the variance that a column must add to be used, in the units of `explained_variance_`.
        "auto" is Lounici's rule.
    objective : {"trace", "adjusted"}
        For several components. "trace" maximises the sum of their variances, so their scores may
        be strongly correlated. "adjusted" gives each in turn the most variance beyond what the
        earlier scores explain.
    center : bool
        Subtract the column means. Must be False for a sketch.
    scale : bool
        Divide each column by its standard deviation.
    absent : {"missing", "zero"}
        What an entry that a sparse matrix does not store means.
    tol : float
        With missing values, a factor model is fitted for the refit and for `transform`. This says
        where that stops, as for `LowRankImputer`.
    max_iter : int
        The most sweeps.
    random_state : int or numpy.random.Generator
        The seed of the held-out rows.
    n_jobs : int
        The number of threads; -1 for all cores.
    verbose : bool
        Print progress to standard error.

    Attributes
    ----------
    components_ : ndarray of shape (k, d)
        The loadings, as orthonormal rows.
    coef_names_ : list of str
        The names of those d columns. A category has one for each label.
    kinds_, categories_ : dict
        What each column was taken for, and the labels of each category.
    robust_, robust_columns_ : bool, list
        Whether wrong cells are set aside.
    steps_ : DataFrame
        Each automatic `step` that was tried, its held-out `gain`, and whether it was `kept`.
    selected_features_ : list of k lists of str
        Each component's columns, from the largest loading down. Unnamed ones are "x0", "x1", ...
    n_nonzero_ : ndarray of shape (k,)
        The number of columns in each component.
    explained_variance_ : ndarray of shape (k,)
        Each component's variance beyond what the earlier components' scores explain.
    explained_variance_ratio_ : ndarray of shape (k,)
        That, as a share of the table's total variance.
    penalty_ : float
        The penalty that was used, or NaN.
    mean_, scale_ : ndarray of shape (d,)
        The components apply to `(X - mean_) / scale_`.
    n_components_, n_iter_ : int
        k, and the number of sweeps.
    converged_ : bool
        Whether the sweeps reached `tol`.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    n_components: int = field(default=1, kw_only=False)
    n_nonzero: int | Sequence[int] | str = "auto"
    penalty: float | str | None = None
    objective: str = "trace"
    scale: bool = False

    def fit(self, X: Any, y: Any = None, *, groups: Any = None, sample_weight: Any = None) -> Self:
        """Find the components.

        Parameters
        ----------
        X : array, frame, sparse matrix, Dask collection or Sketch of shape (n, d)
            The table. NaN is missing.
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
        if isinstance(X, Sketch) and sample_weight is not None:
            raise ValueError(
                "A sketch cannot take sample_weight. Multiply each row of the table by the root of "
                "its weight before sketching it, or pass the table itself."
            )
        with self._fitting(X, None, groups, sample_weight) as (observed, _, groups):
            kinds = self._kinds_or_surplus(X, observed)
            width = kinds.coding.sources.size if isinstance(kinds, Described) else kinds.size
            request = self._request((observed.n_rows, width), observed.n_columns, groups)
            settings = request.settings
            if isinstance(kinds, Described) and needs_stages(observed, kinds, settings):
                fit, components = fit_cleaned(self._begin(observed, kinds, settings), request)
                self._steps = list(fit.steps)
                warn_of_outliers(fit.n_outliers, observed.names)
            else:
                components = fit_components(
                    Table.of(observed, kinds, self.center, self.scale), request
                )
            self._keep(components, observed.names)
        return self

    def _kinds_or_surplus(self, X: Any, observed: Observed) -> Described | Floats:
        if not self._stores_zeros_implicitly(X):
            return self._describe(observed)
        choice("robust", self.robust, ("auto", True, False))
        limits = self._asked_limits(observed.names, observed.n_columns)
        if limits or self.holes == "low" or (self.robust and not is_auto(self.robust)):
            raise ValueError(
                'A sketch, or a sparse matrix with absent="zero", has no wrong, censored or low '
                "cells here. Leave those options out, or pass a dense table."
            )
        if self.kinds not in ("auto", "real"):
            raise ValueError(
                'A sketch, or a sparse matrix with absent="zero", holds plain numbers here. Leave '
                "kinds out, or pass a dense table."
            )
        if isinstance(X, Sketch) and (self.center or self.scale):
            raise ValueError(
                "A sketch cannot be centred or scaled. Do that to the table before sketching it, "
                "and pass center=False and scale=False."
            )
        return X.surplus if isinstance(X, Sketch) else np.zeros(observed.n_columns)

    @property
    def coef_names_(self) -> list[str]:
        """The names of the numbers, and "column=label" for each label."""
        return self._expanded_names()

    def transform(self, X: Any) -> Any:
        """Return the scores. A missing value counts at its expectation given its row.

        Parameters
        ----------
        X : array, frame, sparse matrix, Dask collection or Sketch of shape (n, d)

        Returns
        -------
        ndarray of shape (n, k)
            Lazy, for a Dask collection.
        """
        self._keep_lazy(X)
        with self._reading(X) as observed:
            shape, slopes = (self.n_components_,), self.components_ / self.scale_
            if self._stores_zeros_implicitly(X):
                if not self._model.coding.is_identity or self._limits or self.robust_:
                    raise ValueError(
                        "The model has logarithms, categories, limits or an outlier detector. "
                        "Pass a dense table."
                    )
                return observed.rowwise(_linear_scores, shape, slopes, slopes @ self.mean_)
            return observed.rowwise(ask, shape, self._model, Predictive.linear, slopes)

    def inverse_transform(self, X: Any) -> Any:
        """Return the rows, (n, d), that the scores `X`, (n, k), stand for."""
        check_is_fitted(self)
        scores = dense_numbers(X)
        if scores.ndim != 2 or scores.shape[1] != self.n_components_:
            raise ValueError(
                f"X has shape {scores.shape}. Pass scores with {self.n_components_} column(s)."
            )
        rows = scores @ self.components_ * self.scale_ + self.mean_
        return from_expanded(rows, self._model.coding, self._keys())

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _stores_zeros_implicitly(self, X: Any) -> bool:
        if isinstance(X, Sketch):
            return True
        # A stored NaN is a hole among the zeros, which takes the general route.
        zeros = self.absent == "zero" and sparse.issparse(X)
        return bool(zeros and np.isfinite(X.tocsr().data).all())

    def _observe(self, X: Any, fitting: bool, numbered: bool) -> Observed:
        if not self._stores_zeros_implicitly(X):
            return super()._observe(X, fitting, numbered)
        # Read the stored cells alone: spelling out the zeros would cost n·d on every pass.
        matrix, names = (X.matrix, X.columns) if isinstance(X, Sketch) else (X, None)
        check_absent(self.absent)
        check_shape(matrix.shape)
        matrix = sparse_numbers(matrix, names, "zero")
        header = matrix if names is None else _header(names)
        validate_data(self, header, reset=fitting, skip_check_array=True)
        observed = replace(stored_cells(matrix), names=names)
        self._check_labels(observed, fitting)
        return observed

    def _request(self, shape: tuple[int, int], n_columns: int, groups: Any) -> Request:
        count = rank_within("n_components", self.n_components, shape)
        choice("method", self.method, ("auto", "pairwise", "debiased"))
        choice("objective", self.objective, ("trace", "adjusted"))
        penalty = self.penalty
        if penalty is not None and not is_auto(penalty):
            penalty = number("penalty", penalty, otherwise=', "auto" or None')
        sizes = None if is_auto(self.n_nonzero) else _sizes(self.n_nonzero, count, n_columns)
        if sizes is not None and penalty is not None:
            raise ValueError("n_nonzero and penalty both set the sparsity. Give only one of them.")
        return Request(
            count=count,
            sizes=sizes,
            penalty=penalty,
            method=self.method,
            objective=self.objective,
            settings=self._shared_settings(shape[0], groups, exact=True),
        )

    def _keep(self, fit: SparseFit, names: Sequence[Any] | None) -> None:
        self.components_ = fit.components
        self.explained_variance_ = fit.variances
        self.explained_variance_ratio_ = fit.shares
        firsts = np.unique(fit.model.coding.expanded_sources, return_index=True)[1]
        weights = np.hypot.reduceat(np.abs(fit.components), firsts, axis=1)
        self.n_nonzero_ = np.count_nonzero(weights, axis=1)
        order = np.argsort(-weights, axis=1, kind="stable")
        self.selected_features_ = [
            [f"x{j}" if names is None else str(names[j]) for j in columns[:count]]
            for columns, count in zip(order, self.n_nonzero_, strict=True)
        ]
        self.penalty_, self.mean_, self.scale_ = fit.penalty, fit.model.expanded_mean, fit.scale
        self._model = fit.model
        self.n_iter_, self.converged_ = max(fit.n_iter, 1), fit.converged
        self.n_components_ = len(fit.components)


def _sizes(n_nonzero: Any, count: int, n_columns: int) -> list[int]:
    is_list = np.iterable(n_nonzero) and not isinstance(n_nonzero, str)
    given = list(n_nonzero) if is_list else [n_nonzero] * count
    if len(given) != count:
        raise ValueError(
            f"n_nonzero has {len(given)} entries, but n_components={count}. Give one number, or "
            "one for each component."
        )
    sizes = [whole_number("n_nonzero", size, otherwise=', or "auto"') for size in given]
    if max(sizes) > n_columns:
        raise ValueError(
            f"n_nonzero={max(sizes)} is more than the table has columns (n_features={n_columns}). "
            f"Give at most {n_columns}."
        )
    return sizes


def _header(names: Sequence[Any]) -> Any:
    from pandas import DataFrame

    return DataFrame(columns=names)


def _linear_scores(block: Block, weights: Floats, offset: Floats) -> Floats:
    return block.times(block.values, weights.T) - offset
