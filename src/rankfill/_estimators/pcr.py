"""Principal component regression."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from rankfill._base.options import is_auto, number
from rankfill._base.types import Floats
from rankfill._base.warn import warn
from rankfill._components import as_components
from rankfill._estimators.completing import LinearEstimator
from rankfill._estimators.regressing import RegressingEstimator
from rankfill._pipeline import Fit
from rankfill._supervised.regression.curves import clearly_curved
from rankfill._supervised.regression.predictor import Predictor
from rankfill._supervised.regression.regression import Regression, regress
from rankfill._supervised.regression.targets import least_amount
from rankfill._supervised.training import Trained


@dataclass(eq=False, repr=False, kw_only=True)
class PCR(RegressingEstimator, LinearEstimator):
    """Regression on the principal components of a table with holes.

    A prediction is `filled @ coef_.T + intercept_`, where the row is filled from its own observed
    cells, and its wrong cells are replaced in the `robust_columns_`. With `method="sdp"`, `noise`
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
    {parameters}

    Attributes
    ----------
    coef_, coef_se_ : ndarray of shape (d,), or (t, d) for t targets
        The coefficients in the table's units, and their standard errors. Those include the bias
        from shrinkage and from dropped components, and the uncertainty of the fills.
    coef_names_ : list of str
        The names of those d columns. A category has one for each label.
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

    time: str | None = None
    alpha: float | str = "auto"
    target_kind: str = "real"

    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Complete the table and fit the regression.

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
        self._fit(X, y, groups, seeks_curves=False)
        return self

    def _fit(self, X: Any, y: Any, groups: Any, *, seeks_curves: bool) -> list[str]:
        """With `seeks_curves`, name the targets that `LowRankRegressor` would predict better."""
        with self._reading(X, fitting=True) as observed:
            (described, count), alpha = self._describe_for(observed), None
            if not is_auto(self.alpha):
                alpha = number("alpha", self.alpha, otherwise=', or "auto"')
            elif count:
                alpha = 0.0
            table, targets, index = self._targets(observed, y)
            rank = None if self.method == "auto" else count

            def learn(fit: Fit) -> Trained[Regression]:
                fit = self._with_targets(fit, table)
                shrinkage = alpha and alpha / fit.stretch[1] / fit.stretch[1]
                line = partial(regress, count=count, alpha=shrinkage)
                regression = self._regress(line, table, fit, targets)
                return Trained(fit, regression, regression.held_out)

            trained = self._train(
                observed, described, rank, groups, learn, table, nonlinear=False, rescale=False
            )
            fit, regression = trained.fit, trained.result
            self._keep(fit, regression, index)
            self._keep_scores(regression, targets, index)
            raw = fit.as_new_rows() if seeks_curves else None
            curved = clearly_curved(regression, fit, raw, targets) if raw else []
        return [self.target_names_[target] for target in curved]

    def _keep(self, fit: Fit, regression: Regression, targets: int | slice) -> None:
        unit = fit.stretch[1]
        self.coef_, self.coef_se_ = regression.slopes[targets], regression.slope_errors[targets]
        self.intercept_ = (regression.at_mean - regression.slopes @ self.mean_)[targets]
        with np.errstate(over="ignore"):
            self.alpha_ = (regression.alphas * unit * unit)[targets]
        self.components_ = as_components(fit, regression.axes, regression.n_components)
        self.cv_curve_, self._errors = regression.cv_curve, regression.errors
        self._leverage = regression.leverage
        self.n_components_ = regression.n_components

    def _check_predictions(self, predicted: Floats) -> None:
        """A formula cannot keep to a bound, so say what can."""
        for target in np.flatnonzero((predicted < 0).any(axis=0)).tolist():
            least = least_amount(self.cv_observed_.reshape(len(self.cv_observed_), -1)[:, target])
            if least is not None:
                warn(
                    f"{np.sum(predicted[:, target] < 0):,} prediction(s) of "
                    f"{self.target_names_[target]!r} are negative. It never was in the fit. "
                    + ('Fit with target_kind="log", or use' if least else "Use")
                    + " LowRankRegressor, which gives none."
                )

    def _as_predictor(self) -> Predictor:
        slopes = np.atleast_2d(self.coef_)
        at_mean = self.intercept_ + slopes @ self.mean_
        return Predictor(
            slopes, at_mean, self._errors, [None] * len(slopes), getattr(self, "_leverage", None)
        )
