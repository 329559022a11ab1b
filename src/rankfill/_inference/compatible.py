"""Draws that agree with a formula.

An equation is linear in the other columns, so its draws would flatten interactions and curves. As
in Bartlett, Seaman, White and Carpenter (2015), it therefore only proposes candidates, and a hole
takes one of them, or keeps its value, by the outcome's likelihood.

That likelihood knows no auxiliary column, and may be wrong. So the weights get a correction,
exp(δ·S), where S holds the formula's scores, their products with the other predictors, and the
equation's own statistics. δ is fitted where the column is observed, by conditional logistic
regression of the true value against candidates. Draws then reproduce those sums, as the observed
values do, and so leave the formula's estimating equations unbiased.
"""

from collections.abc import Callable

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._inference.chained.chain import Chain, Fitted
from rankfill._numerics.newton import Derivatives, maximize, softmax

Outcome = Callable[[Ints, int, Floats], tuple[Floats, Floats, Floats]]
"""For some rows and a column with (n, m) candidates: the log likelihood, its derivative by the
linear predictor, and the (n, m, p) design."""

# Each row gets as many candidates as these cells allow, within these limits.
_CELLS, _FEWEST, _MOST = 2**13, 4, 30
# The prior precision of δ, for statistics that vary by 1 among a row's candidates.
_PRECISION = 0.25
_SETTLED = 1.0


class Resampler:
    """Redraws the holes of a chain's columns. It remembers each δ, as the next one's start."""

    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        self._tilts: dict[int, Floats] = {}

    def redraw(self, fitted: Fitted, outcome: Outcome) -> Floats:
        """Return new values for the holes of a column that the formula names."""
        equation, rng = fitted.equation, self.chain.rng
        whole = np.tile([equation.low, equation.high], (fitted.known.size, 1))
        _, offsets, statistics = self._candidates(fitted, fitted.known, whole, _CELLS, outcome)
        sizes = np.sqrt(np.einsum("ijk,ijk->k", statistics, statistics) / offsets.size)
        sizes = np.where(sizes > 0, sizes, 1)
        statistics /= sizes
        start = self._tilts.get(equation.column, 0) * sizes
        tilt = conditional_logit(offsets, statistics, fitted.weights, start) / sizes
        self._tilts[equation.column] = tilt
        values, offsets, statistics = self._candidates(
            fitted, fitted.holes, fitted.ends, 2 * _CELLS, outcome
        )
        chosen = (offsets + statistics @ tilt + rng.gumbel(size=offsets.shape)).argmax(axis=1)
        return np.asarray(values[np.arange(len(values)), chosen])

    def _candidates(
        self, fitted: Fitted, places: Ints, ends: Floats, n_cells: int, outcome: Outcome
    ) -> tuple[Floats, Floats, Floats]:
        """Return candidates for some units, their log likelihoods, and S less that of the first.

        The first is the unit's present value.
        """
        chain, equation, design = self.chain, fitted.equation, fitted.design[places]
        j, count = equation.column, np.clip(n_cells // places.size, _FEWEST, _MOST)
        uniform, rows = chain.rng.random((places.size, count)), fitted.units[places]
        drawn = equation.draw(fitted.parameters, design, uniform, ends)
        values, owners = np.column_stack([chain.state.values[rows, j], drawn]), slice(None)
        if groups := chain.rows.groups if equation.is_by_group else None:
            rows = np.flatnonzero(np.isin(groups.labels, places))
            rows = rows[np.argsort(groups.labels[rows], kind="stable")]
            owners = np.searchsorted(places, groups.labels[rows])  # type: ignore[assignment]
        likelihoods, residuals, terms = outcome(rows, j, values[owners])
        are_possible = np.isfinite(likelihoods) & np.isfinite(terms).all(axis=2)
        scores = residuals[..., None] * np.concatenate(
            [terms, np.broadcast_to(design[owners, None], (*terms.shape[:2], design.shape[1]))], 2
        )
        scores = np.concatenate([likelihoods[..., None], scores], axis=2)
        scores[~are_possible] = 0
        offsets = np.where(are_possible, likelihoods, -np.inf)
        if groups:
            firsts = np.flatnonzero(np.diff(groups.labels[rows], prepend=-1))
            offsets, scores = np.add.reduceat(offsets, firsts), np.add.reduceat(scores, firsts)
        tilts, shapes = equation.family.statistics(values)
        products = (tilts[..., None] * design[:, None, None]).reshape(*values.shape, -1)
        statistics = np.concatenate([scores, products, shapes], axis=2)
        statistics -= statistics[:, :1].copy()
        return values, offsets - offsets[:, :1], statistics


def conditional_logit(
    offsets: Floats, statistics: Floats, weights: Floats, start: Floats
) -> Floats:
    """Fit the choice of the first of each row's m candidates, whose (n, m, q) statistics are 0."""
    flat = statistics.reshape(offsets.size, -1)

    def log_likelihood(tilt: Floats) -> tuple[float, Derivatives]:
        chances, normalizers = softmax(offsets + (flat @ tilt).reshape(offsets.shape))

        def derivatives() -> tuple[Floats, Floats]:
            means = (chances[:, None] @ statistics)[:, 0]
            scaled = flat * np.sqrt(chances * weights[:, None]).reshape(-1, 1)
            return -weights @ means, scaled.T @ scaled - (means.T * weights) @ means

        return float(-weights @ normalizers), derivatives

    start = max(start, 0 * start, key=lambda tilt: log_likelihood(tilt)[0])
    return maximize(log_likelihood, start, np.full(start.size, _PRECISION), _SETTLED)
