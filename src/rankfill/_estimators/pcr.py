"""Principal component regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rankfill._base.options import is_auto, number
from rankfill._base.types import Floats
from rankfill._base.warn import warn
from rankfill._components import as_components
from rankfill._estimators.completing import LinearEstimator
from rankfill._estimators.regressing import RegressingEstimator
from rankfill._supervised.regression.regress import Regression, Regressor
from rankfill._supervised.regression.standard_errors import slope_errors
from rankfill._supervised.regression.targets import least_amount
from rankfill._table import Observed


@dataclass(eq=False, repr=False, kw_only=True)
class PCR(RegressingEstimator, LinearEstimator):
    """Regression on the principal components of a table with missing values.

    A prediction is `filled @ coef_.T + intercept_`, where the row is imputed from its own observed
    cells, and its outliers are replaced in the `robust_columns_`. With `method="sdp"`, `noise`
    and `n_components` given, and neither `center` nor `scale`, `coef_` is exactly that of the
    paper's Algorithm 1.

    Parameters
    ----------
    n_components : int or "auto"
        The number of components kept; "auto" chooses it by cross-validation. Under the paper's
        methods, a number is also the rank that the solution is cut to.
    alpha : float or "auto"
        Ridge shrinkage on the components, as in scikit-learn's `Ridge`. "auto" is 0 where
        `n_components` is a number, and is otherwise chosen together with it.
    target_kind : {"real", "log"}
        With "log", the formula above is that of ln y. Predictions are then means in y's own units,
        and so are the intervals and the cross-validated scores.
    scale : bool
        Divide each column by its spread first.
    {time}
    {periods}
    {parameters}

    Attributes
    ----------
    coef_, coef_se_ : ndarray of shape (d,), or (t, d) for t targets
        The coefficients in the table's units, and their standard errors. Those include the bias
        from shrinkage and from dropped components, and the uncertainty of the imputed values.
    coef_names_ : list of str
        The names of those d columns. A category has one for each label.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share of the slopes, in which a category counts once. With categories, give
        `SelectFromModel` this name as its `importance_getter`.
    intercept_, alpha_ : float, or ndarray of shape (t,)
        The intercept is 0 without `center`.
    components_ : ndarray of shape (k, d)
    n_components_ : int
    cv_r2_, cv_rmse_ : float, or ndarray of shape (t,)
        Scores on rows held out from the regression and the choice of its size. The completion's
        weights and noise are learned again without them; its rank comes from all rows.
    cv_curve_ : ndarray
        The cross-validated RMSE with 1, 2, ... components, in standard deviations of y.
    cv_observed_, cv_predicted_ : ndarray of shape (m,) or (m, t)
        Targets and their held-out predictions: all rows in order, or a sample of about 5,000.
    unusual_targets_ : ndarray of int
        The positions of the training rows with a target far from its held-out prediction.
    target_names_ : list of str
        The names that y had, or "y", or "y0", "y1", ...
    {attributes}
    """

    time: str | list[str] | None = None
    periods: Any = "auto"
    alpha: float | str = "auto"
    target_kind: str = "real"

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the prediction's slopes, per standard deviation."""
        shares = [blend.importances(self._model) for blend in self._predictor.blends]
        return np.asarray(np.mean(shares, axis=0))

    def _fit(self, X: Any, y: Any, groups: Any, weights: Any, *, seeks_curves: bool) -> list[str]:
        """With `seeks_curves`, name the targets that `LowRankRegressor` would predict better."""
        with self._fitting(X, y, groups, weights) as (observed, y, groups):
            regression = self._regress(observed, y, groups)
            targets = regression.clearly_nonlinear() if seeks_curves else []
        return [self.target_names_[target] for target in targets]

    def _regress(self, observed: Observed, y: Any, groups: Any) -> Regression:
        described, count = self._describe_for(observed)
        alpha = 0.0 if count else None
        if not is_auto(self.alpha):
            alpha = number("alpha", self.alpha, otherwise=', or "auto"')
        targets, index = self._targets(observed, y)
        learn = Regressor(targets, self._drops_outliers, n_components=count, alpha=alpha)
        rank = None if self.method == "auto" else count
        trained = self._train(
            observed,
            described,
            rank,
            groups,
            learn,
            targets.values,
            nonlinear=False,
            transform=False,
        )
        fit, regression, pcr = trained.fit, trained.result, trained.result.pcr
        self._keep_regression(regression, index)
        slopes, unit = self._predictor.slopes, fit.stretch[1]
        self.coef_, self.coef_se_ = slopes[index], slope_errors(fit, regression)[index]
        self.intercept_ = (self._predictor.at_mean - slopes @ self.mean_)[index]
        with np.errstate(over="ignore"):
            self.alpha_ = (pcr.alphas * unit * unit)[index]
        self.components_ = as_components(fit, pcr.axes, pcr.n_components)
        self.cv_curve_, self.n_components_ = pcr.cv_curve, pcr.n_components
        return regression

    def _check_predictions(self, predicted: Floats) -> None:
        """A formula cannot keep to a bound, so say what can."""
        for target in np.flatnonzero((predicted < 0).any(axis=0)).tolist():
            least = least_amount(self.cv_observed_.reshape(len(self.cv_observed_), -1)[:, target])
            if least is not None:
                warn(
                    f"{np.sum(predicted[:, target] < 0):,} prediction(s) of "
                    f"{self.target_names_[target]!r} are negative, unlike its training values. "
                    + ('Fit with target_kind="log", or use' if least else "Use")
                    + " LowRankRegressor, which gives none."
                )
