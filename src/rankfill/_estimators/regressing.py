"""What PCR and the regressor share: targets that are numbers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from rankfill._base.options import choice, is_auto, share
from rankfill._base.scaling import binary_unit
from rankfill._base.types import Floats
from rankfill._base.warn import warn
from rankfill._distribution.predictive import ask
from rankfill._estimators.completing import warn_of_uncentred_logarithms
from rankfill._estimators.predicting import PredictingEstimator
from rankfill._pipeline import Fit
from rankfill._supervised.rare_labels import rows_of_far_labels
from rankfill._supervised.regression.design import summarize_targets
from rankfill._supervised.regression.outlying_targets import regress_robustly
from rankfill._supervised.regression.predictor import Predictor, middles
from rankfill._supervised.regression.regression import Regression
from rankfill._supervised.regression.targets import (
    TARGET_KINDS,
    exponential,
    intervals,
    predicted_from_logs,
    refuse_unless_positive,
    scored_in_own_units,
)
from rankfill._table import ColumnSummary, Observed
from rankfill._table.numbers import is_lazy
from rankfill._table.targets import target_names, target_table

# Bounds need every fill, which in a sparser table would cost many times as much as all the rest.
_DENSE_SHARE = 0.1


class RegressingEstimator(MultiOutputMixin, RegressorMixin, PredictingEstimator, ABC):  # type: ignore[misc]
    """An estimator that predicts numbers."""

    target_kind: str

    @abstractmethod
    def _as_predictor(self) -> Predictor: ...

    def _targets(self, observed: Observed, y: Any) -> tuple[Any, ColumnSummary, int | slice]:
        """Return the (n, t) targets on their working scale, their summary, and y's own index."""
        choice("target_kind", self.target_kind, TARGET_KINDS)
        table, single = target_table(y, observed.n_rows)
        targets = summarize_targets(observed.with_targets(table))
        self.target_names_ = target_names(y, targets.count.size)
        self._predicts_logs = self.target_kind == "log"
        if self._predicts_logs:
            refuse_unless_positive(targets, self.target_names_)
            if not self.center:
                warn_of_uncentred_logarithms()
            targets = summarize_targets(observed.with_targets(table := np.log(table)))
        return table, targets, 0 if single else slice(None)

    def _with_targets(self, fit: Fit, table: Any) -> Fit:
        is_dense = fit.counts.sum() >= _DENSE_SHARE * fit.table.n_rows * fit.counts.size
        model = replace(fit.model, bounds_linear=bool(is_dense))
        if fit.stretch[0].min(initial=1) < 1e-6:
            warn(
                "The columns differ in size by a factor of over a million, so the small ones "
                "may be lost. Use scale=True, or change their units."
            )
        return replace(fit, model=model, table=fit.table.with_targets(table))

    def _regress(
        self,
        regress: Callable[[Fit, ColumnSummary], Regression],
        table: Any,
        fit: Fit,
        targets: ColumnSummary,
    ) -> Regression:
        if self.robust and (self.method == "auto" or not is_auto(self.robust)):
            explained = partial(rows_of_far_labels, fit)
            return regress_robustly(regress, table, fit, targets, explained)
        return regress(fit, targets)

    def _keep_scores(
        self, regression: Regression, summary: ColumnSummary, targets: int | slice
    ) -> None:
        if self._predicts_logs:
            regression = scored_in_own_units(regression, summary.count)
        self.cv_r2_, self.cv_rmse_ = regression.cv_r2[targets], regression.cv_rmse[targets]
        self._cv_rows = regression.cv_rows
        self.cv_observed_ = regression.cv_observed[:, targets]
        self.cv_predicted_ = regression.cv_predicted[:, targets]
        self._unusual_targets = regression.unusual
        self.unusual_targets_ = np.unique(regression.unusual.rows)

    def _outputs(self, observed: Observed) -> Any:
        """Return the (n, t) predictions."""
        predictor, law = (
            self._as_predictor(),
            predicted_from_logs if self._predicts_logs else middles,
        )
        return observed.rowwise(ask, predictor.at_mean.shape, self._model, law, predictor)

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
        """Return an interval for y, which is wider for a row whose holes matter more.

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
            law = intervals, self._as_predictor(), share("level", level)
            ends = observed.rowwise(ask, (2, len(self.target_names_)), self._model, *law)
        ends = exponential(ends) if self._predicts_logs else ends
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
        weights = np.ones(n) if sample_weight is None else np.asarray(sample_weight)
        scores = [
            r2_score(true[seen], ours[seen], sample_weight=weights[seen])
            for true, ours, seen in zip(truth.T, predicted.T, ~np.isnan(truth.T), strict=True)
            if seen.any()
        ]
        if not scores:
            raise ValueError("y has no observed value: it is all NaN. Give it some numbers.")
        return float(np.mean(scores))
