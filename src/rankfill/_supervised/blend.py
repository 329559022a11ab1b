"""What predicts one number or all classes: a linear model, and other learners blended into it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, NamedTuple, Self

import numpy as np

from rankfill._base.scaling import binary_unit
from rankfill._base.types import Floats
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.predictive import Predictive
from rankfill._supervised.calibration import LogitCalibration
from rankfill._supervised.missingness import MissingnessEffects


class Parts(NamedTuple):
    """A learner's outputs for some rows, as a sum."""

    base: Floats
    """(outputs,)"""
    values: Floats
    """(n, modelled, outputs) what each cell of the filled row adds."""
    missingness: Floats
    """(n, d, outputs) what it adds that a column is missing, or that it is not."""

    @classmethod
    def none(cls, rows: Predictive, base: Floats) -> Self:
        """Return parts that are all zero."""
        n, widths = rows.block.n_rows, (rows.working.n_columns, rows.block.n_columns)
        return cls(base, *(np.zeros((n, width, base.size)) for width in widths))


class Learner(ABC):
    """A fitted function of the filled row. A subclass that is a dataclass can be saved."""

    knows_distance: ClassVar[bool] = False
    """Whether it gives a variance for a row's distance from the data."""

    @abstractmethod
    def outputs(self, rows: Predictive) -> Floats:
        """Return (n, 3, outputs) a standardised number or centred logits, and two variances.

        The first comes from the row's holes, and the second from its distance from the data.
        """

    def trust(self, rows: Predictive) -> Floats:
        """Return (n, 1) the share of its weight that it keeps in each row."""
        return np.ones((rows.block.n_rows, 1))

    def outputs_and_trust(self, rows: Predictive) -> Floats:
        """Return (n, 4, outputs) both."""
        outputs = self.outputs(rows)
        return np.insert(outputs, 3, self.trust(rows), axis=1)

    @abstractmethod
    def parts(self, rows: Predictive) -> Parts:
        """Share the outputs out among the columns."""

    @abstractmethod
    def squared_slopes(self, model: LowRankModel) -> Floats:
        """Return (working,) their means for each standardised column, up to a common factor."""


@dataclass(frozen=True, eq=False)
class LinearModel(Learner):
    """Linear in the filled row, on its working scales."""

    slopes: Annotated[Floats, "outputs expanded"]
    at_mean: Annotated[Floats, "outputs"]

    @classmethod
    def on_axes(cls, model: LowRankModel, axes: Floats, coefficients: Floats) -> Self:
        """Take (m + 1, outputs) slopes on (modelled, m) axes, with the intercepts last."""
        slopes = model.units.restore_slopes((axes @ coefficients[:-1]).T)
        return cls(model.coding.expanded_slopes(slopes), coefficients[-1])

    def outputs(self, rows: Predictive) -> Floats:
        """See `Learner`."""
        outputs = np.zeros((rows.block.n_rows, 3, self.at_mean.size))
        outputs[:, 0] = rows.linear(self.slopes, self.at_mean)
        for output, slopes in enumerate(rows.standardized_slopes(self.slopes).T):
            outputs[:, 1, output] = rows.hole_variances(slopes)
        return outputs

    def parts(self, rows: Predictive) -> Parts:
        """See `Learner`."""
        centred = rows.fills[:, 0] - rows.model.factors.weights[:, -1]
        values = centred[..., None] * rows.standardized_slopes(self.slopes)
        return Parts.none(rows, self.at_mean)._replace(values=values)

    def squared_slopes(self, model: LowRankModel) -> Floats:
        """See `Learner`."""
        slopes = model.coding.working_slopes(self.slopes) * model.units.scale
        squares: Floats = ((slopes / binary_unit(np.abs(slopes).max())) ** 2).sum(axis=0)
        return squares


@dataclass(frozen=True, eq=False)
class Member:
    """A learner in a blend."""

    learner: Learner
    calibration: LogitCalibration | None = None
    weight: float = 1.0
    """Its share beside the blend of the members before it."""

    def calibrated(self, outputs: Floats, offsets: Floats | float) -> Floats:
        """Add offsets to its learner's outputs, and put probabilities in the place of logits."""
        if self.calibration:
            outputs[:, 0] = self.calibration.probabilities(outputs, offsets)
        else:
            outputs[:, 0] += offsets
        return outputs


@dataclass(frozen=True, eq=False)
class Blend:
    """A weighted mean of predictions. Its first member is linear."""

    members: list[Member]
    missingness: MissingnessEffects | None = None

    @property
    def is_consistent(self) -> bool:
        """Whether the first member is indeed linear."""
        return bool(self.members) and isinstance(self.members[0].learner, LinearModel)

    @property
    def linear(self) -> LinearModel:
        """The first member's learner."""
        assert isinstance(self.members[0].learner, LinearModel)
        return self.members[0].learner

    @property
    def has_curves(self) -> bool:
        """Whether any other member has a share."""
        return any(member.weight for member in self.members[1:])

    @property
    def is_linear(self) -> bool:
        """Whether it is its first member."""
        return not (self.has_curves or self.missingness)

    def pruned(self) -> "Blend":
        """Drop the members without a share, which only know what rows are far from the data."""
        return replace(self, members=[member for member in self.members if member.weight])

    def outputs(self, rows: Predictive) -> Floats:
        """Return predictions, with the two variances of `Learner.outputs`."""
        offsets = self.missingness.offsets(rows) if self.missingness else 0.0
        blend, *others = (m.calibrated(m.learner.outputs(rows), offsets) for m in self.members)
        for member, outputs in zip(self.members[1:], others, strict=True):
            weights = member.weight * member.learner.trust(rows)[:, None]
            blend[:, :2] += weights * (outputs[:, :2] - blend[:, :2])
            blend[:, 2] += outputs[:, 2]
        return blend

    def importances(self, model: LowRankModel) -> Floats:
        """Return (d,) each column's share of the root mean squared slopes."""
        shares = np.zeros(model.coding.columns.size)
        for member in self.members:
            sizes = np.sqrt(model.coding.summed(member.learner.squared_slopes(model)[None])[0])
            shares += member.weight * (sizes / (sizes.sum() or 1.0) - shares)
        return self.missingness.importances(shares) if self.missingness else shares
