"""What predicts numbers for new rows, and gives their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from scipy import special

from rankfill._base.types import Floats, Ints
from rankfill._distribution.calibration import ErrorDistribution, wandering
from rankfill._distribution.filled_rows import FilledRows
from rankfill._distribution.predictive import Predictive
from rankfill._supervised.blend import Blend
from rankfill._supervised.explanation import adding_up, contributions

# Factors of the holes' variance, and shares of the held-out errors' variance, that are tried.
_HOLE_FACTORS, _BASE_SHARES = np.geomspace(0.1, 10, 21), np.geomspace(1e-3, 1.5, 41)
# The prior's standard deviation of the logarithm of that factor, which the model says is 1.
_PRIOR_SPREAD = 0.5
# A held-out stretch has known times on both sides, and a later one on one side only.
_ONE_SIDED = 2.0


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """A standardised target's error has the variance `base` + `hole_factor`·(that from holes)."""

    base: float
    hole_factor: float
    distribution: ErrorDistribution
    drift: float = 0.0
    """In time order, `drift`·`wandering` is added for a row beyond the times of the fit."""

    def drifting(self, residuals: Floats, stretches: Ints) -> Self:
        """Take the bias of each held-out stretch of time for a step of a random walk."""
        counts = np.bincount(stretches)
        if not (counts > 0).sum() > 1 or not 0 < self.base < np.inf:
            return self
        biases = np.bincount(stretches, residuals)[stretches] / counts[stretches]
        n_stretches = int(np.count_nonzero(counts))
        by_chance = np.sum((residuals - biases) ** 2) / max(residuals.size - n_stretches, 1)
        excess = max(float(np.mean(biases**2) - by_chance * n_stretches / residuals.size), 0.0)
        return replace(
            self, drift=float(_ONE_SIDED * n_stretches * excess / self.distribution.rms**2)
        )

    @classmethod
    def of(cls, residuals: Floats, hole_variances: Floats, groups: Ints, weights: Floats) -> Self:
        """Split the variance of held-out errors between the holes and the rest."""
        total = float(np.average(residuals**2, weights=weights)) if residuals.size > 1 else np.inf
        if total in (0, np.inf):
            return cls(total, 1.0, ErrorDistribution())
        from_holes = np.outer(_HOLE_FACTORS, hole_variances)
        by_share = (total * share + from_holes for share in _BASE_SHARES)
        weights = weights * weights.sum() / (weights @ weights)
        deviances = np.array([(residuals**2 / v + np.log(v)) @ weights for v in by_share])
        deviances += (np.log(_HOLE_FACTORS) / _PRIOR_SPREAD) ** 2
        i, j = np.unravel_index(np.argmin(deviances), deviances.shape)
        base = float(total * _BASE_SHARES[i])
        distribution = ErrorDistribution.of(
            residuals / np.sqrt(base + from_holes[j]), groups, weights
        )
        return cls(base, float(_HOLE_FACTORS[j]), distribution)


@dataclass(frozen=True, eq=False)
class Leverage:
    """A row with the scores z has the leverage h = Σ z²/(s + α), and the variance σ²(1 + h)."""

    axes: Annotated[Floats, "modelled regressors"]
    precisions: Annotated[Floats, "targets regressors"]
    """Each 1/(s + α)."""
    usual: Annotated[Floats, "targets"]
    """The leverage of a held-out row, which the measured errors already include."""
    variances: Annotated[Floats, "targets"]
    """Each σ², of the standardised targets."""

    @classmethod
    def of(
        cls, axes: Floats, squares: Floats, alphas: Floats, counts: Floats, mean_squares: Floats
    ) -> Self:
        """From the scores' (t, k) sums of `squares` over `counts` rows, and the held-out errors."""
        lifted = squares + alphas[:, None]
        precisions = np.divide(1, lifted, out=np.zeros(lifted.shape), where=lifted > 0)
        dof = (squares * precisions).sum(axis=1)
        usual = dof / np.maximum(counts - dof, 1)
        return cls(axes.copy(), precisions, usual, mean_squares / (1 + usual))

    def added(self, rows: Predictive) -> Floats:
        """Return (n, t) the variance beyond a usual row's."""
        scores = FilledRows(rows.posterior(), rows.model.linear_bounds).times(self.axes)
        return np.maximum(scores**2 @ self.precisions.T - self.usual, 0) * self.variances


def joined_outputs(blends: Sequence[Blend], rows: Predictive) -> Floats:
    """Return (n, 3, t) `Blend.outputs` for each target."""
    return np.concatenate([blend.outputs(rows) for blend in blends], axis=2)


@dataclass(frozen=True, eq=False)
class Predictor:
    """Its blends predict the targets on their working scale, less `shifts` and over `units`."""

    blends: list[Blend]
    shifts: Annotated[Floats, "targets"]
    units: Annotated[Floats, "targets"]
    errors: list[ErrorModel]
    leverage: Leverage | None
    floors: Annotated[Floats, "targets"]
    """What takes the place of a prediction of zero or less; NaN where those are possible."""
    are_logs: bool

    @property
    def is_linear(self) -> bool:
        """Whether every blend is."""
        return all(blend.is_linear for blend in self.blends)

    @property
    def slopes(self) -> Floats:
        """(t, expanded) those of the linear models, on the working scale."""
        return np.vstack([blend.linear.slopes for blend in self.blends]) * self.units[:, None]

    @property
    def at_mean(self) -> Floats:
        """(t,) what those predict for a row at the model's mean."""
        return np.hstack([blend.linear.at_mean for blend in self.blends]) * self.units + self.shifts

    def predictions(self, rows: Predictive) -> Floats:
        """Return (n, t) in the targets' own units."""
        if self.is_linear and not self.are_logs:
            return self.floored(rows.linear(self.slopes, self.at_mean))
        outputs = joined_outputs([blend.pruned() for blend in self.blends], rows)
        # Not knowing the relation far from the data is no reason to predict more there.
        return self.means(self.floored(outputs[:, 0] * self.units + self.shifts), outputs[:, 1])

    def explained(self, rows: Predictive) -> Floats:
        """Return (n, 1 + d, t) the base, and each column's contribution to the `predictions`."""
        pairs = [contributions(blend.pruned(), rows) for blend in self.blends]
        bases, parts = (np.concatenate(each, axis=-1) for each in zip(*pairs, strict=True))
        base = self.means(self.floored(bases * self.units + self.shifts), 0 * bases)
        parts, predicted = parts * self.units, self.predictions(rows)
        if self.are_logs:
            # The slope of the exponential between the two, which is their logarithmic mean.
            parts *= (base * special.exprel(np.log(predicted / base)))[:, None]
        return adding_up(parts, base, predicted, rows)

    def intervals(self, rows: Predictive, level: float) -> Floats:
        """Return (n, 2, t) their ends."""
        values, from_holes, from_distance = joined_outputs(self.blends, rows).swapaxes(0, 1)
        from_distance += self.leverage.added(rows) if self.leverage else 0
        from_distance += np.outer(wandering(rows.horizons()), [each.drift for each in self.errors])
        reach = self.spreads(from_holes, from_distance)
        reach *= [errors.distribution.half_width(level) for errors in self.errors]
        # The interval moves up with the prediction, or it could shrink to a point.
        middles = self.floored(values * self.units + self.shifts)
        lower = np.maximum(middles - reach, np.where(np.isnan(self.floors), -np.inf, 0))
        return self.unlogged(np.stack([lower, middles + reach], axis=1))

    def floored(self, values: Floats) -> Floats:
        """Return (n, t) values, with none negative for a target that never is."""
        return np.where((values <= 0) & ~np.isnan(self.floors), self.floors, values)

    def spreads(self, hole_variances: Floats, added: Floats | float = 0.0) -> Floats:
        """Return (n, t) the standard deviations of the errors, on the working scale."""
        bases, factors = np.array([[errors.base, errors.hole_factor] for errors in self.errors]).T
        spreads: Floats = self.units * np.sqrt(bases + factors * hole_variances + added)
        return spreads

    def means(self, middles: Floats, hole_variances: Floats) -> Floats:
        """Return (n, t) the targets' means. Predicted logarithms give those of a lognormal."""
        if not self.are_logs:
            return middles
        spreads = np.nan_to_num(self.spreads(hole_variances), posinf=0.0)
        spreads *= [errors.distribution.rms for errors in self.errors]
        return self.unlogged(middles + spreads**2 / 2)

    def unlogged(self, values: Floats) -> Floats:
        """Undo any logarithm, but stay within the range of a float."""
        return np.exp(np.clip(values, -700, 700)) if self.are_logs else values
