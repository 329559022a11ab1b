"""The regressor with curves."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from rankfill._estimators.regressing import RegressingEstimator
from rankfill._factor_fit.settings import Settings
from rankfill._local.importances import importances
from rankfill._observed import ColumnSummary
from rankfill._pipeline import Fit
from rankfill._regression.curves import with_curves
from rankfill._regression.predictor import Predictor
from rankfill._regression.regression import Regression, regress
from rankfill._regression.targets import never_negative
from rankfill._supervised.training import Trained, candidate
from rankfill._wrong_cells.stage import Screened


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
        time: str | None = None,
        nonlinear: bool | str = "auto",
        noise: Any = None,
        center: bool = True,
        scale: bool = True,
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
        self.time = time
        self.nonlinear = nonlinear
        self.noise = noise
        self.center = center
        self.scale = scale
        self.target_kind = target_kind
        self.penalty = penalty
        self.max_rank = max_rank
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.absent = absent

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
                raw = self._in_time(observed, fit.model)
                return with_curves(linear, fit, raw, targets, nonlinear)

            def attempt(
                screened: Screened, settings: Settings, rescale: bool
            ) -> Trained[Regression]:
                fit = self._with_targets(
                    self._fit_model(screened, settings, rescale=rescale), table
                )
                regression = self._regress(with_surface, table, fit, targets, screened)
                if not self._predicts_logs:
                    regression = never_negative(regression, targets)
                return Trained(fit, regression, regression.held_out, regression.of_line)

            def learn(screened: Screened, settings: Settings) -> Trained[Regression]:
                corrected = replace(settings, nonlinear=self._corrects_fills_for(nonlinear))
                best = candidate(
                    attempt, screened, corrected, self.scale and nonlinear is not False
                )
                # A target can be linear in skewed columns as they are, as a total is in its parts.
                if (best.fit.model.coding.scales.used != described.coding.scales.used).any():
                    plain = candidate(attempt, screened, settings, False)
                    if np.prod(plain.result.cv_rmse / best.result.cv_rmse.clip(min=1e-300)) <= 1:
                        best = plain
                return best.chosen()

            settings, curved = self._settings(observed, rank, groups), nonlinear is not False
            regression = self._train(
                observed, described, settings, learn, table, curved=curved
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
