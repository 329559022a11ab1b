"""Hide labels of held-out rows, one at a time, and learn how far to trust their probabilities."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from rankfill._base.types import Floats, Ints
from rankfill._distribution.blend import Expert, exact_rows
from rankfill._distribution.labels import LabelBlend, label_evidence, linear_evidence
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._table import Block, uniform_hash
from rankfill._table.kinds import Category, Coding
from rankfill._table.units import Units
from rankfill._validation.comparison import Step, compare
from rankfill._validation.fold_models import FoldModels
from rankfill._validation.hidden_cells import ENOUGH_ERRORS, FEWEST_ERRORS


class _Hidden(NamedTuple):
    """Some cells of one category."""

    category: Category
    rows: Ints
    weights: Floats
    """The rows' sampling weights."""
    classes: Ints
    evidence: Floats
    """(2 + proposals, cells, classes) that of the factor model, and then each expert's."""

    def log_probabilities(self, weights: Floats) -> Floats:
        logits = np.log(self.category.class_shares) + np.tensordot(weights, self.evidence, 1)
        return np.asarray(special.log_softmax(logits, axis=1))


def label_blend(
    models: FoldModels, coding: Coding, units: Units
) -> tuple[LabelBlend, Floats, list[Step]]:
    """Return the blend under which hidden labels are likeliest, and the proposals' weights."""
    categories = [each for each in coding.categories if units.modelled[coding.span(each)].all()]
    start, hidden = (
        np.pad([LabelBlend.discriminant, LabelBlend.linear], (0, len(models.proposals))),
        [],
    )
    if categories:
        n_rows = models.table.n_rows * models.row_share * models.enough / models.folds.count
        chance = ENOUGH_ERRORS / (n_rows * len(categories))
        hidden = models.measured(_hidden, categories, coding, units, chance, models.folds.seed)
    if sum(cells.rows.size for cells in hidden) < FEWEST_ERRORS:
        return LabelBlend(), start[2:], []

    sampling = np.concatenate([cells.weights for cells in hidden])

    def fitted(used: Floats) -> tuple[Floats, Floats]:
        bounds = optimize.Bounds(0, 3 * used)
        weights = optimize.minimize(_loss, start, (hidden, start), jac=True, bounds=bounds).x
        logs = [
            cells.log_probabilities(weights)[np.arange(cells.rows.size), cells.classes]
            for cells in hidden
        ]
        return weights, -sampling * np.concatenate(logs)

    groups, steps = models.folds.group_of(np.concatenate([cells.rows for cells in hidden])), []
    weights, losses = fitted(used := np.sign(start))
    for place, proposal in enumerate(models.proposals, 2):
        tried = fitted(more := used + (np.arange(used.size) == place))
        steps.append(compare(f"{proposal.name} for labels", losses, tried[1], groups))
        if steps[-1].kept:
            (weights, losses), used = tried, more
    misses = []
    for cells in hidden:
        category = cells.category
        guesses = category.classes[
            category.by_label(np.exp(cells.log_probabilities(weights))).argmax(axis=1)
        ]
        misses.append(
            [guesses != cells.classes, category.classes[category.shares.argmax()] != cells.classes]
        )
    error_rates = np.average(np.hstack(misses), axis=1, weights=sampling).tolist()
    return LabelBlend(float(weights[0]), float(weights[1:].sum()), *error_rates), weights[2:], steps


def _loss(weights: Floats, hidden: list[_Hidden], prior: Floats) -> tuple[float, Floats]:
    """The prior is worth a few labels."""
    loss, gradient = np.sum((weights - prior) ** 2), 2 * (weights - prior)
    for cells in hidden:
        logs = cells.log_probabilities(weights)
        truth = np.eye(logs.shape[1])[cells.classes] * cells.weights[:, None]
        loss -= np.sum(logs * truth)
        gradient += np.tensordot(cells.evidence, np.exp(logs) * cells.weights[:, None] - truth, 2)
    return float(loss), gradient


def _hidden(
    block: Block,
    model: FactorModel,
    experts: list[Expert],
    categories: list[Category],
    coding: Coding,
    units: Units,
    chance: float,
    seed: int,
) -> list[_Hidden]:
    sources, columns = coding.sources[units.modelled], np.array([c.column for c in categories])
    seen = block.times(block.mask, np.equal.outer(sources, columns).astype(np.float64)) > 0
    lots = uniform_hash(seed, "hidden labels", block.rows[:, None], columns)
    rows, which = np.nonzero(seen & (lots < chance))
    part = block.take_rows(rows)
    posterior = infer(part.keep(part.by_column(sources) != part.by_row(columns[which])), model)
    hidden, means = [], [expert.moments(exact_rows(posterior))[0] for expert in experts]
    for number, category in enumerate(categories):
        places, span = np.flatnonzero(which == number), coding.span(category)
        values = part.take_rows(places).take_columns(sources == category.column).zero_filled()
        gaps = (values * units.scale[span] + units.shift[span])[:, None] - category.contrasts
        evidence = [*label_evidence(posterior, places, category, coding, units)]
        evidence += [linear_evidence(each[places], category, coding, units) for each in means]
        classes = (gaps**2).sum(axis=2).argmin(axis=1)
        hidden.append(
            _Hidden(
                category, part.rows[places], part.row_weights[places], classes, np.array(evidence)
            )
        )
    return hidden
