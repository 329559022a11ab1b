"""A fitted model of a table."""

from dataclasses import dataclass, field

import numpy as np

from rankfill._model.calibration import Calibration
from rankfill._model.factor import FactorModel
from rankfill._model.units import Units
from rankfill._types import Floats


@dataclass(frozen=True, eq=False)
class LowRankModel:
    """A factor model with its units, and the corrections that held-out data make to it."""

    units: Units
    factors: FactorModel
    calibration: Calibration = field(default_factory=Calibration)
    row_noise: bool = True
    """Whether a row that contradicts the model gets a larger noise of its own."""

    @property
    def mean(self) -> Floats:
        """(d,) the column means."""
        return self.units.restore(self.factors.weights[:, -1])

    @property
    def noise(self) -> Floats:
        """(d,) the noise's standard deviation."""
        return self.units.restore_spreads(np.sqrt(self.factors.noise))
