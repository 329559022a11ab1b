"""The imputer."""

import os
from dataclasses import dataclass, replace
from math import prod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils._set_output import _wrap_data_with_container

from rankfill._base.options import cell_positions, seed_from, share, whole_number
from rankfill._base.types import Ints
from rankfill._base.warn import outliers_unnamed
from rankfill._distribution.blend import Blend
from rankfill._distribution.chosen_cells import chosen_cells
from rankfill._distribution.draws import draw_parameters
from rankfill._distribution.predictive import Predictive, ask
from rankfill._estimators.completing import CompletingEstimator
from rankfill._estimators.frames import (
    in_container,
    integer_columns,
    like,
    like_with_times,
    with_all_digits,
)
from rankfill._estimators.samplers import DeferredSamplers, drawn_tables
from rankfill._estimators.times import time_columns, without_times
from rankfill._factor.fit.settings import Goal
from rankfill._stages.factors import uncertainty_of
from rankfill._table import InMemory, Observed
from rankfill._table.labels import cells_of, series_of, spelled
from rankfill._table.long_gaps import long_gaps
from rankfill._table.numbers import is_lazy


@dataclass(eq=False, repr=False, kw_only=True)
class LowRankImputer(OneToOneFeatureMixin, TransformerMixin, CompletingEstimator):  # type: ignore[misc]
    """Impute the missing values of a table from a low-rank model of it.

    Each row, seen in the fit or new, is imputed from its own observed cells alone, unless `time`
    adds its neighbours or `groups` its group's other rows. Imputed values, bounds and draws are
    values that their column can hold. A skewed column is modelled on a working scale if that
    imputes held-out cells better. So it is with a correction for clusters and curves.

    Parameters
    ----------
    n_components : int or "auto"
        The model's rank.
    scale : bool
        Divide each column by its spread first. The default method always does.
    nonlinear : bool or "auto"
        Correct the linear imputations by Gaussian mixtures, as far as held-out cells support
        that. "auto" tries it where it can pay, unless a rank, a noise or a method is given, and
        keeps it only if the gain is clear. A table of over 128 columns stays linear.
    {time}
    {periods}
    max_gap : int, optional
        With `time`, a column's gaps of more rows stay NaN in all results. Rows that are absent
        from a regular grid count as part of a gap.
    {parameters}

    Attributes
    ----------
    n_components_ : int
        The rank asked for or found. Components that the data do not support stay at zero, so
        `rank_` can be lower.
    nonlinear_ : bool
        Whether the imputed values are corrected.
    {attributes}
    """

    __metadata_request__transform: ClassVar = {"groups": True}
    _goal: ClassVar[Goal] = "imputation"
    time: str | list[str] | None = None
    periods: Any = "auto"
    max_gap: int | None = None
    nonlinear: bool | str = "auto"

    @property
    def nonlinear_(self) -> bool:
        """Whether the imputed values are corrected."""
        return self._model.part(Blend) is not None

    def fit(self, X: Any, y: Any = None, *, groups: Any = None, sample_weight: Any = None) -> Self:
        """Learn the model.

        Parameters
        ----------
        X : array, frame, sparse matrix or Dask collection of shape (n, d)
            NaN is a hole, and so is an absent entry of a sparse matrix.
        y : ignored
        groups : array of shape (n,), optional
            Rows with one label, such as the scans of a sample, are never split between folds.
            The model learns how much such rows have in common, for `transform` with `groups`.
        sample_weight : array of shape (n,), optional
            Sampling weights, for the fit and its scores. Only their ratios matter, and a row of
            weight 0 is left out.

        Returns
        -------
        self
        """
        self._checked_max_gap()
        with self._fitting(X, None, groups, sample_weight) as (observed, _, groups):
            described, rank = self._describe_for(observed)
            settings = self._settings(observed, described, rank, groups, transform=True)
            settings = replace(settings, nonlinear=self._corrects_fills(self.nonlinear))
            fit = self._complete(observed, described, settings)
            self._uncertainty = uncertainty_of(fit)
            if samplers := DeferredSamplers.of(fit, self._uncertainty):
                self._samplers = samplers
            self.n_components_ = rank or self.rank_
        return self

    def get_metadata_routing(self) -> Any:
        """Return the requests for metadata. Unless told otherwise, `transform` follows `fit`.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRequest
        """
        routing = super().get_metadata_routing()
        # A pipeline refuses a `fit_transform` whose two halves ask for different things.
        if routing.transform.requests["groups"] is True:
            routing.transform.add_request(param="groups", alias=routing.fit.requests["groups"])
        return routing

    def fit_transform(
        self, X: Any, y: Any = None, *, groups: Any = None, sample_weight: Any = None
    ) -> Any:
        """Call `fit` and then `transform`, both with `groups`; see those."""
        if sparse.issparse(X):
            _refuse_beyond_memory(X.shape)
        with outliers_unnamed():
            self.fit(X, groups=groups, sample_weight=sample_weight)
        return self.transform(X, groups=groups if self._has_tried_groups else None)

    def transform(self, X: Any, *, groups: Any = None) -> Any:
        """Impute the missing and the censored cells. The rest stay as they are, outliers too.

        Parameters
        ----------
        X : table of shape (n, d)
        groups : array of shape (n,), optional
            Rows of X with one label borrow from each other, if the fit had groups too; the labels
            need not be the same. A row without a label stands alone. Ignored with `time`.

        Returns
        -------
        ndarray of shape (n, d)
            With text columns, a frame of the type of X.
        """
        self._keep_lazy(X)
        filled = self._like(X, self._cellwise(X, Predictive.filled, groups=groups))
        return in_container(filled, self._output_container)

    def denoise(self, X: Any, *, groups: Any = None) -> Any:
        """Return the model's value for every cell, observed or not.

        Parameters
        ----------
        X : table of shape (n, d)
        groups : array of shape (n,), optional
            As in `transform`.

        Returns
        -------
        ndarray of shape (n, d)
            With text columns, a frame of the type of X.
        """
        return self._like(X, self._cellwise(X, Predictive.denoised, groups=groups))

    def label_probabilities(self, X: Any, column: Any, *, groups: Any = None) -> Any:
        """Return the probability of each label of a category.

        Parameters
        ----------
        X : table of shape (n, d)
        column : str or int
            A key of `categories_`.
        groups : array of shape (n,), optional
            As in `transform`.

        Returns
        -------
        ndarray of shape (n, labels)
            In the order of `categories_[column]`, where "(other)" stands for all rare labels. An
            observed label has the probability 1.
        """
        with self._reading(X, groups=groups) as observed:
            keys = self._keys()
            known = {keys[category.column]: category for category in self._model.coding.categories}
            if column not in known:
                raise ValueError(
                    f'Column {column!r} does not have the kind "category", as {list(known)} do. '
                    "Name one of those, or fit with that kind for it."
                )
            method = Predictive.label_probabilities, known[column]
            chances = observed.rowwise(ask, known[column].shares.shape, self._model, *method)
            return self._without_long_gaps(chances, observed, np.s_[:, [known[column].column]])

    def interval(self, X: Any, level: float = 0.9, *, groups: Any = None) -> tuple[Any, Any]:
        """Return an interval for each cell's value, noise included.

        Parameters
        ----------
        X : table of shape (n, d)
        level : float
            The share of the missing values whose true value the intervals should hold.
        groups : array of shape (n,), optional
            As in `transform`.

        Returns
        -------
        lower, upper : ndarray of shape (n, d)
            At an observed cell, both are its value. In a column that was empty in the fit, or
            had one value in too few cells to promise it at this level, they are the ends of the
            column's range, which may be infinite. In a category they are NaN, and for ordinal text
            they are positions in `categories_`. An angle's runs upwards from `lower`, so it passes
            0 where `upper` is less.
        """
        ends = self._cellwise(
            X, Predictive.interval, share("level", level), groups=groups, layers=(2,)
        )
        if times := self._time_keys:
            ends = ends + np.where([key in times for key in self._keys()], np.nan, 0)
        return ends[:, 0], ends[:, 1]

    def sample(self, X: Any, n_draws: int = 5, *, groups: Any = None, random_state: Any = 0) -> Any:
        """Draw whole completed tables, for multiple imputation.

        The draws keep the columns' means, variances and covariances, and each table has parameters
        of its own. Analyse each, and combine the results with `pool`. For a model with
        interactions or curves, use `regress`. The first call learns the chained equations.

        Parameters
        ----------
        X : table of shape (n, d)
        n_draws : int
        groups : array of shape (n,), optional
            As in `transform`. The missing values of a group share one draw of its effect.
        random_state : int, numpy.random.Generator or None

        Returns
        -------
        ndarray of shape (n_draws, n, d)
            With text columns, a list of frames of the type of X. After `set_output`, a list of
            the frames that it asks for.
        """
        self._keep_lazy(X)
        n_draws, seed = whole_number("n_draws", n_draws), seed_from(random_state)
        with self._reading(
            X, numbered=True, draws=range(n_draws), seed=seed, groups=groups
        ) as observed:
            observed = self._unrounded(X, observed)
            _refuse_if_too_large(observed, (n_draws, observed.n_columns))
            uncertainty = getattr(self, "_uncertainty", None)
            draws = draw_parameters(self._model, uncertainty, n_draws, seed)
            tables = drawn_tables(observed, self._model, draws, getattr(self, "_samplers", None))
            tables = self._without_long_gaps(tables, observed, np.s_[:, None])
        return self._as_tables(X, tables.transpose(1, 0, 2))

    def _as_tables(self, X: Any, tables: Any) -> Any:
        """Return (n_draws, n, d) numbers in the form that `transform` would give each table."""
        has_frames = self._model.coding.labels or time_columns(self.time, X)
        if not has_frames and self._output_container == "default":
            return tables
        frames = (in_container(self._like(X, table), self._output_container) for table in tables)
        return [_wrap_data_with_container("transform", frame, X, self) for frame in frames]

    def at(self, X: Any, rows: ArrayLike, cols: ArrayLike, *, groups: Any = None) -> Any:
        """Return `transform(X)[rows, cols]`, without forming the whole table.

        Parameters
        ----------
        X : table of shape (n, d)
        rows, cols : integer arrays of one shape
            The cells' positions in X.
        groups : array of shape (n,), optional
            As in `transform`.

        Returns
        -------
        ndarray of the shape of `rows`
            Of objects, if a cell is in a text column.
        """
        with self._reading(X, numbered=True, groups=groups) as observed:
            i, j = cell_positions(rows, cols, (observed.n_rows, observed.n_columns))
            order = np.argsort(i, axis=None, kind="stable")
            parts = self._unrounded(X, observed).sum(
                chosen_cells, self._model, i.flat[order], j.flat[order]
            )
            fills = np.array(self._without_long_gaps(np.zeros(i.shape), observed, (i, j)))
        for span, values in parts:
            fills.flat[order[span]] += values
        texts = {c: labels for c, labels in self._model.coding.labels.items() if (j == c).any()}
        cells = fills.astype(object) if texts else fills
        for column, labels in texts.items():
            in_column, unlisted = j == column, (j == column) & (fills < 0)
            cells[in_column] = spelled(fills[in_column].clip(min=0), labels, None)
            if unlisted.any():
                given = X[self._keys()[column]].compute() if is_lazy(X) else series_of(X)[column]
                # A rare label is coded by its first row, which a lazy table counts in each part.
                places = _first_rows(observed, i[unlisted]) - 1 - fills[unlisted].astype(np.intp)
                cells[unlisted] = cells_of(given)[places]
        return cells

    def _unrounded(self, X: Any, observed: Observed) -> Observed:
        """Observed values must come back as they were."""
        cells = without_times(self.time, X, is_a_feature=bool(self._time_keys))
        integers = integer_columns(cells, observed.n_columns)
        if not integers.any():
            return observed
        return observed.apply(with_all_digits, integers, observed.names)

    def _like(self, X: Any, rows: Any) -> Any:
        if not time_columns(self.time, X):
            return like(X, rows, self._model.coding)
        return like_with_times(X, rows, self._model.coding, self.time, bool(self._time_keys))

    def _cellwise(
        self, X: Any, method: Any, *args: Any, groups: Any, layers: tuple[int, ...] = ()
    ) -> Any:
        with self._reading(X, groups=groups) as observed:
            shape = *layers, observed.n_columns
            _refuse_if_too_large(observed, shape)
            cells = self._unrounded(X, observed).rowwise(ask, shape, self._model, method, *args)
            return self._without_long_gaps(cells, observed, np.s_[:, None] if layers else ...)

    def _checked_max_gap(self) -> int | None:
        if self.max_gap is None:
            return None
        if self.time is None:
            raise ValueError('max_gap needs the rows\' order. Give time too, such as time="rows".')
        return whole_number("max_gap", self.max_gap, otherwise=", or None")

    def _without_long_gaps(self, results: Any, observed: Observed, index: Any) -> Any:
        """Put NaN into results that are shaped like a table with this `index`."""
        if (max_gap := self._checked_max_gap()) is None:
            return results
        gaps = long_gaps(observed, max_gap)
        if is_lazy(gaps) and not is_lazy(results):
            return results + gaps.vindex[index[0].ravel(), index[1].ravel()].reshape(results.shape)
        return results + gaps[index]


def _first_rows(observed: Observed, rows: Ints) -> Ints:
    """Return where the parts of a table begin that hold these rows."""
    firsts = np.cumsum([0, *getattr(observed, "sizes", ())])
    return firsts[np.searchsorted(firsts, rows, side="right") - 1]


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
