"""Find the exact linear relations between columns, which a working scale would bend.

Each column is regressed on the others by forward selection, on the rows that have all the chosen
ones. A table with holes may have no complete row, and still many for a few columns.
"""

from dataclasses import replace
from operator import methodcaller

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.relations import Relations
from rankfill._stages.outliers.stage import Screened
from rankfill._table import Block
from rankfill._table.sampling import row_sample

# The fullest of some sampled rows are used.
_SAMPLED_ROWS, _MOST_ROWS = 2000, 500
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
_MOST_STEPS = 40
# Errors may break a relation in this share of the rows. They are dropped in so many rounds, from a
# regression that leaves less than this share of the variance.
_MOST_BROKEN, _TRIMMING_ROUNDS, _WORTH_TRIMMING = 0.15, 5, 0.1


def exact_relations(screened: Screened, seed: int) -> Relations | None:
    """Return those that hold in all rows but a few with errors, unless the rank is just low."""
    table, described = screened.table, screened.described
    summary = described.summary
    chosen = described.coding.are_measured & summary.varies(True)
    d, counts = int(chosen.sum()), summary.count[chosen]
    if not 2 <= d <= min(_MOST_COLUMNS, max(_FEW_COLUMNS, table.n_rows)):
        return None
    n_cells = int(_SAMPLED_ROWS * counts.sum() / table.n_rows) + 1
    cells = row_sample(table.apply(methodcaller("take_columns", chosen)), counts, n_cells, seed)
    fullest = np.argsort(-cells.exact().row_counts, kind="stable")[:_MOST_ROWS]
    shift, scale = summary.mean[chosen], summary.spread[chosen]
    sample = cells.exact().take_rows(fullest).standardized(shift, scale).to_dense()
    lines = _lines(sample.values, sample.mask > 0)
    if not len(lines):
        return None
    fields = lines[:, :-2], -lines[:, -2], lines[:, -1], np.zeros(len(lines))
    found = Relations(np.flatnonzero(chosen), shift, scale, *fields)
    complete, broken = screened.raw.sum(_checked_rows, found)
    found = replace(found, broken_shares=broken / complete.clip(min=1))
    holds = found.broken_shares <= _MOST_BROKEN
    return found.take(holds) if holds.any() else None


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
        own = (others**2).sum(axis=0) - explained[:, 0, 0]
        shared = others.T @ known[:, -1] - explained[:, 0, 1]
        left, spare = grams[:, -1, -1] - explained[:, 1, 1], has.sum(axis=0) - size
        residual = max(left[target], 0) / max(spare[target] + 1, 1)
        if residual < _NEARLY_EXACT:
            break
        strengths = slopes[target, :-1, 1] ** 2 / inverses[target].diagonal()[:-1] / residual
        if terms and strengths[:-1].min(initial=np.inf) < _TO_LEAVE:
            del terms[strengths[:-1].argmin()]
            continue
        usable = allowed & (spare >= _SPARE_ROWS) & (own > 1e-8 * len(others))
        usable[terms] = False
        gains = np.where(usable, shared**2 / np.where(usable, own, 1), 0)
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
        # A wrong cell pulls the fit towards itself, so rows go by their leave-one-out residuals.
        left_out = np.abs(residuals) / (1 - (basis**2).sum(axis=1)).clip(min=1e-9)
        rows = rows[np.argsort(left_out, kind="stable")[: rows.size - step]]
    return None
