"""The shifted logarithm that makes each column most nearly normal."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from rankfill._base.types import Bools, Floats
from rankfill._table import Block, uniform_hash
from rankfill._table.kinds import Transforms
from rankfill._validation.columns import Standardized

# From a column's short end to the logarithm's origin, in s.d. The last changes nothing.
_OFFSETS = np.append(2.0 ** np.arange(-16, 4), 1e4)
_CELLS_PER_COLUMN, _FEWEST_CELLS = 2000, 20
# In standard errors of a normal column's skewness.
_WORTH_A_LOOK = 2.0
# The share of normal tables that get any proposal.
_FALSE_DISCOVERIES = 0.003
# In log likelihood: for a column, and for each of its cells.
_LEAST_GAIN, _LEAST_GAIN_PER_CELL = 2.0, 0.02
# The logarithm holds up to this multiple of the furthest value seen.
_REACH = 2.0


@dataclass(frozen=True, eq=False)
class Proposals:
    """For standardised columns. Each field is (d,)."""

    side: Floats
    """As in `Transforms`; 0 where nothing is proposed."""
    end: Floats
    """The column's value at the end of its short tail."""
    length: Floats
    offset: Floats

    @classmethod
    def of(cls, columns: Standardized, allowed: Bools, seed: int) -> Self:
        """Propose scales for those of the `allowed` columns that are clearly skewed."""
        table, counts, (low, high) = columns.table, columns.counts, columns.ranges
        skewness = table.sum(_cubes) / counts
        looked = allowed & (counts >= _FEWEST_CELLS)
        looked &= np.abs(skewness) > _WORTH_A_LOOK * np.sqrt(6 / counts.clip(max=_CELLS_PER_COLUMN))
        side, offset = np.sign(skewness) * looked, np.ones(counts.size)
        end = np.where(side > 0, low, high)
        if looked.any():
            share = _CELLS_PER_COLUMN / np.median(counts[looked])
            sums = table.sum(_log_sums, looked, side[looked], end[looked], share, seed)
            gains = _log_likelihoods(*sums)
            gains -= gains[-1]
            offset[looked] = _OFFSETS[gains.argmax(axis=0)]
            side[looked] *= _are_clear(gains.max(axis=0), sums[0], int(allowed.sum()))
        return cls(side, end, high - low, offset)

    def scales(self, least_offset: float = 0.0) -> Transforms:
        """Return the scales. A larger offset makes them milder."""
        offset = np.maximum(self.offset, least_offset)
        knots = np.log(offset), np.log(_REACH * (offset + self.length))
        return Transforms(self.side, self.end - self.side * offset, *knots, np.ones(offset.size))


def _cubes(block: Block) -> Floats:
    return block.column_sums(block.values * block.values * block.values)


def _log_sums(
    block: Block, chosen: Bools, side: Floats, end: Floats, share: float, seed: int
) -> tuple[Floats, ...]:
    """Count cells, and those at the end. For each offset, sum the logarithms and their squares."""
    cells = block.take_columns(chosen).take_rows(uniform_hash(seed, "skew", block.rows) < share)
    distances = np.maximum(cells.standardized(end, side).values, 0)
    sums = []
    for offset in _OFFSETS:
        logs = np.log1p(distances / offset)
        sums.append([cells.column_sums(logs), cells.column_squares(logs)])
    at_end = cells.column_sums((distances < 1e-12) * cells.mask)
    return cells.column_counts, at_end, *np.swapaxes(sums, 0, 1)


def _log_likelihoods(counts: Floats, at_end: Floats, sums: Floats, squares: Floats) -> Floats:
    """Return (offsets, columns), less a constant.

    A cell at the end counts as "at most that". Its density would grow without bound as the offset
    falls, above all where a column has many zeros.
    """
    n, inside = counts.clip(min=1), counts - at_end
    mean = sums / n
    variance = np.maximum(squares / n - mean**2, 1e-300)
    of_inside = (counts - at_end * mean**2 / variance) / 2 + inside * np.log(variance) / 2
    jacobian = sums + inside * np.log(_OFFSETS)[:, None]
    likelihoods: Floats = (
        at_end * special.log_ndtr(-mean / np.sqrt(variance)) - of_inside - jacobian
    )
    return likelihoods


def _are_clear(gains: Floats, counts: Floats, n_columns: int) -> Bools:
    """By Benjamini and Hochberg's rule, the table must have a skewed column. Then less will do."""
    needed = -np.log(_FALSE_DISCOVERIES * np.arange(1, gains.size + 1) / n_columns)
    matters = gains > np.maximum(_LEAST_GAIN, _LEAST_GAIN_PER_CELL * counts)
    clear: Bools = matters & (np.sort(gains * matters)[::-1] > needed).any()
    return clear
