"""The one sampler of rows, and the one budget of what a trial may use.

Each row has one lot, so a smaller sample lies within a larger one, and trials can be compared.
"""

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._table.blocks import Block, SparseBlock, stack
from rankfill._table.hashing import uniform_hash
from rankfill._table.table import Observed

# With so many cells a trial takes about a second, and measures a loss to well within 1%.
_CELLS = 2**18
# However wide the table, a covariance takes some hundred rows. However narrow, each row has a cost.
FEWEST_ROWS, _MOST_ROWS = 300, 16_000
# The effort of a trial that is repeated many times, and of one whose model is kept.
QUICK, THOROUGH = 1 / 4, 16
# So many rows show their group's mean well enough.
_ROWS_OF_A_GROUP = 64


def row_budget(cells_per_row: float, effort: float = 1.0) -> float:
    """Return how many rows a trial may use. `effort` is its share of the usual budget."""
    rows = min(_CELLS / max(cells_per_row, 1), _MOST_ROWS) * effort
    return float(np.clip(rows, FEWEST_ROWS, _MOST_ROWS))


def are_sampled(rows: Ints, chances: Floats | float, seed: int) -> Bools:
    """Tell which of some rows are in the sample that takes them with these chances."""
    return uniform_hash(seed, "start", rows) < chances


def sample(table: Observed, n_rows: float, seed: int) -> SparseBlock:
    """Gather about so many rows. They keep their numbers."""
    return stack(table.sum(_sampled, n_rows / table.n_rows, seed))


def _sampled(block: Block, chance: float, seed: int) -> list[Block]:
    return [block.take_rows(are_sampled(block.rows, chance, seed)).to_sparse()]


def sampled_groups(groups: Ints, n_rows: float, seed: int) -> Ints:
    """Return about so many rows, in whole groups unless those are large. −1 is in no group."""
    sizes, rows = np.bincount(groups[groups >= 0]), np.flatnonzero(groups >= 0)
    if rows.size <= n_rows:
        return rows
    # Variances between groups are measured by their number, so large ones are thinned first.
    taken = np.minimum(sizes, max(n_rows / sizes.size, min(_ROWS_OF_A_GROUP, n_rows / 10)))
    order = np.argsort(uniform_hash(seed, "groups", np.arange(sizes.size)))
    chances = np.zeros(sizes.size)
    chances[order] = (np.cumsum(taken[order]) - taken[order] < n_rows) * (taken / sizes)[order]
    return rows[are_sampled(rows, chances[groups[rows]], seed)]


def row_sample(table: Observed, counts: Floats, n_cells: float, seed: int) -> SparseBlock:
    """Gather rows with about `n_cells` cells, from a table with these column `counts`.

    A row with a cell in a rare column is more likely to be taken, so that each column keeps about
    an eighth of its even share, or all the cells that it has. Empty rows are left out.
    """
    of_rare = n_cells / (8 * counts.size) / np.maximum(counts, 1)
    return stack(table.sum(_covering, np.maximum(n_cells / counts.sum(), of_rare), seed))


def _covering(block: Block, chances: Floats, seed: int) -> list[SparseBlock]:
    lots = uniform_hash(seed, "start", block.rows)
    wanted = (block.by_row(lots) < block.by_column(chances)) * block.mask
    return [block.take_rows(block.row_sums(wanted) > 0).to_sparse()]
