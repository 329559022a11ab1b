"""Principal component regression."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from rankfill._components import as_components
from rankfill._estimators.completing import LinearEstimator, warn_of_uncentred_logarithms
from rankfill._model import PredictiveLaw, ask
from rankfill._observed.targets import target_names, target_table
from rankfill._options import choice, is_auto, number, share
from rankfill._pipeline import Fit
from rankfill._regression.design import summarize_targets
from rankfill._regression.regression import Regression, regress
from rankfill._regression.screening import regress_robustly, screening_helps
from rankfill._regression.targets import (
    TARGET_KINDS,
    exponential,
    intervals,
    predicted_from_logs,
    refuse_unless_positive,
    scored_in_own_units,
)
from rankfill._scaling import binary_unit
from rankfill._types import Floats
from rankfill._warn import warn

# Bounds need every fill, which in a sparser table would cost many times as much as all the rest.
_DENSE_SHARE = 0.1


class PCR(MultiOutputMixin, RegressorMixin, LinearEstimator):  # type: ignore[misc]
    """Regression on the principal components of a table with holes.

    A prediction is `filled @ coef_.T + intercept_`, where the row is filled from its own observed
    cells, and its wrong cells are replaced if `robust_` is true. With `method="sdp"`, `noise` and
    `n_components` given, and neither `center` nor `scale`, `coef_` is exactly that of the paper's
    Algorithm 1.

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

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        method: str = "auto",
        kinds: Any = "auto",
        robust: bool | str = "auto",
        censored_below: Any = None,
        censored_above: Any = None,
        holes: str = "random",
        noise: Any = None,
        center: bool = True,
        scale: bool = True,
        alpha: float | str = "auto",
        target_kind: str = "real",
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
        self.kinds = kinds
        self.robust = robust
        self.censored_below = censored_below
        self.censored_above = censored_above
        self.holes = holes
        self.noise = noise
        self.center = center
        self.scale = scale
        self.alpha = alpha
        self.target_kind = target_kind
        self.penalty = penalty
        self.max_rank = max_rank
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.absent = absent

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
        with self._reading(X, fitting=True) as observed:
            choice("target_kind", self.target_kind, TARGET_KINDS)
            (described, count), alpha = self._describe_for(observed), None
            if not is_auto(self.alpha):
                alpha = number("alpha", self.alpha, otherwise=', or "auto"')
            elif count:
                alpha = 0.0
            table, single = target_table(y, observed.n_rows)
            targets = summarize_targets(observed.with_targets(table))
            self.target_names_ = target_names(y, targets.count.size)
            self._predicts_logs = self.target_kind == "log"
            if self._predicts_logs:
                refuse_unless_positive(targets, self.target_names_)
                if not self.center:
                    warn_of_uncentred_logarithms()
                targets = summarize_targets(observed.with_targets(table := np.log(table)))
            rank = None if self.method == "auto" else count
            screened, settings = self._prepare(observed, described, rank, groups, robust=not count)
            screens_targets = screened.is_on
            if is_auto(self.robust) and not screening_helps(screened, table, settings.seed):
                screened = screened.switched_off()
            fit = self._complete(screened, settings, rescale=False)
            is_dense = fit.counts.sum() >= _DENSE_SHARE * observed.n_rows * fit.counts.size
            self._model = replace(fit.model, bounds_linear=bool(is_dense))
            fit = replace(fit, model=self._model, table=fit.table.with_targets(table))
            unit = fit.stretch[1]
            if fit.stretch[0].min(initial=1) < 1e-6:
                warn(
                    "The columns differ in size by a factor of over a million, so the small ones "
                    "may be lost. Use scale=True, or change their units."
                )
            args = fit, targets, count, alpha and alpha / unit / unit
            regression = regress_robustly(table, *args) if screens_targets else regress(*args)
            if self._predicts_logs:
                regression = scored_in_own_units(regression)
            self._keep(fit, regression, 0 if single else slice(None))
        return self

    def _keep(self, fit: Fit, regression: Regression, targets: int | slice) -> None:
        unit = fit.stretch[1]
        self.coef_, self.coef_se_ = regression.slopes[targets], regression.slope_errors[targets]
        self.intercept_ = (regression.at_mean - regression.slopes @ self.mean_)[targets]
        with np.errstate(over="ignore"):
            self.alpha_ = (regression.alphas * unit * unit)[targets]
        self.components_ = as_components(fit, regression.axes, regression.n_components)
        self.cv_r2_, self.cv_rmse_ = regression.cv_r2[targets], regression.cv_rmse[targets]
        self.cv_curve_ = regression.cv_curve
        self.cv_observed_ = regression.cv_observed[:, targets]
        self.cv_predicted_ = regression.cv_predicted[:, targets]
        self._errors, self._unusual_targets = regression.errors, regression.unusual
        self.unusual_targets_ = np.unique(regression.unusual.rows)
        self.n_components_ = regression.n_components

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
            slopes, at_mean = self._line()
            law: tuple[Any, ...] = PredictiveLaw.linear, slopes, at_mean
            if self._predicts_logs:
                law = predicted_from_logs, slopes, at_mean, self._errors
            values = observed.rowwise(ask, at_mean.shape, self._model, *law)
        return values[:, 0] if self.coef_.ndim == 1 else values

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
            slopes, at_mean = self._line()
            law = intervals, slopes, at_mean, self._errors, share("level", level)
            ends = observed.rowwise(ask, (2, at_mean.size), self._model, *law)
        ends = exponential(ends) if self._predicts_logs else ends
        ends = ends[:, :, 0] if self.coef_.ndim == 1 else ends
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

    def _line(self) -> tuple[Floats, Floats]:
        """Return the (t, d) slopes, and the predictions at the mean."""
        slopes = np.atleast_2d(self.coef_)
        return slopes, self.intercept_ + slopes @ self.mean_
