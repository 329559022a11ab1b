"""Fill chosen cells of a table that may be too wide to fill whole."""

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.predictive import Predictive, ask
from rankfill._factor.row_noise import contradicting
from rankfill._table import Block, SparseBlock

# Rows that must be filled whole are taken so many cells at a time, which is 32 MiB an array.
_CELLS_AT_ONCE = 2**22


def chosen_cells(
    block: Block, model: LowRankModel, rows: Ints, columns: Ints
) -> list[tuple[slice, Floats]]:
    """Fill those of the cells, sorted by row, that lie in a block of consecutive rows."""
    if block.n_rows == 0:
        return []
    span = slice(*np.searchsorted(rows, [block.rows[0], block.rows[-1] + 1]))
    wanted, places = np.unique(rows[span] - block.rows[0], return_inverse=True)
    whole = Predictive(block.take_rows(wanted), model)
    is_plain = whole.below is whole.base and not (whole.constraints or whole.coding.angles.size)
    has_bounds = whole.block.has_bounds or whole.working.has_bounds
    fill = _cell_by_cell if is_plain and not has_bounds else _row_by_row
    return [(span, fill(whole, places, columns[span]))]


def _row_by_row(whole: Predictive, rows: Ints, columns: Ints) -> Floats:
    block, values = whole.block, np.empty(rows.size)
    step = max(_CELLS_AT_ONCE // block.n_columns, 1)
    for first in range(0, block.n_rows, step):
        part = block.take_rows(np.arange(block.n_rows)[first : first + step])
        here = (first <= rows) & (rows < first + step)
        values[here] = ask(part, whole.model, Predictive.filled)[rows[here] - first, columns[here]]
    return values


def _cell_by_cell(whole: Predictive, rows: Ints, columns: Ints) -> Floats:
    cells, d = whole.block.to_sparse(), whole.block.n_columns
    asked, order = np.unique(rows * d + columns, return_inverse=True)
    rows, columns = np.divmod(asked, d)
    values = _numbers(whole, rows, columns)
    for category in whole.coding.categories:
        if (here := columns == category.column).any():
            chances = whole.answer(Predictive.label_probabilities, category)[rows[here]]
            values[here] = whole.coding.likeliest(category, chances)
    stored = cells.by_row(np.arange(cells.n_rows)) * d + cells.columns
    places = np.searchsorted(stored, asked)
    seen = np.append(stored, -1)[places] == asked
    values[seen] = cells.values[places[seen]]
    return values[order]


def _numbers(whole: Predictive, rows: Ints, columns: Ints) -> Floats:
    """Return the factor model's values of cells that are in the order of the rows."""
    units, working, spreads = whole.model.units, whole.coding.firsts[columns], None
    scores = whole.answer(lambda part: part.posterior().scores.copy())
    weights = units.widen(whole.model.factors.weights.T).T
    fitted = np.einsum("ck,ck->c", scores[rows], weights[working])
    if whole.coding.transforms.used.any():
        kept, spreads = units.modelled[working], np.zeros(rows.size)
        wanted = SparseBlock.from_cells(
            np.searchsorted(rows[kept], np.arange(whole.block.n_rows + 1)),
            units.among_modelled(rows, working)[1],
            spreads[kept],
            n_columns=whole.working.n_columns,
            rows=whole.block.rows,
        )
        variances = whole.posterior().variances(wanted)
        for noisy, posterior in contradicting(whole.posterior()) if whole.model.row_noise else ():
            variances[np.isin(rows[kept], noisy)] = posterior.variances(wanted.take_rows(noisy))
        spreads[kept] = np.sqrt(variances) * units.scale[working[kept]]
    middles = fitted * units.scale[working] + units.shift[working]
    return whole.coding.fills(middles, columns, spreads)
