"""The top of the predictive distribution, which gives everything in the table's own units."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._distribution.angles import Angles
from rankfill._distribution.calibration import Calibration
from rankfill._distribution.censored import beyond_limits, held_to_limits, within_limits
from rankfill._distribution.filled_rows import FilledRows
from rankfill._distribution.model import Constraint, LowRankModel
from rankfill._distribution.standardized import Distribution, FactorDistribution
from rankfill._factor.row_noise import contradicting
from rankfill._table import Block
from rankfill._table.kinds import Category


class Predictive(Distribution):
    """What a model and all its parts say of some rows."""

    def __init__(self, block: Block, model: LowRankModel, added_noise: float = 0.0) -> None:
        self.base = FactorDistribution(block, model, added_noise)
        layer: Distribution = self.base
        for part in model.parts:
            layer = part.wrap(layer)
        super().__init__(layer)
        self.constraints = [part for part in model.parts if isinstance(part, Constraint)]
        self.coding, self.known = model.coding, model.coding.without_unseen(block)

    def answer(self, method: Callable[..., Floats], *args: Any) -> Floats:
        """Call a method that answers by row, with each row under the noise that it needs."""
        answers, model = method(self, *args), self.model
        if model.row_noise and self.rests_on_row and self.base.inferred:
            # That ordinary rows do better than the model says is no comfort for these.
            calibration = model.calibration if model.calibration.cells.rms > 1 else Calibration()
            for rows, posterior in contradicting(self.base.inferred):
                noisy = replace(model, factors=posterior.model, calibration=calibration)
                added = float(np.max(posterior.model.noise - model.factors.noise))
                answers[rows] = method(Predictive(self.block.take_rows(rows), noisy, added), *args)
        return answers

    @cached_property
    def fills(self) -> Floats:
        """(n, 2, modelled) the filled rows in standardised units, and their holes' variances."""
        cells = self.working.to_dense().exact()
        return np.stack([cells.overlay(self.means()), self.variances() * (1 - cells.mask)], axis=1)

    def denoised(self) -> Floats:
        """Return the model's value of every cell, (n, d)."""
        coding, spreads = self.coding, None
        if coding.transforms.used.any():
            spreads = self.model.restored_spreads(np.sqrt(self.variances()))
        working = self.model.units.restore(self.means())
        values = coding.fills(coding.numbers(working), coding.columns, spreads)
        values[:, coding.angles] = coding.directions(working)
        values = coding.with_dates(values, working)
        for category in coding.categories:
            chances = category.memberships(working[:, coding.span(category)])
            holes = self.holes_of(category)
            chances[holes] = self.class_probabilities(category, holes)
            values[:, category.column] = coding.likeliest(category, category.by_label(chances))
        if self.block.has_bounds:
            beyond_limits(self.block, coding.support, 0.5).overlay(values)
        if cells := self.censored():
            values[cells.rows, cells.columns] = cells.fills()
        return held_to_limits(self.constrained(values, rounded=True), self.block)

    def constrained(self, values: Floats, *, rounded: bool) -> Floats:
        """Make the holes among (n, d) values obey the model's constraints."""
        for constraint in self.constraints:
            values = constraint.enforced(values, self, rounded=rounded)
        return values

    def filled(self) -> Floats:
        """Return the rows with their holes filled, (n, d)."""
        return self.block.exact().overlay(self.denoised())

    def holes_of(self, category: Category) -> Ints:
        """Return the rows that lack a category, or have a label that the model cannot use."""
        column = self.known.take_columns(self.coding.columns == category.column)
        return np.flatnonzero(column.row_counts == 0)

    def label_probabilities(self, category: Category) -> Floats:
        """Return (n, labels). A label that is observed has the probability 1."""
        column = self.block.take_columns(self.coding.columns == category.column).zero_filled()
        chances = np.equal(column, self.coding.values_of(category)) * 1.0
        if category.has_pool:
            chances = np.column_stack([chances, 1 - chances.sum(axis=1)])
        holes = self.holes_of(category)
        chances[holes] = category.by_label(self.class_probabilities(category, holes))
        return chances

    def interval(self, level: float) -> Floats:
        """Return the two ends of each cell's interval, (n, 2, d); NaN for a category."""
        coding, units, middle = self.coding, self.model.units, self.means()
        reach = self.below.half_widths(level) * units.widening(level)
        working = units.restore(np.array([middle - reach, middle, middle + reach]))
        unknown = units.may_vary(level)
        working[0][:, unknown], working[2][:, unknown] = -np.inf, np.inf
        first, middle, last = coding.transforms.back(coding.numbers(working), coding.columns)
        ends = np.array([np.minimum(first, last), np.maximum(first, last)])
        if self.block.has_bounds:
            far, near = (beyond_limits(self.block, coding.support, share) for share in (1, 0))
            near.with_values(np.minimum(far.values, near.values)).overlay(ends[0])
            near.with_values(np.maximum(far.values, near.values)).overlay(ends[1])
        if cells := self.censored():
            ends[:, cells.rows, cells.columns] = cells.interval(level)
        if cells or self.constraints or self.block.has_bounds or coding.support.rounded.any():
            middle = self.denoised()
        for constraint in self.constraints:
            ends = constraint.narrowed(ends, middle, self, level)
        possible = coding.support.ends(ends[0], middle, ends[1], coding.columns)
        if coding.angles.size:
            reaches = coding.vectors(np.where(unknown, np.inf, units.restore_spreads(reach)))
            for end, arc in zip(possible, Angles.of(self).arcs(reaches, level), strict=True):
                end[:, coding.angles] = arc
        ends = np.stack([within_limits(end, self.known) for end in possible], axis=1)
        ends[:, :, coding.are_categories] = np.nan
        return ends

    def linear(self, slopes: Floats, at_mean: Floats | float = 0.0) -> Floats:
        """Return (n, t) linear functions of the filled rows, with these (t, expanded) slopes."""
        working, right = self.working, self.standardized_slopes(slopes)
        if working.has_bounds or working.mask.sum() < working.n_rows * working.n_columns:
            return FilledRows(self.posterior(), self.model.linear_bounds).times(right) + at_mean
        mean = self.model.factors.weights[:, -1]
        return working.times(working.values, right) - mean @ right + at_mean

    def standardized_slopes(self, slopes: Floats) -> Floats:
        """Turn (t, expanded) slopes into (modelled, t)."""
        return self.model.units.standardize_slopes(self.coding.working_slopes(slopes)).T


def ask(block: Block, model: LowRankModel, method: Callable[..., Floats], *args: Any) -> Floats:
    """Call a method of the block's `Predictive`. This is the block function of every prediction."""
    return Predictive(block, model).answer(method, *args)
