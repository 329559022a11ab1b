"""A sample of a table's rows that covers every column."""

import numpy as np

from rankfill._observed import Block, Observed, SparseBlock, stack, uniform_hash
from rankfill._types import Floats


def row_sample(table: Observed, counts: Floats, n_cells: int, seed: int) -> SparseBlock:
    """Return rows with about `n_cells` cells, from a table with these column `counts`.

    A row with a cell in a rare column is more likely to be taken, so that each column keeps about
    an eighth of its even share, or all the cells that it has.
    """
    chances = np.maximum(
        n_cells / counts.sum(), n_cells / (8 * counts.size) / np.maximum(counts, 1)
    )
    return stack(table.sum(_sampled_rows, chances, seed))


def _sampled_rows(block: Block, chances: Floats, seed: int) -> list[SparseBlock]:
    luck = uniform_hash(seed, "start", block.rows)
    wanted = (block.by_row(luck) < block.by_column(chances)) * block.mask
    return [block.take_rows(block.row_sums(wanted) > 0).to_sparse()]
