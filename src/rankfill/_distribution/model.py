"""A fitted model of a table: a factor model, and the parts that the stages have added to it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.calibration import Calibration
from rankfill._distribution.filled_rows import FillBounds
from rankfill._distribution.labels import LabelBlend
from rankfill._factor.model import FactorModel
from rankfill._table import Block, Observed
from rankfill._table.kinds import Coding
from rankfill._table.units import Units

if TYPE_CHECKING:
    from rankfill._distribution.standardized import Distribution


class Part:
    """What a stage leaves in a model, as a frozen dataclass. Each default changes nothing.

    New rows meet the methods in this order.
    """

    def with_context(
        self, table: Observed, model: "LowRankModel", draws: range, seed: int
    ) -> Observed:
        """Give each row of a table what the other rows say of it, also for these `draws`."""
        return table

    def cleaned(self, block: Block, model: "LowRankModel") -> Block:
        """Change a block that is in the table's units."""
        return block

    def observed(self, working: Block, given: Block, model: "LowRankModel") -> Block:
        """Change the standardised form of the `given` block."""
        return working

    def wrap(self, below: "Distribution") -> "Distribution":
        """Return the distribution of the rows, from that of the earlier parts."""
        return below

    def redrawn(self, number: int, rng: np.random.Generator) -> Self:
        """Return the part with its parameters drawn from their posterior, for one imputed table."""
        return self


class Constraint(Part, ABC):
    """A part that ties the values of a row to each other, in the table's units."""

    @abstractmethod
    def enforced(self, values: Floats, rows: "Distribution", *, rounded: bool) -> Floats:
        """Move the holes among (n, d) fills or draws. If `rounded`, to possible values."""

    @abstractmethod
    def narrowed(self, ends: Floats, fills: Floats, rows: "Distribution", level: float) -> Floats:
        """Return the (2, n, d) `ends` of intervals, given the fills that it has moved."""


AnyPart = TypeVar("AnyPart", bound=Part)


@dataclass(frozen=True, eq=False)
class LowRankModel:
    """It holds no row of the table."""

    coding: Coding
    units: Units
    """Of the working columns."""
    factors: FactorModel
    calibration: Calibration = field(default_factory=Calibration)
    labels: LabelBlend = field(default_factory=LabelBlend)
    parts: list[Part] = field(default_factory=list)
    row_noise: bool = True
    """Whether a row that contradicts the model gets a larger noise. Files of format 1 lack that."""
    bounds_linear: bool = False
    """Whether linear functions of a row take its fills within their columns' bounds."""

    def part(self, kind: type[AnyPart]) -> AnyPart | None:
        """Return the first part of some class, if there is one."""
        return next((part for part in self.parts if isinstance(part, kind)), None)

    def with_part(self, part: Part) -> Self:
        """Add a part. It takes the place of one of the same class."""
        if self.part(type(part)) is None:
            return replace(self, parts=[*self.parts, part])
        return replace(self, parts=[part if type(old) is type(part) else old for old in self.parts])

    def working_rows(self, block: Block, *, cleans: bool = True) -> Block:
        """Return a table's block as the factor model takes it, or with no cell set aside."""
        cleaned = block
        for part in self.parts if cleans else ():
            cleaned = part.cleaned(cleaned, self)
        working = self.units.standardize(self.coding.encode(cleaned))
        for part in self.parts:
            working = part.observed(working, block, self)
        return working

    def with_context(self, table: Observed, draws: range = range(0), seed: int = 0) -> Observed:
        """Return a table as `ask` takes it: each row with what the others say of it."""
        for part in self.parts:
            table = part.with_context(table, self, draws, seed)
        return table

    @property
    def sources(self) -> Ints:
        """(modelled,) the table's column that each comes from."""
        return self.coding.sources[self.units.modelled]

    @property
    def are_numbers(self) -> Bools:
        """(modelled,) which are no contrasts of a category, an angle or a date."""
        return ~self.coding.are_contrasts[self.units.modelled]

    def restored(self, values: Floats) -> Floats:
        """Turn (..., modelled) standardised values into (..., d) numbers on their working scale."""
        return self.coding.numbers(self.units.restore(values))

    def restored_spreads(self, spreads: Floats) -> Floats:
        """Do the same for standard deviations."""
        return self.coding.numbers(self.units.restore_spreads(spreads))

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
        """(d,) the means in the table's units; NaN for a category, and an angle's direction."""
        coding, spreads = self.coding, self.restored_spreads(self.factors.marginal_variance**0.5)
        means = coding.transforms.means(coding.numbers(self.working_mean), coding.columns, spreads)
        means = np.where(coding.are_categories, np.nan, means)
        means[coding.angles] = coding.directions(self.working_mean)
        return coding.with_dates(means, self.working_mean)

    @property
    def noise(self) -> Floats:
        """(d,) the noise's standard deviation at a typical value; NaN for a coded column."""
        coding, noise = self.coding, self.restored_spreads(np.sqrt(self.factors.noise))
        noise = coding.transforms.table_noise(noise, coding.numbers(self.units.shift))
        return np.where(coding.are_coded, np.nan, noise)
