"""What PCR and the regressor share: targets that are numbers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from rankfill._base.options import choice, is_auto, share
from rankfill._base.scaling import binary_unit
from rankfill._base.types import Floats
from rankfill._distribution.predictive import Predictive, ask
from rankfill._estimators.completing import warn_of_uncentred_logarithms
from rankfill._estimators.predicting import PredictingEstimator
from rankfill._supervised.regression.regress import Regression
from rankfill._supervised.regression.targets import Targets
from rankfill._table import Observed
from rankfill._table.numbers import is_lazy
from rankfill._table.targets import target_names, target_table
from rankfill._table.weights import checked_weights


class RegressingEstimator(MultiOutputMixin, RegressorMixin, PredictingEstimator, ABC):  # type: ignore[misc]
    """An estimator that predicts numbers."""

    target_kind: str

    def fit(self, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None) -> Self:
        """Complete the table and fit the targets.

        Parameters
        ----------
        X : array, frame, sparse matrix or Dask collection of shape (n, d)
            NaN is a hole, and so is an absent entry of a sparse matrix.
        y : array, series or frame of shape (n,) or (n, t)
            A row whose target is NaN helps the completion, and is left out of that regression.
        groups : array of shape (n,), optional
            Rows with one label, such as the scans of a sample, are never split between folds.
        sample_weight : array of shape (n,), optional
            Sampling weights, for the fit and its scores. Only their ratios matter, and a row of
            weight 0 is left out.

        Returns
        -------
        self
        """
        with self._fitting(X, y, groups, sample_weight) as (observed, y, groups):
            self._regress(observed, y, groups)
        return self

    @abstractmethod
    def _regress(self, observed: Observed, y: Any, groups: Any) -> Regression: ...

    def _targets(self, observed: Observed, y: Any) -> tuple[Targets, int | slice]:
        """Also return the index that gives an attribute of all targets the shape that y has."""
        choice("target_kind", self.target_kind, ("real", "log"))
        takes_logs = self.target_kind == "log"
        values, is_single = target_table(y, observed.n_rows)
        self.target_names_ = target_names(y, values.shape[1])
        targets = Targets.of(observed, values, self.target_names_, takes_logs=takes_logs)
        if takes_logs and not self.center:
            warn_of_uncentred_logarithms()
        return targets, 0 if is_single else slice(None)

    @property
    def _drops_outliers(self) -> bool:
        return bool(self.robust) and (self.method == "auto" or not is_auto(self.robust))

    def _keep_regression(self, regression: Regression, index: int | slice) -> None:
        held, kept = regression.in_table_units, regression.scored.are_kept
        self._predictor, self._cv_rows = regression.predictor, held.rows[kept]
        self.cv_r2_, self.cv_rmse_ = held.r2[index], held.rmse[index]
        self.cv_observed_, self.cv_predicted_ = held.truth[kept, index], held.predicted[kept, index]
        self._unusual_targets = regression.scored.unusual(held)
        self.unusual_targets_ = np.unique(self._unusual_targets.rows)

    def _outputs(self, observed: Observed) -> Any:
        """Return the (n, t) predictions."""
        shape = (len(self.target_names_),)
        return observed.rowwise(ask, shape, self._model, self._predictor.predictions)

    def _explaining(self) -> tuple[Callable[[Predictive], Floats], int, int | slice]:
        index = 0 if self.cv_observed_.ndim == 1 else slice(None)
        return self._predictor.explained, len(self.target_names_), index

    def _check_predictions(self, predicted: Floats) -> None:
        """Warn of (n, t) predictions that cannot be right, if the model can give such."""

    def predict(self, X: Any) -> Any:
        """Predict each row from its own observed cells.

        Parameters
        ----------
        X : table of shape (n, d)

        Returns
        -------
        ndarray of shape (n,) or (n, t)
        """
        with self._reading(X) as observed:
            values = self._outputs(observed)
        if not is_lazy(values):
            self._check_predictions(values)
        return values[:, 0] if self.cv_observed_.ndim == 1 else values

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Any, Any]:
        """Return an interval for y, which is wider for a row whose missing values matter more.

        Parameters
        ----------
        X : table of shape (n, d)
        level : float
            The share of new rows whose y the intervals should hold.

        Returns
        -------
        lower, upper : ndarray of shape (n,) or (n, t)
        """
        with self._reading(X) as observed:
            method = self._predictor.intervals, share("level", level)
            ends = observed.rowwise(ask, (2, len(self.target_names_)), self._model, *method)
        ends = ends[:, :, 0] if self.cv_observed_.ndim == 1 else ends
        return ends[:, 0], ends[:, 1]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² over the rows whose target is observed, averaged over the targets.

        Parameters
        ----------
        X : table of shape (n, d)
        y : array, series or frame of shape (n,) or (n, t)
        sample_weight : array of shape (n,), optional

        Returns
        -------
        float
        """
        predicted = np.asarray(self.predict(X))
        n = len(predicted)
        truth = np.asarray(target_table(y, n)[0], dtype=np.float64)
        predicted = predicted.reshape(n, -1)
        if truth.shape != predicted.shape:
            raise ValueError(
                f"y has {truth.shape[1]} target(s), but the model has {predicted.shape[1]}. Pass "
                "the same targets as in the fit."
            )
        # Squares of very large or very small targets would overflow or vanish.
        units = binary_unit(np.abs(np.nan_to_num(truth)).max(axis=0))
        truth, predicted = truth / units, predicted / units
        weights = np.ones(n) if sample_weight is None else checked_weights(sample_weight, n)
        scores = [
            r2_score(true[seen], ours[seen], sample_weight=weights[seen])
            for true, ours, seen in zip(truth.T, predicted.T, ~np.isnan(truth.T), strict=True)
            if weights[seen].any()
        ]
        if not scores:
            raise ValueError("y has no observed value: it is all NaN. Give it some numbers.")
        return float(np.mean(scores))
