"""The imputer."""

import os
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from rankfill._estimators.completing import CompletingEstimator
from rankfill._model import PredictiveLaw, ask
from rankfill._model.draws import draw_parameters, drawn_rows
from rankfill._model.predictive import chosen_cells
from rankfill._observed import InMemory, Observed
from rankfill._options import cell_positions, seed_from, share, whole_number
from rankfill._pipeline import uncertainty_of
from rankfill._types import Floats


class LowRankImputer(OneToOneFeatureMixin, TransformerMixin, CompletingEstimator):  # type: ignore[misc]
    """Fill the holes of a table from a low-rank model of it.

    Each row, seen in the fit or new, is filled from its own observed cells alone.

    Parameters
    ----------
    n_components : int or "auto"
        The model's rank.
    scale : bool
        Divide each column by its spread first. The default method always does.
    {parameters}

    Attributes
    ----------
    n_components_ : int
        The rank asked for or found. Components that the data do not support stay at zero, so
        `rank_` can be lower.
    {attributes}
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        method: str = "auto",
        noise: Any = None,
        center: bool = True,
        scale: bool = True,
        penalty: float | str = "auto",
        max_rank: int | None = None,
        tol: float = 1e-4,
        max_iter: int = 1000,
        random_state: Any = 0,
        n_jobs: int | None = -1,
        verbose: bool = False,
        absent: str = "missing",
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.noise = noise
        self.center = center
        self.scale = scale
        self.penalty = penalty
        self.max_rank = max_rank
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.absent = absent

    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:
        """Learn the model.

        Parameters
        ----------
        X : array, frame, sparse matrix or Dask collection of shape (n, d)
            NaN is a hole, and so is an absent entry of a sparse matrix.
        y : ignored
        groups : array of shape (n,), optional
            Rows with one label, such as the scans of a sample, are never split between folds.

        Returns
        -------
        self
        """
        with self._reading(X, fitting=True) as observed:
            rank = self._asked_components(observed)
            self._uncertainty = uncertainty_of(self._complete(observed, rank, groups))
            self.n_components_ = rank or self.rank_
        return self

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Call `fit` and then `transform`; see those."""
        if sparse.issparse(X):
            _refuse_beyond_memory(X.shape)
        return self.fit(X, **fit_params).transform(X)

    def transform(self, X: Any) -> Any:
        """Fill the holes, and leave the observed cells unchanged.

        Parameters
        ----------
        X : table of shape (n, d)

        Returns
        -------
        ndarray of shape (n, d)
        """
        self._keep_lazy(X)
        return self._cellwise(X, PredictiveLaw.filled)

    def denoise(self, X: Any) -> Any:
        """Return the model's value for every cell, observed or not.

        Parameters
        ----------
        X : table of shape (n, d)

        Returns
        -------
        ndarray of shape (n, d)
        """
        return self._cellwise(X, PredictiveLaw.denoised)

    def interval(self, X: Any, level: float = 0.9) -> tuple[Any, Any]:
        """Return an interval for each cell's value, noise included.

        Parameters
        ----------
        X : table of shape (n, d)
        level : float
            The share of the holes whose true value the intervals should hold.

        Returns
        -------
        lower, upper : ndarray of shape (n, d)
            At an observed cell, both are its value. In a column that was empty in the fit, or
            had one value in under five cells, they are infinite.
        """
        ends = self._cellwise(X, PredictiveLaw.interval, share("level", level), layers=(2,))
        return ends[:, 0], ends[:, 1]

    def sample(self, X: Any, n_draws: int = 5, *, random_state: Any = 0) -> Any:
        """Draw whole completed tables, for multiple imputation.

        Each table comes from its own draw of the means, the loadings and the noise, which vary as
        far as the training rows allow. Analyse each table, and combine the results with `pool`.

        Parameters
        ----------
        X : table of shape (n, d)
        n_draws : int
        random_state : int, numpy.random.Generator or None

        Returns
        -------
        ndarray of shape (n_draws, n, d)
        """
        n_draws, seed = whole_number("n_draws", n_draws), seed_from(random_state)
        with self._reading(X, numbered=True) as observed:
            shape = n_draws, observed.n_columns
            _refuse_if_too_large(observed, shape)
            uncertainty = getattr(self, "_uncertainty", None)
            draws = draw_parameters(self._model.factors, uncertainty, n_draws, seed)
            tables = observed.rowwise(drawn_rows, shape, self._model, draws)
        return tables.transpose(1, 0, 2)

    def at(self, X: Any, rows: ArrayLike, cols: ArrayLike) -> Floats:
        """Return `transform(X)[rows, cols]`, without forming the whole table.

        Parameters
        ----------
        X : table of shape (n, d)
        rows, cols : integer arrays of one shape
            The cells' positions in X.

        Returns
        -------
        ndarray of the shape of `rows`
        """
        with self._reading(X, numbered=True) as observed:
            i, j = cell_positions(rows, cols, (observed.n_rows, observed.n_columns))
            order = np.argsort(i, axis=None, kind="stable")
            found = observed.sum(chosen_cells, self._model, i.flat[order], j.flat[order])
        fills = np.empty(i.shape)
        for span, values in found:
            fills.flat[order[span]] = values
        return fills

    def _cellwise(self, X: Any, method: Any, *args: Any, layers: tuple[int, ...] = ()) -> Any:
        with self._reading(X) as observed:
            shape = *layers, observed.n_columns
            _refuse_if_too_large(observed, shape)
            return observed.rowwise(ask, shape, self._model, method, *args)


def _refuse_if_too_large(observed: Observed, row_shape: tuple[int, ...]) -> None:
    if isinstance(observed, InMemory):
        _refuse_beyond_memory((observed.n_rows, *row_shape))


def _refuse_beyond_memory(shape: tuple[int, ...]) -> None:
    """Refuse at once a dense result that this machine cannot hold."""
    if not hasattr(os, "sysconf"):
        return
    needed, memory = 8 * prod(shape), os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if needed > memory:
        raise ValueError(
            f"The dense result needs {needed / 2**30:,.0f} GiB of memory, and this machine has "
            f"{memory / 2**30:,.0f} GiB. Ask for chosen cells with LowRankImputer.at(X, rows, "
            "cols), or pass fewer rows at a time."
        )
