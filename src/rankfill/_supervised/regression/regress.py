"""A regression's fit: principal component regression, the learners beside it, and their errors."""

from dataclasses import dataclass, replace

import numpy as np

from rankfill._base.warn import warn
from rankfill._supervised.blend import Blend, LinearModel, Member
from rankfill._supervised.held_out import HeldOutTargets
from rankfill._supervised.kernel.features import MOST_COORDINATES
from rankfill._supervised.loss import SquaredLoss
from rankfill._supervised.regression.outlying_targets import restored, without_outliers
from rankfill._supervised.regression.pcr import ComponentRegression, regress_on_components
from rankfill._supervised.regression.predictor import ErrorModel, Predictor
from rankfill._supervised.regression.scoring import Scored, scored
from rankfill._supervised.regression.targets import Targets
from rankfill._supervised.stacking import Stack, finished, stacked
from rankfill._supervised.task import Task
from rankfill._supervised.training import Trained
from rankfill._table.cells import Cells
from rankfill._table.sampling import QUICK, row_budget
from rankfill._validation.fit import Fit

# Bounds need every fill, which in a sparser table would cost many times as much as all the rest.
_DENSE_SHARE = 0.1
# Below this ratio of two columns' sizes, that of their squares is lost to rounding.
_LEAST_STRETCH = 1e-6
# To give up a formula takes a large gain. Only the first targets are tried, to bound the time.
_LARGE_GAIN, _QUICK_TARGETS = 0.1, 3


@dataclass(frozen=True, eq=False)
class Regression:
    """The fit of all targets."""

    predictor: Predictor
    pcr: ComponentRegression
    scored: Scored
    task: Task
    """What the learners were given."""

    @property
    def in_table_units(self) -> HeldOutTargets:
        """The held-out predictions, with any logarithm undone."""
        held, predictor = self.scored.held_out, self.predictor
        means = predictor.means(held.predicted, self.scored.hole_variances)
        return replace(held, truth=predictor.unlogged(held.truth), predicted=means)

    def clearly_nonlinear(self) -> list[int]:
        """Return the targets for which a quick trial of the nonlinear learners gains much."""
        task = replace(self.task, nonlinear=None, most_rows=row_budget(MOST_COORDINATES, QUICK))
        stacks = [_stack(task, *pair) for pair in enumerate(self.pcr.models[:_QUICK_TARGETS])]
        gains = [sum(step.gain for step in stack.steps if step.kept) for stack in stacks]
        return [target for target, gain in enumerate(gains) if gain > _LARGE_GAIN]


@dataclass(frozen=True, eq=False)
class Regressor:
    """Learns the targets from a completion. None leaves an option to held-out rows."""

    targets: Targets
    drops_outliers: bool
    n_components: int | None = None
    alpha: float | None = None
    nonlinear: bool | None = False
    keeps_sign: bool = False

    def __call__(self, fit: Fit) -> Trained[Regression]:
        """Fit every target."""
        if fit.stretch[0].min(initial=1) < _LEAST_STRETCH:
            warn(
                "The columns differ in size by a factor of over a million, so the small ones "
                "may be lost. Use scale=True, or change their units."
            )
        is_dense = fit.counts.sum() >= _DENSE_SHARE * fit.table.n_rows * fit.counts.size
        fit = replace(fit, model=replace(fit.model, bounds_linear=bool(is_dense)))
        task = Task.of(fit, self.targets.values, self._loss(fit, self.targets), self.nonlinear)
        if self.drops_outliers:
            return without_outliers(lambda dropped: self._without(task, dropped), self.targets)
        return self._without(task, Cells())

    def _loss(self, fit: Fit, learned: Targets) -> SquaredLoss:
        """The counts are those of all targets, so that every fit is scored on one sample."""
        summary, center, counts = learned.summary, fit.settings.center, self.targets.summary.count
        return SquaredLoss(summary.shift(center), summary.size(center), counts, fit.table.n_rows)

    def _without(self, whole: Task, dropped: Cells) -> Trained[Regression]:
        """Learn without some targets, and score with all."""
        fit = whole.fit
        learned = self.targets.without(fit.table, dropped)
        task = replace(whole, y=learned.values, loss=(loss := self._loss(fit, learned)))
        whole = replace(whole, loss=loss)
        alpha = self.alpha and self.alpha / fit.stretch[1] / fit.stretch[1]
        pcr = regress_on_components(task, learned.summary.count, self.n_components, alpha)
        varied = np.flatnonzero(learned.summary.varies(True) & (self.nonlinear is not False))
        stacks = {target: _stack(task, target, pcr.models[target]) for target in varied.tolist()}
        return self._trained(whole, task, dropped, pcr, stacks)

    def _trained(
        self,
        whole: Task,
        task: Task,
        dropped: Cells,
        pcr: ComponentRegression,
        stacks: dict[int, Stack],
    ) -> Trained[Regression]:
        """Score the `stacks` of some targets, and the linear models of the others."""
        fit, loss, steps = whole.fit, task.loss, []
        assert isinstance(loss, SquaredLoss)
        linear = [[Blend([Member(model)]) for model in models] for models in pcr.models]
        blends = linear.copy()
        for target, stack in stacks.items():
            blends[target] = stack.blends
            steps += [replace(s, name=self.targets.step_name(s.name, target)) for s in stack.steps]

        scores = scored(whole, blends, dropped)
        groups = fit.folds.group_of(scores.held_out.rows)
        weights = fit.raw.weights_of(scores.held_out.rows)
        errors = [
            ErrorModel.of(
                scores.residuals[seen, i],
                scores.hole_variances[seen, i],
                groups[seen],
                weights[seen],
            )
            for i, seen in enumerate(scores.are_ordinary.T)
        ]
        if (stretches := fit.folds.stretches) is not None:
            errors = [
                each.drifting(residuals[seen], stretches[scores.held_out.rows[seen]])
                for each, residuals, seen in zip(
                    errors, scores.residuals.T, scores.are_ordinary.T, strict=True
                )
            ]
        floors = np.where(self.keeps_sign, self.targets.floors, np.nan)
        final = [by_fold[-1] for by_fold in blends]
        predictor = Predictor(
            final, loss.shifts, loss.units, errors, pcr.leverage, floors, self.targets.are_logs
        )
        predictor, predicted = restored(predictor, scores, fit)
        held_out = replace(
            scores.held_out, predicted=predictor.floored(predicted), label_effects=predictor.slopes
        )
        of_linear = None
        if not predictor.is_linear:
            of_linear = scored(whole, linear, dropped).held_out
            of_linear = replace(of_linear, label_effects=predictor.slopes)
        regression = Regression(predictor, pcr, replace(scores, held_out=held_out), task)

        def finish() -> Trained[Regression]:
            final = {target: finished(stack) for target, stack in stacks.items()}
            return self._trained(whole, task, dropped, pcr, final)

        return Trained(fit, regression, held_out, of_linear, steps, finish if stacks else None)


def _stack(task: Task, target: int, linear: list[LinearModel]) -> Stack:
    assert isinstance(task.loss, SquaredLoss)
    return stacked(replace(task, y=task.y[:, [target]], loss=task.loss.of_target(target)), linear)
