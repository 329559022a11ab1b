"""What PCR, the regressor and the classifier share: held-out targets choose their steps."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from rankfill._base.options import choice, is_auto
from rankfill._base.types import Ints
from rankfill._distribution.set_aside import warn_of_outliers
from rankfill._estimators.completing import CompletingEstimator
from rankfill._factor.fit.settings import Settings
from rankfill._pipeline import Fit
from rankfill._stages.outliers.pilot import FOR_PREDICTION
from rankfill._stages.outliers.stage import Screened
from rankfill._supervised.training import Result, Trained, candidate, train
from rankfill._table import Observed
from rankfill._table.groups import in_stretches
from rankfill._table.kinds.describe import Described, KeptLabels


class PredictingEstimator(CompletingEstimator):
    """An estimator of targets."""

    _trust = FOR_PREDICTION
    target_names_: list[str]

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
        rescale: bool,
    ) -> Trained[Result]:
        """Train a predictor of the (n, t) targets `y`, and keep what describes its completion."""
        settings = self._settings(observed, rank, groups)
        is_default, in_order = self.method == "auto", settings
        if observed.timeline is not None:
            in_order = replace(settings, groups=in_stretches(observed.timeline, settings.groups))

        def screen(kept: KeptLabels) -> Screened:
            own = self._describe(observed, kept) if kept else described
            return self._screen(observed, own, settings, by_default=is_default, kept=kept)

        def attempt(screened: Screened, settings: Settings, rescale: bool) -> Trained[Result]:
            return learn(self._fit_model(screened, settings, rescale=rescale))

        def best_scales(screened: Screened) -> Trained[Result]:
            corrected = replace(in_order, nonlinear=self._corrects_fills_for(nonlinear))
            best = candidate(attempt, screened, corrected, rescale)
            # A target can be linear in skewed columns as they are, as a total is in its parts.
            is_rescaled = (best.fit.model.coding.scales.used != described.coding.scales.used).any()
            if is_rescaled and not best.held_out.are_classes:
                plain: Any = candidate(attempt, screened, in_order, False)
                errors = getattr(best.result, "cv_rmse")  # noqa: B009
                if np.prod(plain.result.cv_rmse / errors.clip(min=1e-300)) <= 1:
                    best = plain
            return best.chosen()

        trained = train(
            screen,
            best_scales,
            y,
            chooses_columns=is_default and is_auto(self.robust),
            curved=nonlinear is not False,
        )
        self._keep_fit(trained.fit, observed)
        self._steps = trained.steps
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

    def _corrects_fills_for(self, curves: bool | None) -> bool | None:
        """To ask for curves is not to insist on mixtures."""
        return False if curves is False else self._corrects_fills("auto")
