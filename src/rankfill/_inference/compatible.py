"""Draws that agree with a formula.

An equation is linear in the other columns, so its draws would flatten interactions and curves. As
in Bartlett, Seaman, White and Carpenter (2015), it therefore only proposes candidates. A hole takes
one of them, or keeps its value, with the outcome's likelihood in the place of the equation's terms
for the outcome.

That likelihood knows no auxiliary column, and may be wrong. So the weights get a correction,
exp(δ·S), where S holds the formula's scores, their products with the other predictors, and the
equation's own statistics. δ is fitted where the column is observed, by conditional logistic
regression of the true value against candidates. Draws then reproduce those sums as the observed
values do, and leave the formula's estimating equations unbiased. Empirical Bayes shrinks δ towards
0 as far as the formula fits, since a needless correction costs precision.
"""

from collections.abc import Callable, Collection
from enum import IntEnum
from typing import Any

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._inference.chained.chain import Chain, Fitted
from rankfill._inference.chained.tilted import SETTLED
from rankfill._numerics.conditional_logit import Choices
from rankfill._numerics.newton import maximize

Outcome = Callable[[Ints, int, Floats], tuple[Floats, Floats, Floats]]
"""For some rows and a column with (n, m) candidates: the log likelihood, its derivative by the
linear predictor, and the (n, m, p) design."""

# Each row gets as many candidates as these cells allow, within these limits.
_CELLS, _FEWEST, _MOST = 2**14, 3, 30
# The range of δ's prior precision, for statistics that vary by 1 among a row's candidates.
_WEAKEST, _STRONGEST = 0.05, 100.0
_EVIDENCE_STEPS = 20
# A candidate this far below the present value's log likelihood has no chance.
_HOPELESS = 200.0
# The most that a draw of δ varies by where the rows say nothing of it.
_WIDEST = 0.5


class _Block(IntEnum):
    """The parts of δ that share a prior."""

    COVARIATES = 0
    FORMULA = 1
    AUXILIARY = 2


class Resampler:
    """Redraws the holes of a chain's first `width` columns, of which some are the `outcomes`."""

    def __init__(self, chain: Chain, width: int, outcomes: Collection[int]) -> None:
        self.chain, self.width, self.outcomes = chain, width, list(outcomes)
        self._tilts: dict[int, Floats] = {}
        self._priors: dict[int, Floats] = {}

    def redraw(self, fitted: Fitted, outcome: Outcome) -> Floats:
        """Return new values for the holes. δ is drawn, or at the mode has its prior learned."""
        j, n, weights = fitted.equation.column, fitted.units.n_known, fitted.weights
        values, offsets, statistics, blocks = self._candidates(fitted, outcome)
        sizes = np.sqrt(np.einsum("ijk,ijk->k", statistics[:n], statistics[:n]) / offsets[:n].size)
        scales = np.divide(1, sizes, out=np.zeros(sizes.size), where=sizes > 0)
        statistics *= scales.astype(np.float32)
        known, rng = Choices(offsets[:n], statistics[:n], weights), self.chain.rng
        prior = self._priors.get(j, np.where(blocks == _Block.COVARIATES, _WEAKEST, 1.0))
        start = max([0 * sizes, self._tilts.get(j, 0) * sizes], key=lambda t: known(t)[0])
        tilt = maximize(known, start, prior, SETTLED * prior.size)
        self._tilts[j], (gradient, information) = tilt * scales, known(tilt)[1]()
        if fitted.is_at_mode:
            self._priors[j] = _by_evidence(tilt, gradient, information, blocks)
        else:
            # Laplace's approximation, with a sandwich for the weights.
            of_prior = prior / np.sqrt(prior + 1 / _WIDEST**2) * rng.standard_normal(tilt.size)
            score = known.random_score(tilt, rng) + of_prior
            tilt = tilt + np.linalg.solve(information + np.diag(prior), score)
        logits = Choices(offsets[n:], statistics[n:], weights[:0]).logits(tilt)
        chosen = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
        return np.asarray(values[np.arange(n, len(values)), chosen])

    def _candidates(self, fitted: Fitted, outcome: Outcome) -> tuple[Floats, Floats, Any, Ints]:
        """Return candidates for each unit, their log weights, S, and each statistic's block.

        The first candidate is the unit's present value. The figures are the others', less its own.
        """
        chain, equation, design = self.chain, fitted.equation, fitted.design
        j, (rows, n_known, ends) = equation.column, fitted.units
        ends = np.vstack([np.tile([equation.low, equation.high], (n_known, 1)), ends])
        uniform = chain.rng.random((rows.size, np.clip(_CELLS // rows.size, _FEWEST, _MOST)))
        drawn = equation.draw(fitted.parameters, design, uniform, ends)
        values = np.column_stack([chain.state.values[rows, j], drawn])
        of_outcome, of_auxiliary = self._roles(fitted)
        helpers = np.column_stack([design[:, 0], design[:, of_auxiliary]])
        if equation.is_by_group and (groups := chain.rows.groups):
            # A group's candidates are judged by all its rows.
            sizes, members = groups.sizes[groups.labels[rows]], groups.rows_of(groups.labels[rows])
            owners = np.repeat(np.arange(rows.size), sizes)
            by_row = _scores(*outcome(members, j, values[owners]), helpers[owners])
            offsets, scores = (np.add.reduceat(each, sizes.cumsum() - sizes) for each in by_row)
        else:
            offsets, scores = _scores(*outcome(rows, j, values), helpers)
        tilts, shapes = equation.family.statistics(values)
        natural = equation.family.natural(fitted.parameters, design * of_outcome)
        offsets -= (tilts @ natural[..., None])[..., 0]
        scores, tilts, shapes = (part[:, 1:] - part[:, :1] for part in (scores, tilts, shapes))
        products = tilts[..., None].astype(np.float32) * design[:, None, None].astype(np.float32)
        products = products.reshape(*tilts.shape[:2], -1)
        statistics = np.concatenate([scores, products, shapes], axis=2, dtype=np.float32)
        blocks = np.full(statistics.shape[2], _Block.COVARIATES)
        blocks[: (end := scores.shape[2])] = _Block.FORMULA
        blocks[end - of_auxiliary.sum() : end] = _Block.AUXILIARY
        if not of_auxiliary.any():
            # Given an auxiliary column, the outcome tells of x in other ways than the formula says.
            blocks[end + np.flatnonzero(np.tile(of_outcome, tilts.shape[2]))] = _Block.FORMULA
        return values, offsets[:, 1:] - offsets[:, :1], statistics, blocks

    def _roles(self, fitted: Fitted) -> tuple[Bools, Bools]:
        """Tell which columns of an equation's design are of the outcome, and which auxiliary."""
        # Scores and group effects follow the predictors, and count as auxiliary.
        sources = np.full(fitted.design.shape[1], len(self.chain.features.bases))
        predictors = self.chain.features.sources[fitted.equation.predictors]
        sources[: 1 + predictors.size] = -1, *predictors
        of_outcome = np.isin(sources, self.outcomes)
        return of_outcome, (sources >= self.width) & ~of_outcome


def _scores(logs: Floats, residuals: Floats, terms: Floats, more: Floats) -> tuple[Floats, Floats]:
    """Return the log likelihoods, −∞ where the formula has no value, and its part of S."""
    are_possible, residuals = (
        np.isfinite(logs) & np.isfinite(terms).all(axis=2),
        residuals[..., None],
    )
    with np.errstate(invalid="ignore"):
        scores = np.concatenate([logs[..., None], residuals * terms, residuals * more[:, None]], 2)
    # The scores of a hopeless candidate would swamp the others'.
    are_possible &= logs > logs[:, :1] - _HOPELESS
    scores[~are_possible] = 0
    return np.where(are_possible, logs, -np.inf), scores


def _by_evidence(tilt: Floats, gradient: Floats, information: Floats, blocks: Ints) -> Floats:
    """Return each statistic's prior precision, by MacKay's updates for a quadratic likelihood."""
    target, precisions = gradient + information @ tilt, np.full(len(_Block), _WEAKEST)
    for _ in range(_EVIDENCE_STEPS):
        covariance = np.linalg.inv(information + np.diag(precisions[blocks]))
        determined = 1 - precisions[blocks] * covariance.diagonal()
        counts, squares = (
            np.bincount(blocks, each, len(_Block))
            for each in (determined, (covariance @ target) ** 2)
        )
        precisions = np.clip(counts / (squares + 1e-300), _WEAKEST, _STRONGEST)
        precisions[_Block.COVARIATES] = _WEAKEST
    return np.asarray(precisions[blocks])
