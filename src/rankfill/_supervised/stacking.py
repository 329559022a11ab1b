"""Stacking: each learner in turn is blended in, with the weight that held-out rows give it.

A new kind of learner is a subclass of `Learner`, and an entry in `LEARNERS`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from rankfill._base.types import Floats
from rankfill._supervised.blend import Blend, Learner, LinearModel, Member
from rankfill._supervised.kernel.learner import kernel_models
from rankfill._supervised.loss import Labelled
from rankfill._supervised.missingness_fit import missingness_effects
from rankfill._supervised.task import Task
from rankfill._supervised.trees.learner import boosted_trees
from rankfill._table.sampling import row_budget
from rankfill._validation.comparison import Step, compare
from rankfill._validation.nested import nested_minimum

Learners = list[Callable[[Task, Sequence[LinearModel]], Iterable[tuple[str, Sequence[Learner]]]]]
LEARNERS: Learners = [kernel_models]
"""Each yields the learners that suit the table: a name, a fit without each fold, and one to all."""
FINAL_LEARNERS: Learners = [boosted_trees]
"""These cost too much to try on each candidate fit, so only the chosen one gets them."""
FINAL_WORK = 3.5
"""What they usually cost, beside a completion."""
# Near its minimum the loss is flat, so a finer grid gains nothing.
_WEIGHTS = np.linspace(0, 1, 21)


class Stack(NamedTuple):
    """A blend, with its cross-validation."""

    task: Task
    blends: list[Blend]
    """One without each fold, and last the one of all rows."""
    scored: Labelled
    predicted: Floats
    """(scored, outputs) the held-out predictions."""
    linear_predicted: Floats
    """Those of the linear model alone."""
    steps: list[Step]


def stacked(task: Task, linear: Sequence[LinearModel]) -> Stack:
    """Add missingness and the nonlinear learners to the `linear` fits, where that is accepted."""
    stack = _linear_stack(task, linear)
    if task.nonlinear is False:
        return stack
    # It comes first, since the other learners would take up its effects without naming them.
    if effects := missingness_effects(task, stack.scored, stack.predicted):
        other = _linear_stack(replace(task, missingness=effects), linear)
        losses = _losses(task, stack.scored, np.array([stack.predicted, other.predicted]))
        groups = task.fit.folds.group_of(stack.scored.rows)
        step = compare("missingness as a predictor", losses[0], losses[1], groups)
        if step.kept:
            stack = other._replace(linear_predicted=stack.predicted)
        stack.steps.append(step)
    return _with_each(stack, LEARNERS)


def finished(stack: Stack) -> Stack:
    """Add the `FINAL_LEARNERS`. The steps are then theirs alone."""
    return _with_each(stack._replace(steps=[]), FINAL_LEARNERS)


def _with_each(stack: Stack, kinds: Learners) -> Stack:
    linear = [blend.linear for blend in stack.blends]
    for learn in kinds:
        for name, learners in learn(stack.task, linear):
            stack = _joined(stack, name, learners)
    return stack


def _linear_stack(task: Task, linear: Sequence[LinearModel]) -> Stack:
    scored = task.sample(row_budget(1))
    members, predicted, _ = _cross_validated(task, scored, linear)
    blends = [Blend([member], each) for member, each in zip_longest(members, task.missingness)]
    return Stack(task, blends, scored, predicted, predicted, [])


def _joined(stack: Stack, name: str, learners: Sequence[Learner]) -> Stack:
    task, scored, folds = stack.task, stack.scored, stack.task.fit.folds
    members, alone, trust = _cross_validated(task, scored, learners)
    change = trust * (alone - stack.predicted)
    losses = np.array([_losses(task, scored, stack.predicted + w * change) for w in _WEIGHTS])
    picks = np.array(nested_minimum(losses, scored.folds, folds.count))
    step = compare(name, losses[0], losses[picks[-1]], folds.group_of(scored.rows))
    step = replace(step, kept=bool(picks[-1])) if task.nonlinear else step
    weights, blends = _WEIGHTS[picks] * step.kept, stack.blends
    if step.kept or learners[-1].knows_distance:
        blends = [
            replace(blend, members=[*blend.members, replace(member, weight=float(weight))])
            for blend, member, weight in zip(blends, members, weights, strict=True)
        ]
    predicted = stack.predicted + weights[scored.folds, None] * change
    return stack._replace(blends=blends, predicted=predicted, steps=[*stack.steps, step])


def _losses(task: Task, scored: Labelled, predicted: Floats) -> Floats:
    return task.loss.of(scored.truth, predicted) * scored.multiples


def _cross_validated(
    task: Task, scored: Labelled, learners: Sequence[Learner]
) -> tuple[list[Member], Floats, Floats]:
    """Calibrate a learner's fits. Also return its held-out predictions, and its trust in them."""
    outputs = task.held_out([learner.outputs_and_trust for learner in learners], scored.rows)
    members = list(
        map(Member, learners, task.loss.calibrations(scored, outputs, len(learners) - 1))
    )
    for fold, member in enumerate(members):
        held = scored.folds == fold
        outputs[held] = member.calibrated(outputs[held], scored.offsets[held])
    return members, outputs[:, 0], outputs[:, 3, :1]
