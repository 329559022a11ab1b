"""A fitted model of a table."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from rankfill._base.types import Floats
from rankfill._distribution.calibration import Calibration
from rankfill._distribution.dynamics import Dynamics
from rankfill._distribution.filled_rows import FillBounds
from rankfill._distribution.hole_curve import MissingnessCurve
from rankfill._distribution.labels import LabelBlend
from rankfill._distribution.local import LocalCorrection
from rankfill._distribution.relations import Relations
from rankfill._distribution.screen import Detector
from rankfill._factor.model import FactorModel
from rankfill._table import Block
from rankfill._table.kinds import Coding
from rankfill._table.units import Units


@dataclass(frozen=True, eq=False)
class LowRankModel:
    """A factor model with its columns, and the corrections that held-out data make to it."""

    coding: Coding
    units: Units
    """Of the working columns."""
    factors: FactorModel
    calibration: Calibration = field(default_factory=Calibration)
    labels: LabelBlend = field(default_factory=LabelBlend)
    row_noise: bool = True
    """Whether a row that contradicts the model gets a larger noise of its own."""
    bounds_linear: bool = False
    """Whether linear functions of a row take its fills within their columns' bounds."""
    screen: Detector | None = None
    screens: bool = False
    """Whether the screen's wrong cells count as holes. If not, it only serves `diagnose`."""
    hole_curve: MissingnessCurve | None = None
    local: LocalCorrection | None = None
    dynamics: Dynamics | None = None
    relations: Relations | None = None

    @classmethod
    def of_screen(cls, screen: Detector, coding: Coding) -> Self:
        """Return a screen's own rough model, for a table with this `coding`."""
        coding = replace(coding, scales=screen.scales)
        return cls(coding, screen.units, screen.factors, screen=screen, screens=True)

    def working_rows(self, block: Block) -> Block:
        """Return a table's block as the factor model takes it."""
        wrong = None
        if self.screen and self.screens:
            wrong = self.screen.set_aside(block, self.coding)
        working = self.units.standardize(
            self.coding.encode(block.without(*wrong) if wrong else block)
        )
        if self.hole_curve is None:
            return working
        working = self.hole_curve.standardized(self.units).applied(working)
        return (
            working.without(*self.units.among_modelled(wrong[0], self.coding.firsts[wrong[1]]))
            if wrong
            else working
        )

    @property
    def linear_bounds(self) -> FillBounds | None:
        """Those bounds, if they are used."""
        return FillBounds.of(self.coding, self.units) if self.bounds_linear else None

    @property
    def working_mean(self) -> Floats:
        """(working,) the means of the working columns."""
        return self.units.restore(self.factors.weights[:, -1])

    @property
    def expanded_mean(self) -> Floats:
        """(expanded,) the same, with each label's share."""
        return self.coding.expanded_rows(self.working_mean)

    @property
    def mean(self) -> Floats:
        """(d,) the means in the table's units; NaN for a category."""
        coding, spreads = (
            self.coding,
            self.units.restore_spreads(self.factors.marginal_variance**0.5),
        )
        middles, spreads = coding.numbers(self.working_mean), coding.numbers(spreads)
        means = coding.scales.means(middles, coding.columns, spreads)
        return np.where(coding.are_categories, np.nan, means)

    @property
    def noise(self) -> Floats:
        """(d,) the noise's standard deviation at a typical value; NaN for a category."""
        coding = self.coding
        noise = coding.numbers(self.units.restore_spreads(np.sqrt(self.factors.noise)))
        noise = coding.scales.own_noise(noise, coding.numbers(self.units.shift))
        return np.where(coding.are_categories, np.nan, noise)
