"""A quick linear regression of the targets, on which dates and identifiers are tried."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._components import regression_axes
from rankfill._numerics.ridge import RidgePath
from rankfill._supervised.loss import PENALTIES
from rankfill._supervised.regression.moments import first_width, scores_of
from rankfill._supervised.ridge_trial import standardized
from rankfill._table import Block
from rankfill._table.sampling import are_sampled
from rankfill._validation.fit import Fit

# Each of thousands of labels needs its rows, so the sample is far larger than other trials'.
_CELLS = 2**23
# Targets are winsorised at one more width of the range between these quantiles, against typos.
_BULK = 0.005, 0.995


@dataclass(frozen=True, eq=False)
class LinearTrial:
    """Some rows that have a target."""

    rows: Ints
    scores: Floats
    """(n, m) of the filled rows, on their principal axes."""
    targets: Floats
    """(n, outputs) standardised numbers, or indicators of classes."""
    are_known: Bools
    weights: Floats
    """(n,) they add up to the effective sample size."""

    @classmethod
    def of(cls, fit: Fit, y: Any, *, are_classes: bool, without: Ints | None = None) -> Self:
        """Sample a table with (n, t) targets or codes. Some working columns may be left out."""
        width, scaled = first_width(fit), replace(fit, divisors=fit.model.units.scale)
        axes = regression_axes(scaled, None, width).vectors[:, :width]
        if without is not None:
            axes[np.isin(np.flatnonzero(fit.model.units.modelled), without)] = 0
        chance = _CELLS / fit.table.n_rows / (axes.shape[1] + y.shape[1])
        parts = fit.table.with_targets(y).sum(
            _sampled, chance, fit.folds.seed, fit.model.factors, axes
        )
        rows, scores, targets = map(np.concatenate, zip(*parts, strict=True))
        if are_classes:
            classes = np.unique(targets)
            targets = 1.0 * (targets == classes[int(classes.size == 2) :])
        are_known = ~np.isnan(targets)
        if not are_classes:
            low, middle, high = np.nanquantile(targets, [_BULK[0], 0.5, _BULK[1]], axis=0)
            reach = np.where(high > low, high - low, np.inf)
            targets = np.where(are_known, targets.clip(low - reach, high + reach), middle)
            targets = standardized(targets)
        return cls(rows, scores, targets, are_known, fit.raw.weights_of(rows) * fit.raw.efficiency)

    def losses(self, residuals: Floats) -> Floats:
        """Return (n,) the weighted squares of (n, outputs) residuals."""
        return np.asarray(self.weights * (self.are_known * residuals**2).sum(axis=1))


class Ridge:
    """Regresses anything on (n, m) features with (n,) weights, at a penalty that GCV chooses."""

    def __init__(self, features: Floats, weights: Floats) -> None:
        self.n_rows = float(weights.sum()) or 1.0
        self.shares = weights / self.n_rows
        self.features = features - self.shares @ features
        gram = self.features.T * self.shares @ self.features
        self.path = RidgePath.of_sums(gram, gram[:, :0], 0.0)

    def slopes(self, targets: Floats) -> Floats:
        """Return (m, t) for (n, t) targets."""
        targets = targets - self.shares @ targets
        products = self.path.axes.T @ (self.features.T @ (targets * self.shares[:, None]))
        path = replace(self.path, products=products, total=float(np.sum(self.shares @ targets**2)))
        falling = PENALTIES[::-1] * path.squares.max(initial=0) * 100
        return path.slopes(falling[path.gcv_errors(falling, self.n_rows).argmin()])

    def fitted(self, targets: Floats) -> Floats:
        """Return (n, t) the predictions for all rows."""
        return self.features @ self.slopes(targets) + self.shares @ targets


def _sampled(block: Block, chance: float, seed: int, *axes: Any) -> list[tuple[Any, Any, Any]]:
    assert block.targets is not None
    taken = are_sampled(block.rows, chance, seed) & ~np.isnan(block.targets).all(axis=1)
    block = block.take_rows(taken)
    return [(block.rows, scores_of(block, *axes), block.targets)]
