"""Say which cells are outliers for their row or their series, and what was expected there."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._base.warn import OutlierWarning, warn
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.predictive import Predictive, ask
from rankfill._stages.outliers.detector import Detector, detector_columns
from rankfill._stages.time.dynamics import Dynamics
from rankfill._table import Block, InMemory, Observed
from rankfill._table.table import column_name

# More columns would bury the advice that follows them.
_MOST_NAMED = 10
# Rows are filled so many cells at a time, which is 8 MiB an array.
_CELLS_AT_ONCE = 2**20


def active_columns(model: LowRankModel) -> Bools:
    """Tell, (d,), in which columns the model's detector sets outliers aside."""
    if (detector := model.part(Detector)) and detector.is_on:
        return detector.active & detector.checked(model.coding)
    return np.zeros(model.coding.columns.size, bool)


def sets_outliers_aside(model: LowRankModel) -> bool:
    """Tell whether any part of the model does."""
    detector, dynamics = model.part(Detector), model.part(Dynamics)
    return bool((detector and detector.is_on) or (dynamics and np.isfinite(dynamics.limits).any()))


def trusting(model: LowRankModel) -> LowRankModel:
    """Return the model that takes every cell as it is."""
    return replace(model, parts=[part for part in model.parts if not isinstance(part, Detector)])


def detecting(model: LowRankModel) -> LowRankModel:
    """Return a model that sets outliers aside."""
    detector = model.part(Detector)
    if detector is None:
        return model.with_part(Detector.of_model(model))
    if detector.is_on:
        return model
    # A model that has counted outliers may be spoilt by them, which the detector's own is not.
    coding, detector = (
        replace(model.coding, transforms=detector.transforms),
        replace(detector, is_on=True),
    )
    return LowRankModel(coding, detector.units, detector.factors, parts=[detector])


@dataclass(frozen=True, eq=False)
class OutlyingCells:
    """A table's cellwise outliers, in the order of its rows. Each field is (cells,)."""

    rows: Ints = field(default_factory=lambda: np.empty(0, np.intp))
    columns: Ints = field(default_factory=lambda: np.empty(0, np.intp))
    observed: Floats = field(default_factory=lambda: np.empty(0))
    expected: Floats = field(default_factory=lambda: np.empty(0))
    distances: Floats = field(default_factory=lambda: np.empty(0))
    """From the one to the other, in units of the column's noise."""
    are_set_aside: Bools = field(default_factory=lambda: np.empty(0, bool))

    @classmethod
    def of(cls, table: Observed, model: LowRankModel) -> Self:
        """List those of a table."""
        robust, detector = detecting(model), model.part(Detector)
        rows, columns, observed, expected = np.hstack(
            [np.empty((4, 0)), *table.sum(_listed, robust)]
        )
        rows, columns = rows.astype(np.intp), columns.astype(np.intp)
        active = detector.active & detector.is_on if detector else np.zeros(table.n_columns, bool)
        distances = np.abs(observed - expected) / robust.noise[columns]
        return cls(rows, columns, observed, expected, distances, active[columns])

    def __len__(self) -> int:
        return self.rows.size

    def worst(self, count: int) -> Ints:
        """Return the places in the list of the furthest ones, in the list's order."""
        return np.sort(np.argsort(-self.distances, kind="stable")[:count])


def _outliers(block: Block, model: LowRankModel) -> tuple[Ints, Ints]:
    """Return the places and columns of the cells that contradict their row or their neighbours."""
    detector, dynamics = model.part(Detector), model.part(Dynamics)
    assert detector is not None
    places, columns = detector.outliers(block, model.coding)
    if block.evidence is None or dynamics is None:
        return places, columns
    is_odd = np.zeros((block.n_rows, block.n_columns), bool)
    is_odd[places, columns] = True
    cells = detector_columns(block, model.coding, model.units)
    rows, working = np.nonzero(dynamics.outliers(cells, is_odd[:, model.sources]))
    return rows, model.sources[working]


def _listed(block: Block, model: LowRankModel) -> list[Floats]:
    places, columns = _outliers(block, model)
    rows, parts = np.unique(places), []
    step = max(_CELLS_AT_ONCE // block.n_columns, 1)
    for some in (rows[first : first + step] for first in range(0, rows.size, step)):
        part, here = block.take_rows(some), np.isin(places, some)
        i, j = np.searchsorted(some, places[here]), columns[here]
        values = part.zero_filled()[i, j], expected_values(part, model)[i, j]
        parts.append(np.array([part.rows[i], j, *values]))
    return parts


def outlier_marks(block: Block, model: LowRankModel) -> Floats:
    """Return (n, d) ones in the outliers of a `detecting` model."""
    marks = np.zeros((block.n_rows, block.n_columns))
    marks[_outliers(block, model)] = 1
    return marks


def set_aside_marks(block: Block, model: LowRankModel) -> Floats:
    """Return (n, d) ones in the cells that the model takes for holes."""
    marks = np.zeros((block.n_rows, block.n_columns))
    if detector := model.part(Detector):
        marks[detector.set_aside(block, model.coding)] = 1
    return marks


def expected_values(block: Block, model: LowRankModel) -> Floats:
    """Return (n, d) the fill of each cell, were it a hole."""
    values = ask(block, model, _left_out)
    values[:, model.coding.are_coded] = np.nan
    return values


def _left_out(rows: Predictive) -> Floats:
    if not rows.rests_on_row:
        return rows.denoised()
    posterior, coding = rows.posterior(), rows.coding
    cells, (errors, variances) = posterior.block, posterior.leave_one_out()
    middles = rows.model.restored(cells.with_values(cells.values - errors).zero_filled())
    spreads = rows.model.restored_spreads(cells.with_values(variances).zero_filled() ** 0.5)
    return np.where(spreads > 0, coding.fills(middles, coding.columns, spreads), rows.denoised())


def warn_of_outliers(counts: Floats, names: Sequence[Any] | None, of_targets: str = "") -> None:
    """Name the columns with (d,) `counts` of cells that are set aside, after any targets."""
    columns = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
    if not (columns or of_targets):
        return
    named = ", ".join(f"{column_name(names, j)} ({counts[j]:,.0f})" for j in columns[:_MOST_NAMED])
    rest = f" and {len(columns) - _MOST_NAMED:,} more" * (len(columns) > _MOST_NAMED)
    of_cells = (
        f"{counts.sum():,.0f} cell(s) are set aside as outliers, in column(s) {named}{rest}. The "
        "model takes them as missing. "
    )
    cure = "Check them against their source, and use robust=False if they are right."
    warn(of_targets + of_cells * bool(columns) + cure, OutlierWarning)


def with_outliers_named(table: Observed, model: LowRankModel) -> Observed:
    """Find the cells of new rows that will be set aside, and warn of them.

    A lazy table warns for each of its blocks, when that is computed.
    """
    if not sets_outliers_aside(model):
        return table
    if not isinstance(table, InMemory):
        return table.apply(_named, model, table.names)
    rows, columns, counts = zip(*table.sum(_counted, model), strict=True)
    warn_of_outliers(np.sum(counts, axis=0), table.names)
    cells = np.concatenate(rows), np.concatenate(columns)
    return table.apply(lambda block: replace(block, outliers=cells))


def _named(block: Block, model: LowRankModel, names: Sequence[Any] | None) -> Block:
    [(rows, columns, counts)] = _counted(block, model)
    warn_of_outliers(counts, names)
    return replace(block, outliers=(rows, columns))


def _counted(block: Block, model: LowRankModel) -> list[tuple[Ints, Ints, Floats]]:
    """Return the detector's cells, and (d,) their counts together with those of spikes in time."""
    places = columns = block.rows[:0]
    if detector := model.part(Detector):
        places, columns = detector.set_aside(block, model.coding)
    counts = np.bincount(columns, minlength=block.n_columns).astype(np.float64)
    if block.evidence is not None and (dynamics := model.part(Dynamics)):
        counts += np.bincount(model.sources, dynamics.are_spikes(block).sum(axis=0), counts.size)
    return [(block.rows[places], columns, counts)]
