"""The regressor with curves."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rankfill._estimators.regressing import RegressingEstimator
from rankfill._pipeline import Fit
from rankfill._supervised.kernel.importances import importances
from rankfill._supervised.regression.curves import with_curves
from rankfill._supervised.regression.predictor import Predictor
from rankfill._supervised.regression.regression import Regression, regress
from rankfill._supervised.regression.targets import never_negative
from rankfill._supervised.training import Trained
from rankfill._table import ColumnSummary


@dataclass(eq=False, repr=False, kw_only=True)
class LowRankRegressor(RegressingEstimator):
    """Predict numbers from a table with holes, with curves and interactions.

    Each row is filled from its own observed cells. Its prediction blends a regression on
    components, as in `PCR`, with a curved function of the filled row, in which the columns count by
    their relevance. Intervals are wider for a thin row, and for one that is far from the data.
    A target that is never negative in the fit gets no negative prediction.

    Parameters
    ----------
    n_components : int or "auto"
        The completion's rank.
    nonlinear : bool or "auto"
        Whether to add the curved part. "auto" does so if it clearly helps on held-out rows, and
        True if it helps at all.
    target_kind : {"real", "log"}
        With "log", ln y is modelled. Predictions are then means in y's own units, and so are the
        intervals and the cross-validated scores.
    scale : bool
        Divide each column by its spread, so that the linear part's shrinkage treats all alike.
    {time}
    {parameters}

    Attributes
    ----------
    nonlinear_ : bool
        Whether the curved part has a share in the predictions.
    feature_importances_ : ndarray of shape (d,)
        Each column's share of the prediction's slopes, per standard deviation. With several
        targets, it is their mean.
    cv_r2_, cv_rmse_ : float, or ndarray of shape (t,)
        Scores on rows held out from both parts, the columns' relevance and the shrinkage.
    cv_observed_, cv_predicted_ : ndarray of shape (m,) or (m, t)
        Targets and their held-out predictions: all rows in order, or a sample of about 5,000.
    unusual_targets_ : ndarray of int
        The positions of the training rows with a target far from its held-out prediction.
    target_names_ : list of str
        The names that y had, or "y", or "y0", "y1", ...
    n_components_ : int
    {attributes}
    """

    time: str | None = None
    nonlinear: bool | str = "auto"
    target_kind: str = "real"

    @property
    def nonlinear_(self) -> bool:
        """Whether the curved part has a share in the predictions."""
        return self._predictor.is_curved

    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Complete the table and fit the targets.

        Parameters
        ----------
        X : array, frame, sparse matrix or Dask collection of shape (n, d)
            NaN is a hole, and so is an absent entry of a sparse matrix.
        y : array, series or frame of shape (n,) or (n, t)
            A row whose target is NaN helps the completion, and is left out of that regression.
        groups : array of shape (n,), optional
            Rows with one label, such as the scans of a sample, are never split between folds.

        Returns
        -------
        self
        """
        with self._reading(X, fitting=True) as observed:
            (described, rank), nonlinear = (
                self._describe_for(observed),
                self._curves(self.nonlinear),
            )
            table, targets, index = self._targets(observed, y)

            def with_surface(fit: Fit, targets: ColumnSummary) -> Regression:
                linear = regress(fit, targets, None, None)
                return with_curves(linear, fit, fit.as_new_rows(), targets, nonlinear)

            def learn(fit: Fit) -> Trained[Regression]:
                fit = self._with_targets(fit, table)
                regression = self._regress(with_surface, table, fit, targets)
                if not self._predicts_logs:
                    regression = never_negative(regression, targets)
                return Trained(fit, regression, regression.held_out, regression.of_line)

            regression = self._train(
                observed,
                described,
                rank,
                groups,
                learn,
                table,
                nonlinear=nonlinear,
                rescale=self.scale and nonlinear is not False,
            ).result
            self._predictor = regression.predictor
            self._keep_scores(regression, targets, index)
            parts = zip(regression.slopes[:, None], regression.curves, strict=True)
            shares = [importances(self._model, *part) for part in parts]
            self.feature_importances_ = np.mean(shares, axis=0)
            self.n_components_ = rank or self.rank_
        return self

    def _as_predictor(self) -> Predictor:
        return self._predictor
