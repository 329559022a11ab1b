"""Which columns a prediction depends on."""

from typing import Protocol

import numpy as np

from rankfill._base.scaling import binary_unit
from rankfill._base.types import Floats
from rankfill._distribution.model import LowRankModel
from rankfill._supervised.kernel.surface import Surface


class _Curve(Protocol):
    @property
    def surface(self) -> Surface: ...
    @property
    def weight(self) -> float: ...


def importances(model: LowRankModel, slopes: Floats, curve: _Curve | None) -> Floats:
    """Return (d,) shares of the root mean squared slopes, in a blend of a line and a curve.

    The line has (outputs, expanded) `slopes`.
    """
    effects = model.coding.working_slopes(slopes) * model.units.scale
    shares = _shares(model, ((effects / binary_unit(np.abs(effects).max())) ** 2).sum(axis=0))
    if curve is None:
        return shares
    surface = curve.surface
    squares = model.units.widen(surface.coordinates.by_column(surface.steepness))
    return shares + curve.weight * (_shares(model, squares) - shares)


def _shares(model: LowRankModel, squares: Floats) -> Floats:
    sizes = np.sqrt(model.coding.summed(squares[None])[0])
    shares: Floats = sizes / (sizes.sum() or 1.0)
    return shares
