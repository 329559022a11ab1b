"""Find the training targets that are far from their held-out predictions."""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from scipy import special

from rankfill._base.types import Bools, Floats, Ints

_FEWEST_TARGETS = 10
# The number of a table's targets that normal errors would name by chance.
_FALSE_ALARMS = 0.05
_NORMAL_QUARTILE = float(special.ndtri(0.875))
# Errors below this share of the target's spread are rounding.
_LEAST_ERROR = 1e-6


@dataclass(frozen=True, eq=False)
class UnusualTargets:
    """Each field has one entry for each such value, in the order of the rows."""

    rows: Annotated[Ints, "far"] = field(default_factory=lambda: np.empty(0, np.intp))
    targets: Annotated[Ints, "far"] = field(default_factory=lambda: np.empty(0, np.intp))
    observed: Annotated[Floats, "far"] = field(default_factory=lambda: np.empty(0))
    predicted: Annotated[Floats, "far"] = field(default_factory=lambda: np.empty(0))
    distances: Annotated[Floats, "far"] = field(default_factory=lambda: np.empty(0))
    """In standard deviations of an ordinary row's error."""

    @classmethod
    def of(cls, far: Floats, shift: Floats, scale: Floats) -> "UnusualTargets":
        """Take what `far_targets` found of standardised targets."""
        far = far[:, np.lexsort((far[1], far[0]))]
        rows, targets = far[:2].astype(np.intp)
        observed, predicted = far[2:4] * scale[targets] + shift[targets]
        return cls(rows, targets, observed, predicted, far[4])

    def take(self, chosen: Bools | Ints) -> "UnusualTargets":
        """Return some of them."""
        return UnusualTargets(*(field[chosen] for field in vars(self).values()))

    def joined(self, others: "UnusualTargets") -> "UnusualTargets":
        """Return these and some others."""
        pairs = zip(vars(self).values(), vars(others).values(), strict=True)
        both = UnusualTargets(*map(np.concatenate, pairs))
        return both.take(np.lexsort((both.targets, both.rows)))


def ordinary_variances(misses: Floats, from_holes: Floats) -> Floats:
    """Return (t,) the errors' variance less the holes', which a few wrong targets do not change.

    It is the one under which three quarters of the (rows, t) misses are as small as normal ones.
    """
    variances = np.full(misses.shape[1], np.inf)
    for target in np.flatnonzero(np.isfinite(misses).sum(axis=0) >= _FEWEST_TARGETS):
        squares = (misses[:, target] / _NORMAL_QUARTILE) ** 2
        needed, total = np.nanquantile([squares - from_holes[:, target], squares], 0.75, axis=1)
        variances[target] = max(needed, total / 4, _LEAST_ERROR**2)
    return variances


def least_distances(counts: Floats) -> Floats:
    """Return (t,) how far off an unusual target is. Student's law allows for a small table."""
    distances: Floats = -special.stdtrit(counts / 2 + 1, _FALSE_ALARMS / (2 * counts.sum()))
    return distances


def far_targets(rows: Ints, figures: Floats, variances: Floats, least: Floats) -> Floats:
    """Return the fields of `UnusualTargets`, from (rows, t, 3) figures of `held_predictions`."""
    observed, predicted, from_holes = figures.transpose(2, 0, 1)
    distances = np.abs(observed - predicted) / np.sqrt(variances + from_holes)
    far = np.nonzero(distances > least)
    return np.array([rows[far[0]], far[1], observed[far], predicted[far], distances[far]])
