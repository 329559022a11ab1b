"""The predictive law of a block's cells. It takes and gives everything in the table's own units."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.calibration import Calibration, ErrorDistribution
from rankfill._distribution.filled_rows import FilledRows
from rankfill._distribution.labels import label_evidence
from rankfill._distribution.local import blended_variances, exact_rows
from rankfill._distribution.mixtures import HoleMoments
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.relations import Relations
from rankfill._distribution.timed import MEAN, ROW_WEIGHT, SPREAD
from rankfill._distribution.truncated import TruncatedCells, held_to_limits, within_limits
from rankfill._factor.bounded import BoundedPosterior
from rankfill._factor.inference import infer
from rankfill._factor.posterior import Posterior
from rankfill._factor.row_noise import contradicting
from rankfill._table import Block, DenseBlock, SparseBlock
from rankfill._table.kinds import Category

_MOST_CELLS = 2**22
_LEAST_CHANCE = 0.01


class Predictive:
    """What a model says of some rows, each from its own cells and evidence alone."""

    def __init__(self, block: Block, model: LowRankModel) -> None:
        self.block, self.model, self.units, self.coding = block, model, model.units, model.coding
        self.working, self.known = model.working_rows(block), model.coding.without_unseen(block)
        self._posterior: Posterior | None = None
        self._local: HoleMoments | None = None
        # What the neighbours in time and the row say together. It takes the place of the row's own.
        is_timed = model.dynamics is not None and not model.dynamics.is_causal
        self.timed = block.evidence if is_timed else None

    def posterior(self) -> Posterior:
        """Infer the rows' scores, under the model's own noise."""
        self._posterior = self._posterior or infer(self.working, self.model.factors)
        return self._posterior

    def local(self) -> HoleMoments | None:
        """Return what the mixtures of a local correction say of the holes."""
        if self._local is None and self.model.local is not None:
            self._local = self.model.local.mixtures.moments(exact_rows(self.posterior()))
        return self._local

    def local_weights(self) -> Floats:
        """Return (n, modelled) how far each cell follows them. Only holes do."""
        assert self.model.local is not None
        return self.model.local.weights * (1 - self.working.to_dense().mask)

    def means(self) -> Floats:
        """Return the model's value of every cell in working units, (n, modelled)."""
        if self.timed is not None:
            return self.timed[:, MEAN].copy()
        fitted = self.posterior().fitted()
        if local := self.local():
            # An empty row gets the columns' means, which the factor model knows from all rows.
            weights = self.local_weights() * (self.working.row_counts > 0)[:, None]
            fitted += weights * (local.means - fitted)
        return fitted

    def variances(self) -> Floats:
        """Return the variances that the holes have about those."""
        if self.timed is not None:
            return self.timed[:, SPREAD] ** 2
        variances = self.posterior().variances()
        if local := self.local():
            shifts = local.means - self.posterior().fitted()
            return blended_variances(variances, local.variances, shifts, self.local_weights())
        return variances

    def answer(self, method: Callable[..., Floats], *args: Any) -> Floats:
        """Call a method that answers by row, with each row under the noise that it needs."""
        answers = method(self, *args)
        if self.model.row_noise and self._posterior and self.timed is None:
            # That ordinary rows do better than the model says is no comfort for these.
            usual = self.model.calibration
            calibration = usual if usual.cells.rms > 1 else Calibration()
            for rows, posterior in contradicting(self._posterior):
                model = replace(
                    self.model, factors=posterior.model, calibration=calibration, local=None
                )
                answers[rows] = method(Predictive(self.block.take_rows(rows), model), *args)
        return answers

    def truncated(self) -> TruncatedCells | None:
        """Return the laws of the bounded cells in the modelled columns, if there are any."""
        if not (
            self.working.has_bounds and isinstance(posterior := self.posterior(), BoundedPosterior)
        ):
            return None
        stretch = max(self.model.calibration.cells.rms, 1.0)
        return TruncatedCells.of(posterior, self.coding, self.units, stretch)

    def denoised(self) -> Floats:
        """Return the model's value of every cell, (n, d)."""
        coding, spreads = self.coding, None
        if coding.scales.used.any():
            spreads = coding.numbers(self.units.restore_spreads(np.sqrt(self.variances())))
        working = self.units.restore(self.means())
        values = coding.fills(coding.numbers(working), coding.columns, spreads)
        for category in coding.categories:
            chances = category.by_label(category.memberships(working[:, coding.span(category)]))
            holes = self.holes_of(category)
            chances[holes] = self.hole_probabilities(category, holes)
            values[:, category.column] = coding.likeliest(category, chances)
        if self.block.has_bounds:
            self._beyond_limits(0.5).overlay(values)
        if cells := self.truncated():
            values[cells.rows, cells.columns] = cells.fills()
        return held_to_limits(self.reconciled(values, rounded=True), self.block)

    def holes(self) -> Bools:
        """Tell, (n, d), which numbers the model has no exact value for."""
        seen = self.working.exact().to_dense().mask
        return np.equal(self.coding.numbers(self.units.widen(seen)), 0)

    def reconciled(self, values: Floats, *, rounded: bool) -> Floats:
        """Make the holes among (n, d) values obey the exact relations, with the observed cells."""
        if (relations := self.model.relations) is None:
            return values
        holes, support = self.holes() & relations.related(self.block.n_columns), self.coding.support
        moved = relations.reconciled(
            np.where(holes, values, self.block.zero_filled()), holes, support
        )
        return np.where(
            holes, support.fills(moved, self.coding.columns) if rounded else moved, values
        )

    def _beyond_limits(self, share: float) -> Block:
        """Go this share of the way from each limit to the end of its column's range.

        That is all that can be said in a column without a model, such as one of limits alone.
        """
        cells, support = self.block.keep(self.block.are_bounded).to_sparse(), self.coding.support
        assert cells.bounds is not None
        ends = np.where(cells.bounds[0] < 0, *map(cells.by_column, (support.low, support.high)))
        if share == 1:
            return cells.with_values(ends)
        values = cells.values + share * np.where(np.isfinite(ends), ends - cells.values, 0)
        return cells.with_values(support.fills(values, cells.columns.astype(np.intp)))

    def filled(self) -> Floats:
        """Return the rows with their holes filled, (n, d)."""
        return self.block.exact().overlay(self.denoised())

    def filled_at(self, rows: Ints, columns: Ints) -> Floats:
        """Return `filled()[rows, columns]`, without forming the rows."""
        if (
            self.block.has_bounds
            or self.working.has_bounds
            or self.model.local
            or self.model.dynamics
            or self.model.relations
        ):
            return self._filled_in_parts(rows, columns)
        cells, d = self.block.to_sparse(), self.block.n_columns
        asked, order = np.unique(rows * d + columns, return_inverse=True)
        rows, columns = np.divmod(asked, d)
        values = self._numbers_at(rows, columns)
        for category in self.coding.categories:
            if (own := columns == category.column).any():
                chances = self.answer(Predictive.label_probabilities, category)[rows[own]]
                values[own] = self.coding.likeliest(category, chances)
        stored = cells.by_row(np.arange(cells.n_rows)) * d + cells.columns
        places = np.searchsorted(stored, asked)
        seen = np.append(stored, -1)[places] == asked
        values[seen] = cells.values[places[seen]]
        return values[order]

    def _filled_in_parts(self, rows: Ints, columns: Ints) -> Floats:
        step, values = max(_MOST_CELLS // self.block.n_columns, 1), np.empty(rows.size)
        for first in range(0, self.block.n_rows, step):
            part = self.block.take_rows(np.arange(self.block.n_rows)[first : first + step])
            own = (first <= rows) & (rows < first + step)
            values[own] = ask(part, self.model, Predictive.filled)[rows[own] - first, columns[own]]
        return values

    def _numbers_at(self, rows: Ints, columns: Ints) -> Floats:
        """Return the model's values of cells that are in the order of the rows."""
        units, working, spreads = self.units, self.coding.firsts[columns], None
        scores = self.answer(lambda law: law.posterior().scores.copy())
        weights = units.widen(self.model.factors.weights.T).T
        fitted = np.einsum("ck,ck->c", scores[rows], weights[working])
        if self.coding.scales.used.any():
            kept, spreads = units.modelled[working], np.zeros(rows.size)
            wanted = SparseBlock.from_cells(
                np.searchsorted(rows[kept], np.arange(self.block.n_rows + 1)),
                (np.cumsum(units.modelled) - 1)[working[kept]],
                spreads[kept],
                n_columns=self.working.n_columns,
                rows=self.block.rows,
            )
            variances = self.posterior().variances(wanted)
            for own, posterior in contradicting(self.posterior()) if self.model.row_noise else ():
                variances[np.isin(rows[kept], own)] = posterior.variances(wanted.take_rows(own))
            spreads[kept] = np.sqrt(variances) * units.scale[working[kept]]
        middles = fitted * units.scale[working] + units.shift[working]
        return self.coding.fills(middles, columns, spreads)

    def holes_of(self, category: Category) -> Ints:
        """Return the rows that lack a category, or have a label that the model cannot use."""
        own = self.known.take_columns(self.coding.columns == category.column)
        return np.flatnonzero(own.row_counts == 0)

    def hole_probabilities(self, category: Category, rows: Ints) -> Floats:
        """Return (rows, labels) for rows that lack the category."""
        means = local.means if (local := self.local()) else None
        evidence = label_evidence(self.posterior(), means, rows, category, self.coding, self.units)
        chances = self.model.labels.probabilities(category, evidence)
        if self.timed is None:
            return chances
        span, timed = self.coding.span(category), self.timed[rows]
        shares = category.memberships(self.units.restore(timed[:, MEAN])[:, span])
        nearby = category.by_label(shares.clip(min=_LEAST_CHANCE))
        weights = 1 - self.units.widen(1 - timed[:, ROW_WEIGHT])[:, span].mean(
            axis=1, keepdims=True
        )
        blend: Floats = weights * chances + (1 - weights) * nearby / nearby.sum(
            axis=1, keepdims=True
        )
        return blend

    def label_probabilities(self, category: Category) -> Floats:
        """Return (n, labels). A label that is observed has the probability 1."""
        own = self.block.take_columns(self.coding.columns == category.column).zero_filled()
        chances, holes = (
            np.equal(own, self.coding.values_of(category)) * 1.0,
            self.holes_of(category),
        )
        if category.has_pool:
            chances = np.column_stack([chances, 1 - chances.sum(axis=1)])
        chances[holes] = self.hole_probabilities(category, holes)
        return chances

    def spreads(self) -> Floats:
        """Return the holes' calibrated standard deviations in working units, (n, modelled)."""
        if self.timed is not None:
            return self.timed[:, SPREAD]
        posterior, factors, calibration = (
            self.posterior(),
            self.model.factors,
            self.model.calibration,
        )
        row_factors = calibration.row_factors(posterior.chi_square, posterior.residual_dof)
        own, most = self.variances(), factors.marginal_variance
        # A hole in a wide cluster can be less certain than one in an empty row.
        bounds = factors.unique_variance, np.maximum(most, own) if self.model.local else most
        return np.sqrt(calibration.variances(own, row_factors[:, None], *bounds))

    @property
    def errors(self) -> ErrorDistribution:
        """The law of the errors, in units of the `spreads`."""
        dynamics = self.model.dynamics
        return (
            self.model.calibration.cells if self.timed is None or not dynamics else dynamics.errors
        )

    def interval(self, level: float) -> Floats:
        """Return the two ends of each cell's interval, (n, 2, d); NaN for a category."""
        coding, middle = self.coding, self.means()
        reach = self.spreads() * self.errors.half_width(level) * self.units.widening(level)
        working = self.units.restore(np.array([middle - reach, middle, middle + reach]))
        unknown = self.units.may_vary(level)
        working[0][:, unknown], working[2][:, unknown] = -np.inf, np.inf
        first, middle, last = coding.scales.back(coding.numbers(working), coding.columns)
        lower, upper = np.minimum(first, last), np.maximum(first, last)
        if self.block.has_bounds:
            far, near = self._beyond_limits(1), self._beyond_limits(0)
            near.with_values(np.minimum(far.values, near.values)).overlay(lower)
            near.with_values(np.maximum(far.values, near.values)).overlay(upper)
        if cells := self.truncated():
            places = cells.rows, cells.columns
            lower[places], upper[places] = cells.interval(level)
        relations = self.model.relations
        if cells or relations or self.block.has_bounds or coding.support.rounded.any():
            middle = self.denoised()
        if relations:
            lower, upper = np.minimum(lower, middle), np.maximum(upper, middle)
            is_known = self._deduced(relations.take(relations.broken_shares <= 1 - level), middle)
            lower[is_known] = upper[is_known] = middle[is_known]
        lower, upper = coding.support.ends(lower, middle, upper, coding.columns)
        ends = np.stack([within_limits(end, self.known) for end in (lower, upper)], axis=1)
        ends[:, :, coding.are_categories] = np.nan
        return ends

    def _deduced(self, relations: Relations, fills: Floats) -> Bools:
        """Tell which holes follow from the other cells, in rows that then obey the relations."""
        holes = self.holes()
        rows = DenseBlock.from_array(
            np.where(holes, fills, self.block.zero_filled()), self.block.rows
        )
        return relations.determined(holes) & ~relations.checks(rows)[1].any(axis=1, keepdims=True)

    def linear(self, slopes: Floats, at_mean: Floats | float = 0.0) -> Floats:
        """Return (n, t) linear functions of the filled rows, with these (t, expanded) slopes."""
        working, right = self.working, self.standardized_slopes(slopes)
        if working.has_bounds or working.mask.sum() < working.n_rows * working.n_columns:
            return FilledRows(self.posterior(), self.model.linear_bounds).times(right) + at_mean
        mean = self.model.factors.weights[:, -1]
        return working.times(working.values, right) - mean @ right + at_mean

    def hole_variances(self, slopes: Floats) -> Floats:
        """Return (n,) the variance that imputed values give to row·`slopes`, (modelled,)."""
        variances = self.posterior().hole_variances(slopes)
        if (evidence := self.block.evidence) is not None:
            # The fills that came from earlier rows count as cells, but they are not exact.
            variances = variances + evidence[:, SPREAD] ** 2 @ slopes**2
        return variances

    def standardized_slopes(self, slopes: Floats) -> Floats:
        """Turn (t, expanded) slopes into (modelled, t)."""
        return self.units.standardize_slopes(self.coding.working_slopes(slopes)).T


def ask(block: Block, model: LowRankModel, method: Callable[..., Floats], *args: Any) -> Floats:
    """Call a method of the block's law. This is the block function of every prediction."""
    return Predictive(block, model).answer(method, *args)


def chosen_cells(
    block: Block, model: LowRankModel, rows: Ints, columns: Ints
) -> list[tuple[slice, Floats]]:
    """Fill those of the cells, sorted by row, that lie in a block of consecutive rows."""
    if block.n_rows == 0:
        return []
    span = slice(*np.searchsorted(rows, [block.rows[0], block.rows[-1] + 1]))
    wanted, places = np.unique(rows[span] - block.rows[0], return_inverse=True)
    return [(span, Predictive(block.take_rows(wanted), model).filled_at(places, columns[span]))]
