"""Find equal and nearly equal rows.

Replicates are far closer to each other than to the next row. Where rows lie at random in D
dimensions, the distances to a row's m-th and next neighbour have a ratio under t with a chance of
t^(mD). So a gap counts if it is wide, and too wide for chance. The rows themselves show D.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rankfill._base.progress import report
from rankfill._base.types import Bools, Floats, Ints
from rankfill._kernels.neighbours import nearest_places
from rankfill._table import Block, Observed, uniform_hash
from rankfill._table.groups import GroupCounts, Groups, joined

# The search compares all pairs of rows. In a taller table, replicates flatter a fit very little.
MOST_SEARCHED = 20_000
# So many rows are tried first. The more rows the search would have to compare, the more of these
# must have a replicate for it to go on.
_PROBES, _ROWS_PER_FIND, _MOST_FINDS = 128, 300, 12
# A set of replicates shows its gap only if it has fewer rows than this.
_NEIGHBOURS = 32
# A row is compared on about so many cells, and a batch of probes holds at most so many.
_CELLS_PER_ROW, _BATCH_CELLS = 256, 2**21
# Squared distances are means over the shared cells, which makes that of unrelated rows 2.
_UNRELATED = 2.0
# The least ratio of two neighbours' squared distances that counts as a gap.
_WIDE_GAP = 3.0
# The false discovery rate among the rows that are said to have replicates.
_FALSE_DISCOVERIES = 0.01
# The shares of a row's cells that a neighbour, and a replicate, must have too.
_COMPARABLE, _ALIKE = 0.1, 0.25


@dataclass(frozen=True)
class _Nearest:
    """The nearest rows to each probe, nearest first. Each field is (probes, neighbours)."""

    distances: Floats
    rows: Ints
    shared: Floats
    """The cells that both have, or 0 if those are too few for a replicate."""
    information: Floats
    """−ln of the chance that unrelated columns would agree in all of those cells."""

    def __add__(self, other: "_Nearest") -> "_Nearest":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        both = [np.hstack(pair) for pair in pairs]
        order = np.lexsort((both[1], both[0]))[:, :_NEIGHBOURS]
        return _Nearest(*(np.take_along_axis(field, order, axis=1) for field in both))


class _Probes(NamedTuple):
    """Some rows, whose neighbours are sought."""

    rows: Ints
    values: Floats
    mask: Floats
    information: Floats
    """(probes, d) −ln of the share of its column that has a cell's value."""
    steps: Floats
    """(probes,) the least amount by which a cell of another row can differ."""


def with_replicates(groups: Groups, table: Observed, counts: Floats, spreads: Floats) -> Groups:
    """Add the table's replicates to the given groups. The last two describe its columns, (d,)."""
    groups = replace(find_replicates(table, counts, spreads), given=groups.given)
    if count := GroupCounts.of(groups).n_replicates:
        report("%d rows have an equal or nearly equal row, and share its fold", count)
    return groups


def find_replicates(table: Observed, counts: Floats, spreads: Floats) -> Groups:
    """Return the groups of replicates."""
    n = table.n_rows
    if not (3 <= n <= MOST_SEARCHED and counts.size):
        return Groups()
    lots = uniform_hash(0, "compared columns", np.arange(counts.size))
    chosen = lots < _CELLS_PER_ROW * n / counts.sum()
    table = table.apply(_compared, chosen, spreads[chosen])
    order = np.argsort(uniform_hash(0, "probes", np.arange(n)))
    probes = _probes(table, order[:_PROBES])
    nearest = table.sum(_nearest, probes)
    dimension = _dimension(nearest.distances)
    significances = _significances(probes, nearest, dimension)
    least = _threshold(significances.max(axis=1), n)
    pairs = [_pairs(probes, nearest, significances >= least)]
    if np.unique(pairs[0][0]).size < min(n / _ROWS_PER_FIND, _MOST_FINDS):
        return Groups()
    rest, size = order[_PROBES:], np.clip(_BATCH_CELLS // chosen.sum(), _PROBES, 512)
    for rows in np.array_split(rest, -(-rest.size // size)) if rest.size else ():
        # A last few rows alone would not show how common their values are.
        probes = _probes(table, rows if rows.size >= _PROBES else order[-_PROBES:])
        nearest = table.sum(_nearest, probes)
        pairs.append(_pairs(probes, nearest, _significances(probes, nearest, dimension) >= least))
    matches = np.hstack(pairs)
    rows, others = matches[:2].astype(np.intp)
    # An outlier is nearest to some replicates, but is not one of them.
    mutual = np.isin(rows * n + others, others * n + rows)
    if not mutual.any():
        return Groups()
    overlaps = np.bincount(rows, matches[2], n) / np.bincount(rows, minlength=n).clip(min=1)
    return Groups(None, joined(rows[mutual], others[mutual], n), overlaps)


def _compared(block: Block, chosen: Bools, spreads: Floats) -> Block:
    return block.take_columns(chosen).standardized(0 * spreads, spreads)


def _probes(table: Observed, rows: Ints) -> _Probes:
    values, mask = np.hstack(table.sum(_dense_rows, rows))
    cells = np.where(mask > 0, values, np.nan).T
    order = np.argsort(cells, axis=1)
    gaps = np.diff(np.take_along_axis(cells, order, axis=1), axis=1, prepend=-np.inf)
    is_new = ~(gaps <= 1e-9)
    runs, ties = np.cumsum(is_new).reshape(cells.shape), np.empty(cells.shape)
    np.put_along_axis(ties, order, np.bincount(runs.ravel())[runs], axis=1)
    information = -np.log((ties.T - 0.9) / np.maximum(mask.sum(axis=0) - 0.9, 0.1)) * mask
    steps = np.where(mask > 0, np.where(gaps > 1e-9, gaps, np.inf).min(axis=1), np.inf).min(axis=1)
    return _Probes(np.sort(rows), values, mask, information, steps)


def _dense_rows(block: Block, rows: Ints) -> list[Floats]:
    dense = block.take_rows(np.isin(block.rows, rows)).to_dense()
    return [np.array([dense.values, dense.mask])]


def _nearest(block: Block, probes: _Probes) -> _Nearest:
    values, mask, counts = probes.values.T, probes.mask.T, probes.mask.sum(axis=1)
    shared, squares = block.times(block.mask, mask), block.times(block.mask, values**2)
    squares += block.times(block.values**2, mask)
    squares += block.times(block.values, -2 * values)
    is_probe = np.isin(block.rows, probes.rows)
    selves = np.flatnonzero(is_probe), np.searchsorted(probes.rows, block.rows[is_probe])
    squares[selves], shared[selves] = np.inf, block.n_columns
    least = np.maximum(_COMPARABLE * counts, min(3, block.n_columns))
    count = min(_NEIGHBOURS, block.n_rows)
    if not count:
        return _Nearest(squares.T, squares.T.astype(np.intp), squares.T, squares.T)
    distances, places = nearest_places(squares, shared, least, _UNRELATED, count)
    at = places, np.arange(counts.size)[:, None]
    alike = shared[at] >= _ALIKE * np.maximum(counts[:, None], block.row_counts[places])
    information = block.times(block.mask, probes.information.T)[at]
    # Less than this is rounding.
    distances = np.maximum(distances, 1e-12)
    return _Nearest(distances, block.rows[places], shared[at] * alike, information)


def _dimension(distances: Floats) -> float:
    """Estimate it from the further neighbours, which are seldom replicates."""
    last = int(np.isfinite(distances).sum(axis=1).min())
    growth = np.log(distances[:, last - 1] / distances[:, (last - 1) // 2])
    return float(2 * np.log(2) / max(np.median(growth), 1e-9))


def _significances(probes: _Probes, nearest: _Nearest, dimension: float) -> Floats:
    """Return −ln of the chance of the gap after each neighbour, or 0 if it is not wide."""
    shared, further = nearest.shared[:, :-1], nearest.distances[:, 1:]
    # Equal values may be half a step apart, so in a narrow table of few values they are no sign.
    half_step = probes.steps[:, None] ** 2 / (2 * np.maximum(shared, 1))
    gaps = np.minimum(further, _UNRELATED) / np.maximum(nearest.distances[:, :-1], half_step)
    from_gap = np.cumsum(np.minimum(dimension, shared), axis=1) / 2 * np.log(np.maximum(gaps, 1))
    # Columns are related, so only a part of their information is taken as evidence.
    from_cells = np.minimum.accumulate(nearest.information[:, :-1], axis=1) / 1.5
    return np.where((gaps > _WIDE_GAP) & np.isfinite(further), np.minimum(from_gap, from_cells), 0)


def _threshold(significances: Floats, n_rows: int) -> float:
    """Apply Benjamini and Hochberg's rule: the more rows show a gap, the less each must prove."""
    shares = np.arange(significances.size) / significances.size + 0.1 / n_rows
    needed = -np.log(_FALSE_DISCOVERIES * shares)
    return float(needed[np.sort(significances)[::-1] >= needed].min(initial=needed[0]))


def _pairs(probes: _Probes, nearest: _Nearest, significant: Bools) -> Floats:
    """Return (3, pairs) a probe, a row before its first significant gap, and their overlap."""
    count = np.where(significant.any(axis=1), significant.argmax(axis=1) + 1, 0)
    inside = np.arange(nearest.rows.shape[1]) < count[:, None]
    probe, place = np.nonzero(inside & (nearest.shared > 0))
    overlaps = nearest.shared[probe, place] / probes.mask.sum(axis=1)[probe]
    return np.array([probes.rows[probe], nearest.rows[probe, place], overlaps])
