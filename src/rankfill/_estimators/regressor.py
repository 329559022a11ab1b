"""The regressor with curves."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rankfill._estimators.regressing import RegressingEstimator
from rankfill._supervised.regression.regress import Regression, Regressor
from rankfill._table import Observed


@dataclass(eq=False, repr=False, kw_only=True)
class LowRankRegressor(RegressingEstimator):
    """Predict numbers from a table with missing values, with curves and interactions.

    Each row is imputed from its own observed cells. Its prediction blends a regression on
    components, as in `PCR`, with a kernel regression and boosted trees, and uses any columns'
    informative missingness. Intervals are wider for a thin row, and for one that is far from the
    data. A target that is never negative in the fit gets no negative prediction.

    Parameters
    ----------
    n_components : int or "auto"
        The completion's rank.
    nonlinear : bool or "auto"
        Whether to add anything to the linear model. "auto" adds what clearly helps on held-out
        rows, and True what helps at all.
    target_kind : {"real", "log"}
        With "log", ln y is modelled. Predictions are then means in y's own units, and so are the
        intervals and the cross-validated scores.
    scale : bool
        Divide each column by its spread, so that the linear part's shrinkage treats all alike.
    {time}
    {periods}
    {parameters}

    Attributes
    ----------
    nonlinear_ : bool
        Whether the kernel regression or the trees have a share in the predictions.
    informative_missingness_ : list
        The names or positions of the columns whose being missing is itself a predictor.
    feature_importances_ : ndarray of shape (d,)
        Each column's share of the prediction's slopes, per standard deviation. With several
        targets, it is their mean.
    cv_r2_, cv_rmse_ : float, or ndarray of shape (t,)
        Scores on rows held out from all learners, the columns' relevance and the shrinkage.
    cv_observed_, cv_predicted_ : ndarray of shape (m,) or (m, t)
        Targets and their held-out predictions: all rows in order, or a sample of about 5,000.
    unusual_targets_ : ndarray of int
        The positions of the training rows with a target far from its held-out prediction.
    target_names_ : list of str
        The names that y had, or "y", or "y0", "y1", ...
    n_components_ : int
    {attributes}
    """

    _derives_columns: ClassVar = True

    time: str | list[str] | None = None
    periods: Any = "auto"
    nonlinear: bool | str = "auto"
    target_kind: str = "real"

    @property
    def nonlinear_(self) -> bool:
        """Whether the kernel regression or the trees have a share in the predictions."""
        return any(blend.has_curves for blend in self._predictor.blends)

    @property
    def informative_missingness_(self) -> list[Any]:
        """The columns whose being missing is itself a predictor."""
        return self._informative(self._predictor.blends)

    def _regress(self, observed: Observed, y: Any, groups: Any) -> Regression:
        described, rank = self._describe_for(observed)
        nonlinear, (targets, index) = self._curves(self.nonlinear), self._targets(observed, y)
        learn = Regressor(targets, self._drops_outliers, nonlinear=nonlinear, keeps_sign=True)
        transform, y = self.scale and nonlinear is not False, targets.values
        trained = self._train(
            observed, described, rank, groups, learn, y, nonlinear=nonlinear, transform=transform
        )
        self._keep_regression(trained.result, index)
        shares = [blend.importances(self._model) for blend in self._predictor.blends]
        self.feature_importances_, self.n_components_ = np.mean(shares, axis=0), rank or self.rank_
        return trained.result
