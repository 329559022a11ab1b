"""Stacking: each learner in turn is blended in, with the weight that held-out rows give it.

A new kind of learner is a subclass of `Learner`, and an entry in `LEARNERS`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rankfill._base.types import Floats
from rankfill._supervised.blend import Blend, Learner, Member
from rankfill._supervised.kernel.learner import kernel_models
from rankfill._supervised.loss import Labelled
from rankfill._supervised.task import Task
from rankfill._table.sampling import row_budget
from rankfill._validation.comparison import Step, compare
from rankfill._validation.nested import nested_minimum

LEARNERS: dict[str, Callable[[Task], Sequence[Learner]]] = {"kernel regression": kernel_models}
"""Each gives a fit without each fold and one to all rows, or none if it does not suit the table."""
# Near its minimum the loss is flat, so a finer grid gains nothing.
_WEIGHTS = np.linspace(0, 1, 21)


class Stack(NamedTuple):
    """A blend, with its cross-validation."""

    blends: list[Blend]
    """One without each fold, and last the one of all rows."""
    scored: Labelled
    predicted: Floats
    """(scored, outputs) the held-out predictions."""
    linear_predicted: Floats
    """Those of the first member alone."""
    steps: list[Step]


def stacked(task: Task, linear: Sequence[Learner]) -> Stack:
    """Blend the nonlinear learners into the `linear` fits, where that is accepted."""
    scored, folds, steps = task.sample(row_budget(1)), task.fit.folds, []
    members, first = _cross_validated(task, scored, linear)
    stages, predicted, groups = [members], first, folds.group_of(scored.rows)
    for name, learn in LEARNERS.items():
        if task.nonlinear is False or not (learners := learn(task)):
            continue
        members, alone = _cross_validated(task, scored, learners)
        change = alone - predicted
        losses = np.array([task.loss.of(scored.truth, predicted + w * change) for w in _WEIGHTS])
        losses *= scored.multiples
        picks = np.array(nested_minimum(losses, scored.folds, folds.count))
        step = compare(name, losses[0], losses[picks[-1]], groups)
        steps.append(replace(step, kept=bool(picks[-1])) if task.nonlinear else step)
        weights = _WEIGHTS[picks] * steps[-1].kept
        predicted = predicted + weights[scored.folds, None] * change
        stages.append([replace(m, weight=float(w)) for m, w in zip(members, weights, strict=True)])
    blends = [Blend(list(members)) for members in zip(*stages, strict=True)]
    return Stack(blends, scored, predicted, first, steps)


def _cross_validated(
    task: Task, scored: Labelled, learners: Sequence[Learner]
) -> tuple[list[Member], Floats]:
    """Calibrate a learner's fits. Also return its held-out predictions."""
    outputs = task.held_out([learner.outputs for learner in learners], scored.rows)
    members = list(
        map(Member, learners, task.loss.calibrations(scored, outputs, len(learners) - 1))
    )
    for fold, member in enumerate(members):
        outputs[scored.folds == fold] = member.calibrated(outputs[scored.folds == fold])
    return members, outputs[:, 0]
