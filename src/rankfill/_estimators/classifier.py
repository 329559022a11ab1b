"""The classifier."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin

from rankfill._base.types import Floats
from rankfill._distribution.predictive import Predictive, ask
from rankfill._estimators.predicting import PredictingEstimator
from rankfill._estimators.weighting import with_class_weights
from rankfill._supervised.classification.classes import class_codes, refuse_unless_learnable
from rankfill._supervised.classification.classify import classify
from rankfill._table import Observed
from rankfill._table.numbers import is_lazy
from rankfill._table.targets import target_names
from rankfill._table.weights import checked_weights


@dataclass(eq=False, repr=False, kw_only=True)
class LowRankClassifier(ClassifierMixin, PredictingEstimator):  # type: ignore[misc]
    """Predict classes from a table with missing values.

    Each row is imputed from its own observed cells. Its probabilities blend a logistic regression
    with a kernel regression and boosted trees, and use any columns' informative missingness. A
    skewed column may count on a working scale. Everything is chosen on held-out rows, and the
    probabilities are calibrated on them. They are less sure for a row whose missing values matter
    more.

    Parameters
    ----------
    n_components : int or "auto"
        The completion's rank.
    nonlinear : bool or "auto"
        Whether to add anything to the linear model. "auto" adds what clearly helps on held-out
        rows, and True what helps at all.
    class_weight : dict or "balanced", optional
        Factors of the rows' weights, by class. "balanced" gives all classes the same total weight.
        The probabilities and the scores are then those of a population with such shares.
    scale : bool
        Divide each column by its spread, so that the shrinkage treats all alike.
    {time}
    {periods}
    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    nonlinear_ : bool
        Whether the kernel regression or the trees have a share in the probabilities.
    informative_missingness_ : list
        The names or positions of the columns whose being missing is itself a predictor.
    feature_importances_ : ndarray of shape (d,)
        Each column's share of the change in the logits, when one column at a time moves by its
        standard deviation.
    cv_accuracy_, cv_log_loss_ : float
        Scores on rows held out from the fit, the choice of the shrinkage and the calibration.
    target_names_ : list of str
        The name that y had, or "y".
    n_components_ : int
    {attributes}
    """

    _derives_columns: ClassVar = True

    time: str | list[str] | None = None
    periods: Any = "auto"
    nonlinear: bool | str = "auto"
    class_weight: Any = None

    @property
    def nonlinear_(self) -> bool:
        """Whether the kernel regression or the trees have a share in the probabilities."""
        return self._classification.blend.has_curves

    @property
    def informative_missingness_(self) -> list[Any]:
        """The columns whose being missing is itself a predictor."""
        return self._informative([self._classification.blend])

    def fit(self, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None) -> Self:
        """Complete the table and fit the classes.

        Parameters
        ----------
        X : array, frame, sparse matrix or Dask collection of shape (n, d)
            NaN is a hole, and so is an absent entry of a sparse matrix.
        y : array or series of shape (n,)
            Text or whole numbers. A row whose label is None, NaN or empty helps the completion.
        groups : array of shape (n,), optional
            Rows with one label, such as the scans of a sample, are never split between folds.
        sample_weight : array of shape (n,), optional
            Sampling weights, for the fit and its scores. Only their ratios matter, and a row of
            weight 0 is left out.

        Returns
        -------
        self
        """
        weights = with_class_weights(self.class_weight, X, y, sample_weight)
        with self._fitting(X, y, groups, weights) as (observed, y, groups):
            self.classes_, codes = class_codes(y, observed.n_rows)
            refuse_unless_learnable(codes := codes[:, None], weighted=weights is not None)
            described, rank = self._describe_for(observed)
            nonlinear, self.target_names_ = self._curves(self.nonlinear), target_names(y, 1)
            learn = partial(classify, codes=codes, nonlinear=nonlinear)
            self._classification = result = self._train(
                observed,
                described,
                rank,
                groups,
                learn,
                codes,
                nonlinear=nonlinear,
                transform=self.scale,
            ).result
            self.feature_importances_ = result.blend.importances(self._model)
            self.cv_accuracy_, self.cv_log_loss_ = result.accuracy, result.log_loss
            self.n_components_ = rank or self.rank_
        return self

    def predict_proba(self, X: Any) -> Any:
        """Return the probability of each class, for each row from its own observed cells.

        Parameters
        ----------
        X : table of shape (n, d)

        Returns
        -------
        ndarray of shape (n, classes)
            In the order of `classes_`.
        """
        with self._reading(X) as observed:
            return self._outputs(observed)

    def _outputs(self, observed: Observed) -> Any:
        method = self._classification.probabilities
        return observed.rowwise(ask, self.classes_.shape, self._model, method)

    def _explaining(self) -> tuple[Callable[[Predictive], Floats], int, int | slice]:
        count = self.classes_.size
        return self._classification.explained, count, 1 if count == 2 else slice(None)

    def predict(self, X: Any) -> Any:
        """Return each row's likeliest class.

        Parameters
        ----------
        X : table of shape (n, d)

        Returns
        -------
        ndarray of shape (n,)
        """
        places = self.predict_proba(X).argmax(axis=1)
        if is_lazy(places):
            return places.map_blocks(self.classes_.take, meta=self.classes_[:0])
        return self.classes_[places]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy over the rows that have a label.

        Parameters
        ----------
        X : table of shape (n, d)
        y : array or series of shape (n,)
        sample_weight : array of shape (n,), optional

        Returns
        -------
        float
        """
        predicted = np.asarray(self.predict(X))
        classes, codes = class_codes(y, len(predicted))
        if not (known := ~np.isnan(codes)).any():
            raise ValueError("y has no label: it is all NaN. Give it some.")
        right = classes[codes[known].astype(np.intp)].astype(object) == predicted[known]
        weights = (
            None if sample_weight is None else checked_weights(sample_weight, known.size)[known]
        )
        return float(np.average(right, weights=weights))
