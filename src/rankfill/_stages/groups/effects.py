"""The predictive distribution of rows, given the other rows of their groups."""

from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np
from scipy import special

from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.calibration import ErrorDistribution
from rankfill._distribution.model import LowRankModel, Part
from rankfill._distribution.standardized import Distribution, Draw
from rankfill._stages.groups.covariates import hole_moments, left_out
from rankfill._stages.groups.intercepts import Cells, RandomIntercepts
from rankfill._stages.groups.pooling import Pooling
from rankfill._table import Block, Observed, uniform_hash
from rankfill._table.by_group import by_group
from rankfill._table.kinds import Category

# A linear probability can be negative, so it stays above this part of its class's share.
_LEAST_RATIO = 1e-3


class _Effects(NamedTuple):
    """A block's `context`."""

    groups: Ints
    """Of all rows of the table; −1 where a row stands alone."""
    means: Floats
    variances: Floats
    """(groups, chosen) of the posterior."""
    pooled: Floats | None
    """The `Pooling.means`, if any column uses them."""


@dataclass(frozen=True, eq=False)
class GroupEffects(Part):
    """It holds no group. The effects are estimated from the rows that are to be filled."""

    chosen: Annotated[Bools, "modelled"]
    by_hiding: Annotated[Bools, "columns"]
    """As `left_out` takes it."""
    intercepts: RandomIntercepts
    errors: ErrorDistribution
    pooling: Pooling
    are_shifted: Annotated[Bools, "grouped"]
    """The columns whose covariate takes the `Pooling.shifts`."""

    @property
    def is_consistent(self) -> bool:
        """Whether there is a model for each chosen column."""
        return bool(self.chosen.sum() == self.intercepts.slope.size)

    def with_context(
        self, table: Observed, model: LowRankModel, draws: range, seed: int
    ) -> Observed:
        if table.groups is None:
            return table
        pooled = self.pooling.means(table, model) if self.are_shifted.any() else None
        sums = by_group(table, np.add, _terms, model, self, table.groups, pooled)
        effects = _Effects(table.groups, *self.intercepts.effects(sums), pooled)
        return table.apply(_with_effects, effects)

    def shifts(
        self, working: Block, model: LowRankModel, groups: Ints, pooled: Floats | None
    ) -> Floats | float:
        """Return (n, chosen) what the groups' means add to the covariates of some rows."""
        if pooled is None:
            return 0.0
        shifts = self.pooling.shifts(working, model, pooled[groups[working.rows]])
        return shifts[:, self.chosen] * self.are_shifted

    def wrap(self, below: Distribution) -> Distribution:
        effects = below.block.context
        return _Grouped(below, self, effects) if isinstance(effects, _Effects) else below


def _terms(
    block: Block, model: LowRankModel, part: GroupEffects, groups: Ints, pooled: Floats | None
) -> Floats:
    figures = left_out(block, model, part.chosen, part.by_hiding)
    figures[:, 1] += part.shifts(model.working_rows(block), model, groups, pooled)
    return part.intercepts.terms(Cells(*figures.swapaxes(0, 1)))


def _with_effects(block: Block, effects: _Effects) -> Block:
    return replace(block, context=effects)


class _Moments(NamedTuple):
    """Each is (n, chosen)."""

    means: Floats
    noise: Floats
    """The variance that is left once the group's effect is known."""
    offsets: Floats
    """A mean is this plus the slope times the row's own prediction."""


class _Grouped(Distribution):
    def __init__(self, below: Distribution, part: GroupEffects, effects: _Effects) -> None:
        super().__init__(below)
        self.part, self.groups = part, effects.groups[self.block.rows]
        self.effect_means, self.effect_variances = (
            effects.means[self.groups],
            effects.variances[self.groups],
        )
        self.effects = effects
        # A censored cell keeps the distribution that respects its limit.
        bounded = self.working.take_columns(part.chosen).to_dense().are_bounded
        self._are_ours = (self.groups >= 0)[:, None] & ~bounded
        self._known: _Moments | None = None

    def _moments(self) -> _Moments:
        if self._known is None:
            part, slope, effects = self.part, self.part.intercepts.slope, self.effects
            means, variances = (each[:, part.chosen] for each in hole_moments(self.below))
            shifts = part.shifts(self.working, self.model, effects.groups, effects.pooled)
            centres = self.model.factors.weights[part.chosen, -1]
            offsets = centres + slope * (shifts - centres) + self.effect_means
            noise = part.intercepts.noise(variances)
            self._known = _Moments(offsets + slope * means, noise, offsets)
        return self._known

    def _variances(self) -> Floats:
        return self._moments().noise + self.effect_variances

    def _over(self, theirs: Floats, ours: Floats | float) -> Floats:
        """Put (n, chosen) figures in their places among (n, modelled) ones."""
        merged, chosen = np.array(theirs), self.part.chosen
        merged[:, chosen] = np.where(self._are_ours, ours, merged[:, chosen])
        return merged

    def means(self) -> Floats:
        posterior, chosen, offsets = self.posterior(), self.part.chosen, self._moments().offsets
        cells, (errors, variances) = posterior.block, posterior.leave_one_out()
        values, errors, variances = (
            cells.with_values(each).take_columns(chosen).nan_filled()
            for each in (cells.values, errors, variances)
        )
        # An observed cell draws its own fitted value as far as it does in the row alone.
        rest = self.model.factors.noise[chosen] / variances
        fitted = values - rest * (values - offsets - self.part.intercepts.slope * (values - errors))
        means = np.where(np.isnan(values), self._moments().means, fitted)
        return self._over(self.below.means(), means)

    def variances(self) -> Floats:
        return self._over(self.below.variances(), self._variances())

    def spreads(self) -> Floats:
        return self._over(self.below.spreads(), np.sqrt(self._variances()) / self.errors.rms)

    def half_widths(self, level: float) -> Floats:
        # Held-out cells say nothing of a constant column, whose error is all in the effect.
        of_cells, normal = self.part.errors.half_width(level), special.ndtri(0.5 + level / 2)
        widths = np.where(self.part.intercepts.within > 0, of_cells, normal)
        return self._over(self.below.half_widths(level), widths * np.sqrt(self._variances()))

    def class_probabilities(self, category: Category, rows: Ints) -> Floats:
        of_row, model = self.below.class_probabilities(category, rows), self.model
        if not self.part.chosen[model.sources == category.column].any():
            return of_row
        means = np.zeros((rows.size, self.part.chosen.size))
        means[:, self.part.chosen] = self._moments().means[rows]
        chances = category.memberships(model.units.restore(means)[:, model.coding.span(category)])
        chances = np.maximum(chances, _LEAST_RATIO * category.class_shares)
        chances /= chances.sum(axis=1, keepdims=True)
        return np.where((self.groups[rows] >= 0)[:, None], chances, of_row)

    def drawn(self, draw: Draw, stretch: Floats) -> Floats:
        """The noise is the row's own draw, rescaled, so that a row's holes still err together."""
        chosen, (means, noise, _) = self.part.chosen, self._moments()
        stretch = self._over(np.broadcast_to(stretch, (self.block.n_rows, chosen.size)), 1.0)
        theirs, variances = self.below.drawn(draw, stretch), self.below.variances()[:, chosen]
        errors = (theirs - self.below.means())[:, chosen] / np.sqrt(variances).clip(min=1e-150)
        # The error of the column's mean is common to all groups.
        columns, purpose = np.flatnonzero(chosen), f"effects {draw.number}"
        common = special.ndtri(uniform_hash(draw.seed, f"mean of {purpose}", 0, columns))
        effects = special.ndtri(uniform_hash(draw.seed, purpose, self.groups[:, None], columns))
        effects += common / np.sqrt(self.part.intercepts.n_groups)
        effects *= np.sqrt(self.effect_variances)
        return self._over(theirs, means + effects + np.sqrt(noise) * errors)

    def lots(self, draw: Draw, purpose: str) -> tuple[Floats, Bools]:
        """A Gaussian copula ties those of a group, and leaves each row its own probabilities."""
        uniform, are_shared = self.below.lots(draw, purpose)
        columns, firsts = np.unique(self.model.sources[self.part.chosen], return_index=True)
        noise, between = self._moments().noise[:, firsts], self.effect_variances[:, firsts]
        # The tetrachoric correlation, for labels with this correlation within groups.
        ties = np.sin(np.pi / 2 * (1 - noise / (noise + between).clip(min=1e-300)))
        shared = uniform_hash(
            draw.seed, f"shared {purpose} {draw.number}", self.groups[:, None], columns
        )
        normal = np.sqrt(ties) * special.ndtri(shared)
        normal += np.sqrt(1 - ties) * special.ndtri(uniform[:, columns])
        in_group = (self.groups >= 0)[:, None]
        uniform[:, columns] = np.where(in_group, special.ndtr(normal), uniform[:, columns])
        are_shared[:, columns] = in_group & (noise == 0)
        return uniform, are_shared
