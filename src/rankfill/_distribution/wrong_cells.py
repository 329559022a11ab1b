"""The wrong cells of some rows, and the values that their rows suggest instead."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.predictive import Predictive, ask
from rankfill._distribution.screen import LEAST_LIMIT, Detector, screened_columns
from rankfill._distribution.timed import IS_SPIKE, MEAN, SPREAD
from rankfill._table import Block, Observed

_MOST_CELLS = 2**20


def judge_of(model: LowRankModel) -> LowRankModel:
    """Return a model that sets wrong cells aside."""
    if model.screen and not model.screens:
        # A model that has counted wrong cells may be spoilt by them, which the screen's own is not.
        return LowRankModel.of_screen(model.screen, model.coding)
    screen = model.screen or Detector.of_model(model.coding, model.units, model.factors)
    return replace(model, screen=screen, screens=True)


@dataclass(frozen=True, eq=False)
class CellOutliers:
    """A list of them, in the order of the rows. Each field is (cells,)."""

    rows: Ints
    columns: Ints
    found: Floats
    expected: Floats
    distances: Floats
    """From the one to the other, in units of the column's noise."""
    are_set_aside: Bools

    @classmethod
    def none(cls) -> Self:
        """Return an empty list."""
        places, values = np.empty(0, np.intp), np.empty(0)
        return cls(places, places, values, values, values, np.empty(0, bool))

    @classmethod
    def of(cls, table: Observed, model: LowRankModel) -> Self:
        """List those of a table."""
        judge = judge_of(model)
        rows, columns, found, expected = np.hstack([np.empty((4, 0)), *table.sum(_listed, judge)])
        rows, columns = rows.astype(np.intp), columns.astype(np.intp)
        active = (
            model.screen.active & model.screens if model.screen else np.zeros(table.n_columns, bool)
        )
        distances = np.abs(found - expected) / judge.noise[columns]
        return cls(rows, columns, found, expected, distances, active[columns])

    def worst(self, count: int) -> Ints:
        """Return the places in the list of the furthest ones, in the list's order."""
        return np.sort(np.argsort(-self.distances, kind="stable")[:count])


def _found(block: Block, judge: LowRankModel) -> tuple[Ints, Ints]:
    """Return the places and columns of the cells that contradict their row or their neighbours."""
    assert judge.screen is not None
    places, columns = judge.screen.wrong_cells(block, judge.coding)
    if block.evidence is None or judge.dynamics is None:
        return places, columns
    # What the row finds odd is right all the same if the neighbours bear it out.
    cells = screened_columns(block, judge.coding, judge.units).zero_filled()
    is_far = np.abs(cells - block.evidence[:, MEAN]) > LEAST_LIMIT * block.evidence[:, SPREAD]
    is_odd, sources = (
        np.zeros((block.n_rows, block.n_columns), bool),
        judge.coding.sources[judge.units.modelled],
    )
    is_odd[places, columns] = True
    rows, working = np.nonzero((is_odd[:, sources] & is_far) | (block.evidence[:, IS_SPIKE] > 0))
    return rows, sources[working]


def _listed(block: Block, judge: LowRankModel) -> list[Floats]:
    places, columns = _found(block, judge)
    rows, parts = np.unique(places), []
    step = max(_MOST_CELLS // block.n_columns, 1)
    for some in (rows[first : first + step] for first in range(0, rows.size, step)):
        part, own = block.take_rows(some), np.isin(places, some)
        i, j = np.searchsorted(some, places[own]), columns[own]
        values = part.zero_filled()[i, j], expected_values(part, judge)[i, j]
        parts.append(np.array([part.rows[i], j, *values]))
    return parts


def wrong_marks(block: Block, judge: LowRankModel) -> Floats:
    """Return (n, d) ones in the wrong cells."""
    marks = np.zeros((block.n_rows, block.n_columns))
    marks[_found(block, judge)] = 1
    return marks


def expected_values(block: Block, judge: LowRankModel) -> Floats:
    """Return (n, d) the fill of each cell, were it a hole."""
    values = ask(block, judge, _left_out)
    values[:, judge.coding.are_categories] = np.nan
    return values


def _left_out(law: Predictive) -> Floats:
    if law.timed is not None:
        return law.denoised()
    posterior, coding, units = law.posterior(), law.coding, law.units
    cells, (errors, variances) = posterior.block, posterior.leave_one_out()
    middles = units.restore(cells.with_values(cells.values - errors).zero_filled())
    spreads = units.restore_spreads(cells.with_values(variances).zero_filled() ** 0.5)
    middles, spreads = coding.numbers(middles), coding.numbers(spreads)
    return np.where(spreads > 0, coding.fills(middles, coding.columns, spreads), law.denoised())
