"""Exact linear relations between columns, such as a total and its parts: deductive imputation.

Each column is regressed on the others by forward selection, on the rows that have all the chosen
ones. A table with holes may have no complete row, and still many for a few columns.
"""

from dataclasses import dataclass, replace
from operator import methodcaller

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.model import Constraint
from rankfill._distribution.standardized import Distribution
from rankfill._table import Block, DenseBlock
from rankfill._table.kinds import Support
from rankfill._table.relations import Relations
from rankfill._table.sampling import QUICK, row_budget, row_sample
from rankfill._validation.comparison import Step
from rankfill._validation.fit import Fit

# The fullest of the sampled rows are used, since a relation needs all its cells.
_MOST_ROWS = 500
# These bound the time: the columns that are searched, in a tall table and in any, and those of
# them that are regressed.
_MOST_COLUMNS, _FEW_COLUMNS, _MOST_TARGETS = 512, 128, 24
# Rows and distinct values beyond the number of terms, so that no relation holds by coincidence.
_SPARE_ROWS = 6
# Residual variances, as shares of a column's: exact in single precision, as far as the normal
# equations can tell, up to rounding, and small.
_EXACT, _NEARLY_EXACT, _ROUNDED, _SMOOTH = 1e-12, 1e-10, 1e-4, 1e-3
# With more columns than this whose residual is small, the table has a low rank, as spectra have.
_MOST_SMOOTH = 8
# Squared t statistics: by which a column must beat useless ones to enter, and at which it leaves.
_TO_ENTER, _TO_LEAVE = 3.0, 2.0
# Of forward selection, which bounds the terms of a relation.
_MOST_STEPS = 40
# Errors may break a relation in this share of the rows. They are dropped in so many rounds, from a
# regression that leaves less than this share of the variance.
_MOST_BROKEN, _TRIMMING_ROUNDS, _WORTH_TRIMMING = 0.15, 5, 0.1
# Enough for several cells to reach their bounds. A row whose observed cells disagree takes all.
_MOST_ROUNDS = 12


@dataclass(frozen=True, eq=False)
class Deduction(Constraint):
    """Makes fills and draws obey relations that have next to no noise."""

    relations: Relations

    def enforced(self, values: Floats, rows: Distribution, *, rounded: bool) -> Floats:
        coding, holes = rows.model.coding, rows.holes() & self.relations.related(values.shape[1])
        table = np.where(holes, values, rows.block.zero_filled())
        moved = reconciled(self.relations, table, holes, coding.support)
        return np.where(
            holes, coding.support.fills(moved, coding.columns) if rounded else moved, values
        )

    def narrowed(self, ends: Floats, fills: Floats, rows: Distribution, level: float) -> Floats:
        """A hole that follows from the other cells is known, in a row that then obeys."""
        ends, holes = (
            np.array([np.minimum(ends[0], fills), np.maximum(ends[1], fills)]),
            rows.holes(),
        )
        relations = self.relations
        relations = relations.take((relations.broken_shares <= 1 - level) & (relations.noise == 0))
        if not relations.columns.size:
            return ends
        free, is_known = holes[:, relations.columns], np.zeros_like(holes)
        shares = np.einsum("ijr,rj->ij", _gains(relations, free), relations.coefficients)
        is_known[:, relations.columns] = free & (shares > 1 - 1e-12)
        filled = DenseBlock.from_array(
            np.where(holes, fills, rows.block.zero_filled()), rows.block.rows
        )
        is_known &= ~relations.checks(filled)[1].any(axis=1, keepdims=True)
        return np.where(is_known, fills, ends)


def reconciled(relations: Relations, table: Floats, free: Bools, support: Support) -> Floats:
    """Move the `free` cells of (n, d) rows as little as makes them obey.

    A cell that would leave its column's range rests at its end while the others move on.
    """
    j, table = relations.columns, table.copy()
    values, free = table[:, j], free[:, j]
    rows, movable = np.flatnonzero(free.any(axis=1)), free.copy()
    for _ in range(_MOST_ROUNDS):
        if not rows.size:
            break
        gaps = (
            relations.constants
            - (values[rows] - relations.shift) / relations.scale @ relations.coefficients.T
        )
        steps = np.einsum("ijr,ir->ij", _gains(relations, movable[rows]), gaps) * relations.scale
        moved = values[rows] + steps * movable[rows]
        values[rows] = np.where(free[rows], support.held(moved, j), moved)
        stopped, all_moved = values[rows] != moved, (movable[rows] == free[rows]).all(axis=1)
        movable[rows] &= ~stopped
        # Those that are left may be unable to close the gap, so a last round frees all again.
        is_through = ~stopped.any(axis=1)
        movable[rows[is_through]] = free[rows[is_through]]
        rows = rows[~(is_through & all_moved)]
    table[:, j] = values
    return table


def _gains(relations: Relations, free: Bools) -> Floats:
    """Return (n, columns, relations) the pseudo-inverse of the free cells' coefficients.

    Each relation's rounding error is one more free term, so that it is not blown up.
    """
    patterns, places = np.unique(free, axis=0, return_inverse=True)
    rounding = np.tile(np.diag(relations.noise), (len(patterns), 1, 1))
    terms = np.concatenate([relations.coefficients * patterns[:, None], rounding], axis=2)
    gains = np.linalg.pinv(terms, rcond=1e-9)[:, : free.shape[1]]
    return np.asarray(gains[places], np.float64)


def find_relations(fit: Fit) -> Fit:
    """Only an imputer whose scales are left to us looks for them."""
    settings = fit.settings
    if settings.goal != "imputation" or not settings.may_transform or settings.is_mnar:
        return fit
    if (relations := _exact_relations(fit)) is None:
        return fit
    # A transform would bend them.
    free = fit.may_transform & ~relations.related(fit.raw.n_columns)
    fit = replace(fit, relations=relations, may_transform=free)
    fit = fit.tried(Step("exact linear relations", np.nan, True))
    # Where rounding blurs one of the terms, the factor model knows better what to make of it.
    least = np.where(relations.terms, relations.coefficients**2, np.inf).min(axis=1)
    sharp = relations.noise**2 <= _ROUNDED * least
    return fit.with_part(Deduction(relations.take(sharp))) if sharp.any() else fit


def _exact_relations(fit: Fit) -> Relations | None:
    """Return those that hold in all rows but a few with errors, unless the rank is just low."""
    table, described = fit.cleaned, fit.cleaned_described
    summary = described.summary
    chosen = described.coding.are_measured & summary.varies(True)
    d, counts = int(chosen.sum()), summary.count[chosen]
    if not 2 <= d <= min(_MOST_COLUMNS, max(_FEW_COLUMNS, table.n_rows)):
        return None
    n_cells = row_budget(d, QUICK) * counts.sum() / table.n_rows
    cells = row_sample(
        table.apply(methodcaller("take_columns", chosen)), counts, n_cells, fit.folds.seed
    )
    fullest = np.argsort(-cells.exact().row_counts, kind="stable")[:_MOST_ROWS]
    shift, scale = summary.mean[chosen], summary.spread[chosen]
    sample = cells.exact().take_rows(fullest).standardized(shift, scale).to_dense()
    lines = _lines(sample.values, sample.mask > 0)
    if not len(lines):
        return None
    fields = lines[:, :-2], -lines[:, -2], lines[:, -1], np.zeros(len(lines))
    relations = Relations(np.flatnonzero(chosen), shift, scale, *fields)
    complete, broken = fit.raw.sum(_checked_rows, relations)
    relations = replace(relations, broken_shares=broken / complete.clip(min=1))
    holds = relations.broken_shares <= _MOST_BROKEN
    return relations.take(holds) if holds.any() else None


def _checked_rows(block: Block, relations: Relations) -> Floats:
    counts: Floats = np.sum(relations.checks(block), axis=1, dtype=np.float64)
    return counts


def _lines(values: Floats, seen: Bools) -> Floats:
    """Return (relations, d + 2) the coefficients of a row and of a 1, and the noise."""
    d, n_smooth = values.shape[1], 0
    lines, allowed = np.empty((0, d + 2)), np.ones(d, bool)
    for target in (targets := _most_predictable(values, seen)):
        allowed[target] = False
        terms, residual = _forward_selection(values, seen, target, allowed)
        line = _exact_line(values, seen, target, terms) if residual < _WORTH_TRIMMING else None
        # A column that follows from others is left out from now on, so no relation comes twice.
        allowed[target] = line is None
        lines = lines if line is None else np.vstack([lines, line])
        n_smooth += (line is None or line[-1] > 0) and residual < _SMOOTH
        if len(lines) > max(d / 2, 2):
            return lines[:0]
        if n_smooth > _MOST_SMOOTH:
            return lines.compress(lines[:, -1] == 0, axis=0)
    if len(lines) or seen.all(axis=1).sum() < d + _SPARE_ROWS:
        return lines
    # In few rows, no single column may stand out enough to be chosen.
    line = _exact_line(values, seen, targets[0], np.delete(np.arange(d), targets[0]).tolist())
    return lines if line is None else line[None]


def _most_predictable(values: Floats, seen: Bools) -> list[int]:
    """Order the columns by their residual variance, under pairwise correlations."""
    sizes = np.sqrt((values**2).T @ seen).clip(min=1e-100)
    squares, axes = np.linalg.eigh(values.T @ values / sizes / sizes.T)
    precisions = axes**2 @ (1 / squares.clip(min=_SMOOTH))
    order: list[int] = np.argsort(-precisions, kind="stable")[:_MOST_TARGETS].tolist()
    return order


def _forward_selection(
    values: Floats, seen: Bools, target: int, allowed: Bools
) -> tuple[list[int], float]:
    """Return the columns that are chosen, and the residual variance that they leave."""
    terms: list[int] = []
    residual = np.inf
    for _ in range(_MOST_STEPS):
        rows = seen[:, [target, *terms]].all(axis=1)
        others, has = values[rows], seen[rows].astype(np.float64)
        known = np.column_stack([others[:, terms], np.ones(len(others)), others[:, target]])
        # For each candidate, the sums of squares and products over the rows that have it too.
        size = known.shape[1]
        grams = (has.T @ (known[:, :, None] * known[:, None]).reshape(len(known), size**2)).reshape(
            -1, size, size
        )
        inverses = np.linalg.inv(grams[:, :-1, :-1] + 1e-11 * np.eye(size - 1))
        sides = np.stack([others.T @ known[:, :-1], grams[:, :-1, -1]], axis=2)
        slopes = inverses @ sides
        explained = sides.mT @ slopes
        unique = (others**2).sum(axis=0) - explained[:, 0, 0]
        shared = others.T @ known[:, -1] - explained[:, 0, 1]
        left, spare = grams[:, -1, -1] - explained[:, 1, 1], has.sum(axis=0) - size
        residual = max(left[target], 0) / max(spare[target] + 1, 1)
        if residual < _NEARLY_EXACT:
            break
        strengths = slopes[target, :-1, 1] ** 2 / inverses[target].diagonal()[:-1] / residual
        if terms and strengths[:-1].min(initial=np.inf) < _TO_LEAVE:
            del terms[strengths[:-1].argmin()]
            continue
        usable = allowed & (spare >= _SPARE_ROWS) & (unique > 1e-8 * len(others))
        usable[terms] = False
        gains = np.where(usable, shared**2 / np.where(usable, unique, 1), 0)
        statistics = gains / np.maximum(left - gains, _EXACT) * spare
        if statistics.max() < _TO_ENTER + 2 * np.log(allowed.size):
            break
        terms.append(int(statistics.argmax()))
    return terms, residual


def _exact_line(values: Floats, seen: Bools, target: int, terms: list[int]) -> Floats | None:
    """Fit again with all digits: exactly, without any rows that break it, or up to rounding."""
    rows = np.flatnonzero(seen[:, [target, *terms]].all(axis=1))
    known, y = np.column_stack([values[rows][:, terms], np.ones(rows.size)]), values[rows, target]
    obeying, noise = _obeying_rows(known, y), 0.0
    if obeying is not None:
        known, y = known[obeying], y[obeying]
    slopes = np.linalg.lstsq(known, y)[0]
    if obeying is None:
        noise = float(np.linalg.norm(y - known @ slopes)) / max(y.size - slopes.size, 1) ** 0.5
    needed = np.append(slopes[:-1] ** 2 > max(_EXACT, noise**2), True)
    if noise**2 > _ROUNDED or np.unique(y).size < len(terms) + _SPARE_ROWS or needed.sum() < 2:
        return None
    # Any line through a point mass, such as rows of zeros, holds in all of them. They count once.
    copies = np.unique(known[:, needed], axis=0, return_counts=True)[1].max() - 1
    if rows.size - y.size > _MOST_BROKEN * (rows.size - copies):
        return None
    line = np.append(np.zeros(values.shape[1] + 1), noise)
    line[np.array([*terms, -2])[needed]], line[target] = np.linalg.lstsq(known[:, needed], y)[0], -1
    return line


def _obeying_rows(known: Floats, y: Floats) -> Ints | None:
    """Return the rows in which a regression is exact, if those are nearly all."""
    rows, step = np.arange(y.size), int(_MOST_BROKEN * y.size / _TRIMMING_ROUNDS)
    for _ in range(1 + _TRIMMING_ROUNDS * bool(step)):
        basis = np.linalg.qr(known[rows]).Q
        residuals = y[rows] - basis @ (basis.T @ y[rows])
        if np.var(residuals) <= _EXACT:
            return rows
        # An outlier drags the fit towards itself, so rows go by their leave-one-out residuals.
        left_out = np.abs(residuals) / (1 - (basis**2).sum(axis=1)).clip(min=1e-9)
        rows = rows[np.argsort(left_out, kind="stable")[: rows.size - step]]
    return None
