"""Train a predictor, with only those automatic steps that held-out targets support."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from rankfill._base.warn import Held, held_back, warn
from rankfill._pipeline import Fit
from rankfill._stages.outliers.stage import Screened
from rankfill._supervised.held_out import HeldOutTargets
from rankfill._supervised.outliers import proposed_screening
from rankfill._supervised.rare_labels import telling_labels
from rankfill._table.cells import Cells
from rankfill._table.kinds.describe import KeptLabels
from rankfill._validation.comparison import Step

Result = TypeVar("Result")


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
    warnings: Held = field(default_factory=list)

    def chosen(self) -> "Trained[Result]":
        """Give the warnings that were held back while it was only a candidate."""
        for warning in self.warnings:
            warn(*warning)
        return replace(self, warnings=[])


def candidate(learn: Callable[..., Trained[Result]], *args: Any) -> Trained[Result]:
    """Call `learn`, and keep its warnings until the result is `chosen`."""
    with held_back() as warnings:
        return replace(learn(*args), warnings=warnings)


def train(
    screen: Callable[[KeptLabels], Screened],
    learn: Callable[[Screened], Trained[Result]],
    y: Any,
    *,
    chooses_columns: bool,
    curved: bool,
) -> Trained[Result]:
    """Learn from the table that `screen` gives, where some rare labels may be kept apart.

    With `chooses_columns`, its wrong cells are set aside only where that predicts better.
    """

    def best(screened: Screened) -> Trained[Result]:
        if not chooses_columns:
            # To insist on a screen is to take recurring far values for errors too.
            return candidate(learn, screened.without_states())
        plain = candidate(learn, replace(screened, is_on=False))
        folds = plain.fit.folds
        proposed = proposed_screening(screened, y, plain.held_out, folds, curved=curved)
        if proposed is None:
            return plain
        robust = candidate(learn, proposed)
        return robust if robust.held_out.is_better_than(plain.held_out, folds) else plain

    trained = best(screened := screen({}))
    coding, folds = screened.raw_described.coding, trained.fit.folds
    # A curve can take up the effect of a pool's labels, and would then give it to any new label.
    kept = telling_labels(screened.raw, coding, trained.of_line, folds) if trained.of_line else {}
    if kept := kept | telling_labels(screened.raw, coding, trained.held_out, folds):
        # Labels that differ from an average row may still be alike, and better off pooled.
        unpooled = best(screen(kept))
        # Their targets count as true here, even if the pooled fit has dropped them.
        old, new = (replace(own.held_out, dropped=Cells()) for own in (trained, unpooled))
        trained = trained if old.is_better_than(new, folds) else unpooled
    return trained.chosen()
