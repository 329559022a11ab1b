"""Hide labels of held-out rows, one at a time, and learn how far to trust their probabilities."""

from dataclasses import replace

import numpy as np
from scipy import optimize, special

from rankfill._base.types import Floats, Ints
from rankfill._distribution.labels import LabelBlend, label_evidence
from rankfill._distribution.local import exact_rows
from rankfill._distribution.mixtures import Mixtures
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._table import Block, uniform_hash
from rankfill._table.kinds import Category, Coding
from rankfill._table.units import Units
from rankfill._validation.fold_models import FoldModels
from rankfill._validation.hidden_cells import FEWEST_ERRORS

_ENOUGH_LABELS = 3000
# In the log likelihood of the hidden labels: what mixtures must gain to count.
_CLEAR_GAIN = 4.0

_Hidden = tuple[Category, Floats, Ints]
"""The evidence for some cells of a category, and their true classes."""


def label_law(models: FoldModels, coding: Coding, units: Units) -> LabelBlend:
    """Return the blend under which the hidden labels are most likely, and its error."""
    categories = [each for each in coding.categories if units.modelled[coding.span(each)].all()]
    if not categories or models.folds.count < 2:
        return LabelBlend()
    count = min(models.folds.count, 2 * models.enough)
    n_rows = models.table.n_rows * models.row_share * count / models.folds.count
    chance = _ENOUGH_LABELS / (n_rows * len(categories))
    args = categories, coding, units, chance, models.folds.seed
    found: list[_Hidden] = models.measured_locally(_hidden, *args, count=count)
    if sum(classes.size for *_, classes in found) < FEWEST_ERRORS:
        return LabelBlend()
    # The prior is worth a few labels.
    start = np.array([LabelBlend.discriminant, LabelBlend.linear, LabelBlend.local])
    fits = [
        optimize.minimize(
            _loss, start, (found, start), jac=True, bounds=[(0, 3), (0, 3), (0, most)]
        )
        for most in (0, 3)[: 1 + bool(models.mixtures)]
    ]
    best = fits[-1] if fits[-1].fun < fits[0].fun - _CLEAR_GAIN else fits[0]
    law, wrong = LabelBlend(*best.x.tolist()), []
    for category, evidence, classes in found:
        guesses = category.classes[law.probabilities(category, evidence).argmax(axis=1)]
        wrong.append([guesses != classes, category.classes[category.shares.argmax()] != classes])
    ours, theirs = np.hstack(wrong).mean(axis=1).tolist()
    return replace(law, wrong_share=ours, baseline_wrong_share=theirs)


def _loss(weights: Floats, found: list[_Hidden], prior: Floats) -> tuple[float, Floats]:
    loss, gradient = np.sum((weights - prior) ** 2), 2 * (weights - prior)
    for category, evidence, classes in found:
        logits = np.log(category.class_shares) + np.tensordot(weights, evidence, 1)
        logs, truth = special.log_softmax(logits, axis=1), np.eye(logits.shape[1])[classes]
        loss -= np.sum(logs * truth)
        gradient += np.tensordot(evidence, np.exp(logs) - truth, 2)
    return float(loss), gradient


def _hidden(
    block: Block,
    model: FactorModel,
    mixtures: Mixtures | None,
    categories: list[Category],
    coding: Coding,
    units: Units,
    chance: float,
    seed: int,
) -> list[_Hidden]:
    sources, columns = coding.sources[units.modelled], np.array([c.column for c in categories])
    seen = block.times(block.mask, np.equal.outer(sources, columns).astype(np.float64)) > 0
    luck = uniform_hash(seed, "hidden labels", block.rows[:, None], columns)
    rows, which = np.nonzero(seen & (luck < chance))
    part = block.take_rows(rows)
    posterior = infer(part.keep(part.by_column(sources) != part.by_row(columns[which])), model)
    found, local = [], None if mixtures is None else mixtures.moments(exact_rows(posterior)).means
    for number, category in enumerate(categories):
        own, span = np.flatnonzero(which == number), coding.span(category)
        values = part.take_rows(own).take_columns(sources == category.column).zero_filled()
        gaps = (values * units.scale[span] + units.shift[span])[:, None] - category.contrasts
        classes = (gaps**2).sum(axis=2).argmin(axis=1)
        evidence = label_evidence(posterior, local, own, category, coding, units)
        found.append((category, evidence, classes))
    return found
