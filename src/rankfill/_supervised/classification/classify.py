"""The classifier's fit: logistic regression on principal components, and the learners beside it."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from rankfill._base.progress import report
from rankfill._base.types import Floats, Ints
from rankfill._base.warn import warn
from rankfill._components import axes_by_fold, regression_axes
from rankfill._distribution.predictive import Predictive
from rankfill._supervised.blend import Blend, LinearModel
from rankfill._supervised.classification.loss import LogLoss
from rankfill._supervised.explanation import adding_up, contributions, in_log_odds, log_odds
from rankfill._supervised.held_out import KEPT_ROWS, HeldOutTargets
from rankfill._supervised.loss import Labelled
from rankfill._supervised.regression.moments import first_width, scores_of
from rankfill._supervised.stacking import Stack, finished, stacked
from rankfill._supervised.task import Task
from rankfill._supervised.training import Trained
from rankfill._table.inputs import gathered_rows
from rankfill._table.sampling import THOROUGH, are_sampled, row_budget
from rankfill._validation.fit import Fit

# A row costs the linear model far less than a kernel model, so it gets this many times the rows.
_LINEAR_BUDGETS = 4


@dataclass(frozen=True, eq=False)
class Classification:
    """The fit, and what cross-validation gave for the labelled rows or for a sample of them."""

    shares: Annotated[Floats, "classes"]
    blend: Blend
    cv_rows: Annotated[Ints, "predictions"]
    cv_classes: Annotated[Ints, "predictions"]
    cv_probabilities: Annotated[Floats, "predictions classes"]
    accuracy: float
    log_loss: float

    def probabilities(self, rows: Predictive) -> Floats:
        """Return (n, classes)."""
        return self.blend.outputs(rows)[:, 0]

    def explained(self, rows: Predictive) -> Floats:
        """Return (n, 1 + d, classes) the base, and each column's part in each class's log odds."""
        (base, parts), chances = contributions(self.blend, rows), self.probabilities(rows)
        return adding_up(in_log_odds(parts, base, chances), log_odds(base), log_odds(chances), rows)


def classify(fit: Fit, codes: Floats, nonlinear: bool | None) -> Trained[Classification]:
    """Fit the (n, 1) codes of the rows' classes, which are NaN where unknown."""
    rows = np.flatnonzero(~np.isnan(codes))
    classes, weights = codes[rows, 0].astype(np.intp), fit.raw.weights_of(rows)
    loss = LogLoss(*(np.bincount(classes, each).astype(np.float64) for each in (None, weights)))
    task = Task.of(fit, codes, loss, nonlinear)
    return _trained(stacked(task, _logistic_models(task, loss)), loss)


def _trained(stack: Stack, loss: LogLoss) -> Trained[Classification]:
    (task, blends, scored, chances, linear_chances, steps), fit = stack, stack.task.fit
    kept = are_sampled(scored.rows, KEPT_ROWS / loss.counts.sum(), fit.folds.seed)
    sample = scored.rows[kept], scored.truth[kept].argmax(axis=1), chances[kept]
    result = Classification(loss.shares, blends[-1].pruned(), *sample, *_scores(scored, chances))
    held_out, of_linear = (
        HeldOutTargets(scored.rows, scored.truth, predicted, scored.multiples, are_classes=True)
        for predicted in (chances, linear_chances)
    )
    finish = None if task.nonlinear is False else lambda: _trained(finished(stack), loss)
    of_line = None if result.blend.is_linear else of_linear
    return Trained(fit, result, held_out, of_line, steps, finish)


def _logistic_models(task: Task, loss: LogLoss) -> list[LinearModel]:
    fit = task.fit
    axes = axes_by_fold(fit, regression_axes(fit, None, first_width(fit)))
    width = axes[-1].shape[1]
    labelled = task.sample(_LINEAR_BUDGETS * row_budget(width + loss.counts.size, THOROUGH))
    report("Cross-validating the classifier")
    table = gathered_rows(fit.table, labelled.rows)
    models = [fit.model] if fit.models.are_one else task.models
    scores = [
        table.rowwise(scores_of, (width,), model.factors, vectors)
        for model, vectors in zip(models, axes, strict=False)
    ]
    fits = loss.logistic_fits(labelled, scores * (len(task.models) // len(models)))
    return [LinearModel.on_axes(fit.model, *pair) for pair in zip(axes, fits, strict=True)]


def _scores(scored: Labelled, chances: Floats) -> tuple[float, float]:
    """Return the accuracy and the log loss."""
    classes = scored.truth.argmax(axis=1)
    n_folds = np.bincount(np.unique([classes, scored.folds], axis=1)[0])
    if np.average(n_folds[classes] < 2, weights=scored.multiples) > 0.5:
        warn(
            "Most classes have only one row or group, so none is left to learn from when it is "
            "held out, and the scores are unknown. Give several samples of each class."
        )
        return np.nan, np.nan
    scores = chances.argmax(axis=1) == classes, LogLoss.of(scored.truth, chances)
    accuracy, log_loss = np.average(scores, axis=1, weights=scored.multiples).tolist()
    return accuracy, log_loss
