"""What PCR, the regressor and the classifier share: held-out targets choose their steps."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rankfill._estimators.completing import CompletingEstimator
from rankfill._factor_fit.settings import Settings
from rankfill._kinds.describe import Described, KeptLabels
from rankfill._model.set_aside import warn_of_outliers
from rankfill._observed import Observed
from rankfill._options import choice, is_auto
from rankfill._supervised.training import Result, Trained, train
from rankfill._types import Ints
from rankfill._validation.groups import in_stretches
from rankfill._wrong_cells.pilot import FOR_PREDICTION
from rankfill._wrong_cells.stage import Screened


class PredictingEstimator(CompletingEstimator):
    """An estimator of targets."""

    _trust = FOR_PREDICTION
    target_names_: list[str]

    def _train(
        self,
        observed: Observed,
        described: Described,
        settings: Settings,
        learn: Callable[[Screened, Settings], Trained[Result]],
        y: Any,
        *,
        curved: bool,
    ) -> Trained[Result]:
        """Train a predictor of the (n, t) targets `y`, and keep what describes its completion."""
        is_default, in_order = self.method == "auto", settings
        if observed.timeline is not None:
            in_order = replace(settings, groups=in_stretches(observed.timeline, settings.groups))

        def screen(kept: KeptLabels) -> Screened:
            own = self._describe(observed, kept) if kept else described
            return self._screen(observed, own, settings, by_default=is_default, kept=kept)

        trained = train(
            screen,
            lambda screened: learn(screened, in_order),
            y,
            chooses_columns=is_default and is_auto(self.robust),
            curved=curved,
        )
        self._keep_fit(trained.fit, observed)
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
