"""Train a predictor, with only those automatic steps that held-out targets support."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, Generic, TypeVar

from rankfill._base.progress import advance, expect
from rankfill._base.warn import Held, held_back, warn
from rankfill._pipeline import MODELLING, run, usual_work
from rankfill._stages import transforms
from rankfill._stages.outliers import stage as outliers
from rankfill._supervised.held_out import HeldOutTargets
from rankfill._supervised.outliers import proposed_detector
from rankfill._supervised.rare_labels import telling_labels
from rankfill._supervised.stacking import FINAL_WORK
from rankfill._supervised.transforms import prefers_table_units
from rankfill._table.cells import Cells
from rankfill._table.folds import Folds
from rankfill._table.kinds.describe import KeptLabels
from rankfill._validation.comparison import Step
from rankfill._validation.fit import Fit

Result = TypeVar("Result")
# What the learners usually cost, beside a completion: linear ones, and those of a curved fit.
_LINEAR_WORK, _CURVED_WORK = 0.4, 2.5


@dataclass(frozen=True, eq=False)
class Trained(Generic[Result]):
    """A completion, and what predicts the targets from it."""

    fit: Fit
    result: Result
    held_out: HeldOutTargets
    of_line: HeldOutTargets | None = None
    """The same of its linear part, if it has a curve too."""
    steps: list[Step] = field(default_factory=list)
    """Those that the learner has tried."""
    finish: Callable[[], "Trained[Result]"] | None = None
    """Adds the learners that only the chosen candidate gets."""
    warnings: Held = field(default_factory=list)

    def after(self, step: Step) -> "Trained[Result]":
        """Record the comparison that has chosen it."""
        return replace(self, steps=[*self.steps, step])


def train(
    begin: Callable[[KeptLabels], Fit],
    learn: Callable[[Fit], Trained[Result]],
    y: Any,
    *,
    curved: bool,
) -> Trained[Result]:
    """Learn from the fit that `begin` gives, where some rare labels may be kept apart.

    Each candidate is a whole fit. Only the warnings of the one that is chosen are given.
    """
    learning, tried = _CURVED_WORK if curved else _LINEAR_WORK, count()
    expect(1 + learning + curved * FINAL_WORK)

    def candidate(fit: Fit) -> Trained[Result]:
        if next(tried):
            expect(usual_work(fit, MODELLING) + learning)
        with held_back() as warnings:
            trained = learn(run(fit, MODELLING))
        advance(learning)
        return replace(trained, warnings=warnings)

    def better(
        name: str, without: Trained[Result], with_step: Trained[Result], *, wins_tie: bool = False
    ) -> Trained[Result]:
        step = _compared(name, without.held_out, with_step.held_out, without.fit.folds, wins_tie)
        return (with_step if step.kept else without).after(step)

    def best_transforms(fit: Fit) -> Trained[Result]:
        first = candidate(fit)
        is_new = first.fit.model.coding.transforms.used & ~fit.model.coding.transforms.used
        if not (is_new.any() and prefers_table_units(first.fit, first.held_out)):
            return first
        plain = replace(fit.settings, transform=False, nonlinear=False)
        return better(transforms.STEP, candidate(replace(fit, settings=plain)), first)

    def best(fit: Fit) -> Trained[Result]:
        plain = best_transforms(fit)
        if fit.settings.robust is not None or fit.settings.method != "auto":
            return plain
        proposed = proposed_detector(fit, y, plain.held_out, curved=curved)
        if proposed is None:
            return plain
        screened = best_transforms(outliers.with_detector(fit, proposed.detector))
        # A fold's fills are on scales that its outliers have widened, which damps them.
        return better(outliers.STEP, plain, screened, wins_tie=proposed.are_widespread)

    trained = best(fit := begin({}))
    coding, folds = fit.described.coding, fit.folds
    # A curve can take up the effect of a pool's labels, and would then give it to any new label.
    kept = telling_labels(fit.raw, coding, trained.of_line, folds) if trained.of_line else {}
    if kept := kept | telling_labels(fit.raw, coding, trained.held_out, folds):
        # Labels that differ from an average row may still be alike, and better off pooled.
        with held_back():
            unpooled = begin(kept)
        candidates = trained, best(unpooled)
        # Their targets count as true here, even if the pooled fit has dropped them.
        old, new = (replace(each.held_out, dropped=Cells()) for each in candidates)
        step = _compared("rare labels", old, new, folds, wins_tie=True)
        trained = candidates[step.kept].after(step)
    if trained.finish:
        with held_back() as warnings:
            final = trained.finish()
        steps, warnings = [*trained.steps, *final.steps], [*trained.warnings, *warnings]
        trained = replace(final, steps=steps, warnings=list(dict.fromkeys(warnings)))
    for warning in trained.warnings:
        warn(*warning)
    return trained


def _compared(
    name: str, without: HeldOutTargets, with_step: HeldOutTargets, folds: Folds, wins_tie: bool
) -> Step:
    """A step that `wins_tie` is kept unless the fit without it is accepted."""
    step = with_step.compared_with(name, without, folds)
    if wins_tie:
        return replace(step, kept=not without.compared_with(name, with_step, folds).kept)
    return step
