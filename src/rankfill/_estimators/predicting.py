"""What PCR, the regressor and the classifier share: held-out targets choose their steps."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import is_classifier

from rankfill._base.options import choice, is_auto
from rankfill._base.types import Floats, Ints
from rankfill._base.warn import held_back
from rankfill._distribution.predictive import Predictive, ask
from rankfill._estimators.completing import CompletingEstimator
from rankfill._estimators.explanation import Explanation
from rankfill._estimators.outliers import warn_of_outliers
from rankfill._factor.fit.settings import Goal
from rankfill._stages.factors import fit_factors
from rankfill._supervised.blend import Blend
from rankfill._supervised.identifiers import encoded
from rankfill._supervised.linear_trial import LinearTrial
from rankfill._supervised.training import Result, Trained, train
from rankfill._supervised.trends import with_steady_trends
from rankfill._table import Observed, observe
from rankfill._table.kinds.describe import Described, KeptLabels
from rankfill._table.numbers import is_lazy
from rankfill._validation.fit import Fit


class PredictingEstimator(CompletingEstimator):
    """An estimator of targets."""

    _goal: ClassVar[Goal] = "prediction"
    target_names_: list[str]

    def explain(self, X: Any) -> Explanation:
        """Split each prediction into a base and one contribution for each column.

        They add up exactly to the prediction or, for a classifier, to its log odds: those of the
        second of two classes, or else of each class against the others. A missing column's part
        goes to the columns that it was imputed from, or to its own missingness.

        Parameters
        ----------
        X : table of shape (n, d)

        Returns
        -------
        Explanation
            With `base`, a float, and `contributions` of shape (n, d). For several targets or over
            two classes, their shapes are (t,) and (n, d, t).
        """
        with self._reading(X) as observed:
            method, width, index = self._explaining()
            parts = observed.rowwise(ask, (1 + observed.n_columns, width), self._model, method)
        # The base is the same in every row, so a lazy table need not be read for it.
        empty = observe(np.full((1, observed.n_columns), np.nan))
        base = empty.rowwise(ask, parts.shape[1:], replace(self._model, parts=[]), method)
        parts = parts[:, 1:, index]
        if parts.ndim == 2 and hasattr(X, "iloc") and not is_lazy(X):
            import pandas as pd

            parts = pd.DataFrame(parts, X.index, self._keys())
        return Explanation(base[0, 0, index], parts)

    def _explaining(self) -> tuple[Callable[[Predictive], Floats], int, int | slice]:
        """Return what explains rows, its number of outputs, and those that the user gets."""
        raise NotImplementedError

    def _informative(self, blends: list[Blend]) -> list[Any]:
        effects, keys = (blend.missingness for blend in blends), self._keys()
        return [keys[j] for j in sorted({j for each in effects if each for j in each.columns})]

    def _train(
        self,
        observed: Observed,
        described: Described,
        rank: int | None,
        groups: Any,
        learn: Callable[[Fit], Trained[Result]],
        y: Any,
        *,
        nonlinear: bool | None,
        transform: bool,
    ) -> Trained[Result]:
        """Train a predictor of the (n, t) targets `y`, and keep what describes its completion."""
        settings = self._settings(observed, described, rank, groups, transform=transform)
        # To ask for curves is not to insist on mixtures.
        settings = replace(
            settings, nonlinear=nonlinear is not False and self._corrects_fills("auto")
        )
        are_classes, labels = is_classifier(self), None
        if observed.identifiers:
            with held_back():
                first = fit_factors(Fit.of(observed, described, self._describe, settings))
            labels = encoded(first, LinearTrial.of(first, y, are_classes=are_classes))
            observed, described = labels.table, self._describe(labels.table)

        def begin(kept: KeptLabels) -> Fit:
            return self._begin(
                observed, self._describe(observed, kept) if kept else described, settings, kept
            )

        trained = train(begin, learn, y, curved=nonlinear is not False)
        fit = with_steady_trends(trained.fit.tried(*trained.steps), y, are_classes=are_classes)
        self._keep_fit(labels.for_new_rows(fit) if labels else fit)
        dropped = self._of_dropped_targets(trained.held_out.dropped.columns)
        warn_of_outliers(trained.fit.n_outliers, observed.names, dropped)
        return trained

    def _of_dropped_targets(self, targets: Ints) -> str:
        counts = Counter(targets.tolist())
        names = ", ".join(f"{self.target_names_[t]!r} ({n:,})" for t, n in counts.items())
        return bool(counts) * (
            f"The slopes are learned without {targets.size:,} value(s) of the target(s) {names}, "
            "which are far from what their rows predict. They are among the unusual targets, and "
            "the scores count them. "
        )

    def _curves(self, nonlinear: bool | str) -> bool | None:
        """Return None where held-out targets are to decide, as for all but the paper's methods."""
        choice("nonlinear", nonlinear, ("auto", True, False))
        if not is_auto(nonlinear):
            return bool(nonlinear)
        return None if is_auto(self.method) else False
