"""The exponential tilt of a column's own distribution, as its distribution given the others.

The chance of a value x is its share of the observed cells, times exp(T(x)·Γ·z + B(x)·θ) for a row
with predictors z. For labels this is multinomial logistic regression. For numbers it is a
variant of the semiparametric GLM of Rathouz and Gao (Biostatistics 10, 2009), and holds the normal
and the Poisson regression. T and B include x and x², so the fit reproduces the column's mean,
variance and covariances in the table's units, whatever its shape.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._inference.chained.basis import Basis, Indicators, Scales
from rankfill._numerics.newton import Derivatives, LogLikelihood, maximize, softmax

_BINS = 40
# A cautious tilt winsorises values and predictors at so many standard deviations.
_FURTHEST = 5.0
# The prior precisions of Γ and θ in a column that nothing predicts. They only prevent separation.
_SLOPE_PRECISION, _SHAPE_PRECISION = 0.1, 0.02
_SECOND_PRECISION = 1.0
# A tail has bins with these counts. They end at these multiples of its last cells' mean excess.
_TAIL_COUNTS, _TAIL_EDGES, _TAIL_CELLS = np.array([0.5, 0.15, 0.05]), np.array([0, 1, 2, 4]), 5
# A bootstrap never meets the extremes that are missing, and so varies too little in a long tail.
# A draw therefore adds this many standard errors of Laplace's approximation.
_UNSEEN = 0.7
# Newton's last step is this small for each parameter, in squared standard errors.
SETTLED = 0.2
_FOLDS = 3


@dataclass(frozen=True, eq=False)
class Tilted:
    """Its parameters are Γ, row by row, and then θ. Each bin of values counts as its mean."""

    basis: Basis
    lows: Annotated[Floats, "bins"]
    points: Annotated[Floats, "bins"]
    highs: Annotated[Floats, "bins"]
    counts: Annotated[Floats, "bins"]
    unexplained: float
    """The share of the column's variance that a linear regression leaves. It scales the prior."""
    furthest: float
    """Where values and predictors are winsorised, in standard deviations."""

    @classmethod
    def of_levels(cls, basis: Basis, observed: Floats, unexplained: float) -> Self:
        """Keep to the values that were observed."""
        levels, counts = np.unique(observed, return_counts=True)
        return cls(basis, levels, levels, levels, counts.astype(float), unexplained, _FURTHEST)

    @classmethod
    def of_numbers(cls, basis: Scales, observed: Floats, ends: Floats, unexplained: float) -> Self:
        """Put the values into bins, and add tails as far as the column's two `ends` allow."""
        levels, counts = np.unique(observed, return_counts=True)
        firsts = _first_of_each_bin(basis(levels), counts)
        sizes = np.add.reduceat(counts, firsts)
        lows, highs = levels[firsts], levels[np.append(firsts[1:], levels.size) - 1]
        points = np.clip(np.add.reduceat(levels * counts, firsts) / sizes, lows, highs)
        ordered = np.sort(observed)
        below, above = _tail(ordered[::-1], ends)[:, ::-1], _tail(ordered, ends)
        lows, points, highs, sizes = np.hstack([below, [lows, points, highs, sizes], above])
        return cls(basis, lows, points, highs, sizes, unexplained, np.inf)

    def cautious(self) -> Self:
        """Return the tilt that does not extrapolate, and has one bin of each tail at most."""
        are_seen = self.counts >= 1
        # Further out, the fit could not make up for what a tail adds to the variance.
        are_near = np.abs(self.basis(self.points)[:, 0]) < _FURTHEST
        kept = are_seen | (are_near & (self.counts == _TAIL_COUNTS[0]))
        bins = {name: getattr(self, name)[kept] for name in ("lows", "points", "highs", "counts")}
        return replace(self, furthest=_FURTHEST, **bins)

    def held_out_error(self, values: Floats, design: Floats) -> float:
        """Return the mean squared error of draws, by cross-validation."""
        folds, squares = np.arange(values.size) % _FOLDS, np.empty(values.size)
        for held in folds == np.arange(_FOLDS)[:, None]:
            parameters = self.fit(values[~held], design[~held], np.ones((~held).sum()), None, None)
            chances = softmax(self._logits(parameters, design[held]))[0]
            errors = (self.points - values[held, None]) / np.ptp(values)
            squares[held] = np.vecdot(chances, errors**2)
        return float(squares.mean())

    def statistics(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the sufficient statistics: T, which multiplies the design, and B.

        For a skewed number, T is its transform and then itself; for another, itself and its square.
        """
        features = self.basis(values)
        if isinstance(self.basis, Indicators):
            return features, features[..., :0]
        features = features.clip(-self.furthest, self.furthest)
        tilts = features[..., ::-1]
        if self.basis.size == 1:
            tilts = np.concatenate([features, features**2 / 2], axis=-1)
        return tilts, np.concatenate([tilts**2, tilts.prod(axis=-1, keepdims=True)], axis=-1)

    def natural(self, parameters: Floats, design: Floats) -> Floats:
        """Return (n, tilts) Γ·z. The parameters are (q,), or (n, q) if each row has its own."""
        m, p, design = (
            self._of_bins[0].shape[1],
            design.shape[1],
            design.clip(-self.furthest, self.furthest),
        )
        slopes = parameters[..., : m * p].reshape(*parameters.shape[:-1], m, p)
        return design @ slopes.T if slopes.ndim == 2 else np.einsum("imp,ip->im", slopes, design)

    @cached_property
    def _of_bins(self) -> tuple[Floats, Floats]:
        return self.statistics(self.points)

    def _logits(self, parameters: Floats, design: Floats) -> Floats:
        tilts, shapes = self._of_bins
        logits: Floats = self.natural(parameters, design) @ tilts.T
        logits += parameters[..., tilts.shape[1] * design.shape[1] :] @ shapes.T + np.log(
            self.counts
        )
        return logits

    def fit(
        self,
        values: Floats,
        design: Floats,
        weights: Floats,
        start: Floats | None,
        rng: np.random.Generator | None,
    ) -> Floats:
        """Return the parameters, for (n,) observed values and an (n, p) design.

        With `rng`, the weights are a bootstrap's, and the parameters a draw.
        """
        log_likelihood, (n, p) = self._log_likelihood(values, design, weights), design.shape
        m, n_shapes = (each.shape[1] for each in self._of_bins)
        prior = np.repeat([_SLOPE_PRECISION, _SHAPE_PRECISION], [m * p, n_shapes])
        if isinstance(self.basis, Scales):
            # The first tilt has about the same effects, so the second is shrunk as rows get few.
            prior[p + 1 : 2 * p] += _SECOND_PRECISION * p**2 / n
        prior *= self.unexplained**2
        start = np.zeros(prior.size) if start is None else start
        parameters = maximize(log_likelihood, start, prior, SETTLED * prior.size)
        if rng is None or isinstance(self.basis, Indicators):
            return parameters
        return _jittered(log_likelihood, parameters, prior + 1e-9 * n, rng)

    def _log_likelihood(self, values: Floats, design: Floats, weights: Floats) -> LogLikelihood:
        (tilts, shapes), (n, p), m = self._of_bins, design.shape, self._of_bins[0].shape[1]
        design = design.clip(-self.furthest, self.furthest)
        both, weighted = np.hstack([tilts, shapes]), design.T * weights
        is_used = self.counts >= 1
        bins = np.flatnonzero(is_used)[np.searchsorted(self.highs[is_used], values)]
        observed = np.append((weighted @ tilts[bins]).T, weights @ shapes[bins])
        constant = weights @ np.log(self.counts)[bins]
        products = (tilts[:, :, None] * both[:, None]).reshape(len(both), -1)

        def log_likelihood(parameters: Floats) -> tuple[float, Derivatives]:
            chances, normalizers = softmax(self._logits(parameters, design))

            def derivatives() -> tuple[Floats, Floats]:
                means = chances @ both
                covariances = (chances @ products).reshape(n, m, -1)
                covariances -= means[:, :m, None] * means[:, None]
                information = np.zeros((parameters.size, parameters.size))
                for a in range(m):
                    with_tilts = covariances[:, a, a:m, None] * design[:, None]
                    information[a * p : (a + 1) * p, a * p :] = np.hstack(
                        [weighted @ with_tilts.reshape(n, -1), weighted @ covariances[:, a, m:]]
                    )
                of_shapes = means[:, m:]
                information[m * p :, m * p :] = (shapes.T * (weights @ chances)) @ shapes
                information[m * p :, m * p :] -= (of_shapes.T * weights) @ of_shapes
                expected = np.append((weighted @ means[:, :m]).T, weights @ of_shapes)
                return observed - expected, np.triu(information) + np.triu(information, 1).T

            return float(observed @ parameters + constant - weights @ normalizers), derivatives

        return log_likelihood

    def draw(self, parameters: Floats, design: Floats, uniform: Floats, ends: Floats) -> Floats:
        """Return the quantiles at (n, m) levels. The parameters are (q,), or (n, q)."""
        chances = softmax(self._logits(parameters, design))[0]
        below, rows = chances.cumsum(axis=1) - chances, np.arange(len(design))[:, None]
        # With each row's number added, one search serves all rows.
        places = np.searchsorted((below + 2 * rows).ravel(), uniform + 2 * rows, "right") - 1
        bins = places - rows * self.points.size
        levels = (uniform - below[rows, bins]) / np.maximum(chances[rows, bins], 1e-300)
        low, point, high = self.lows[bins], self.points[bins], self.highs[bins]
        # Two uniform pieces meet at the bin's point, with the shares that make it the mean.
        share = np.divide(high - point, high - low, out=np.ones(low.shape), where=high > low)
        reach = np.where(levels < share, point - low, high - point)
        piece = np.maximum(np.where(levels < share, share, 1 - share), 1e-12)
        return np.asarray(np.clip(point + (levels - share) / piece * reach, low, high))


def _jittered(
    log_likelihood: LogLikelihood, mode: Floats, prior: Floats, rng: np.random.Generator
) -> Floats:
    """Add a normal error, and shorten it until the likelihood is about quadratic along it.

    Near separation, as where some rows hold only zeros, the likelihood ends in a cliff.
    """
    most, derivatives = log_likelihood(mode)
    gradient, information = derivatives()
    root = np.linalg.cholesky(information + np.diag(prior))
    step = _UNSEEN * np.linalg.solve(root.T, rng.standard_normal(mode.size))
    while most + gradient @ step - log_likelihood(mode + step)[0] > step @ information @ step + 0.1:
        step /= 2
    return np.asarray(mode + step)


def _first_of_each_bin(features: Floats, counts: Ints) -> Ints:
    """Bins are narrow both in rank and on each scale. A common value has a bin of its own."""
    ranks = (counts.cumsum() - counts / 2) / counts.sum()
    positions = ranks + ((features - features[0]) / np.ptp(features, axis=0)).mean(axis=1)
    is_atom = counts > max(counts.sum() / _BINS, 1)
    begins = (np.diff(np.floor(positions * _BINS / 2)) > 0) | is_atom[1:] | is_atom[:-1]
    return np.flatnonzero(np.append(True, begins))


def _tail(ordered: Floats, ends: Floats) -> Floats:
    """Return (4, bins) the lows, points, highs and counts beyond the last of some values.

    The cells that are missing may hold the extremes. A last value that repeats is a ceiling.
    """
    last = ordered[-_TAIL_CELLS - 1 :]
    excess = (last[1:] - last[0]).mean() * (last[-1] != last[-3:][0])
    edges = np.clip(last[-1] + excess * _TAIL_EDGES, *ends)
    lows, highs = np.sort([edges[:-1], edges[1:]], axis=0)
    return np.array([lows, (lows + highs) / 2, highs, _TAIL_COUNTS])[:, highs > lows]
