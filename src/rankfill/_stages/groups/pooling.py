"""Let a group's means of the other columns stand in for those that a row lacks.

With P the regression on a whole row, and Q that on the cells that the row has, its own prediction
is Qx. Given its group's means u, it is Pu + Q(x − u). That differs by Pu − Qu, and no longer varies
within the group just because the rows have different holes.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.model import LowRankModel
from rankfill._factor.inference import infer
from rankfill._stages.groups.intercepts import Cells, RandomIntercepts
from rankfill._table import Block, DenseBlock, Observed
from rankfill._table.by_group import by_group


@dataclass(frozen=True, eq=False)
class Pooling:
    """Partial pooling of the groups' means in some columns."""

    columns: Annotated[Bools, "modelled"]
    ratios: Annotated[Floats, "pooled"]
    """Of the variance within groups to that between them."""

    @classmethod
    def of(cls, columns: Bools, values: Floats, groups: Ints, are_constant: Bools) -> Self:
        """Learn from (n, pooled) centred values."""
        cells = Cells(values, np.zeros(values.shape), np.ones(values.shape))
        model = RandomIntercepts.of(cells, groups, are_constant)
        return cls(columns, model.within / model.between)

    @property
    def is_consistent(self) -> bool:
        """Whether there is a ratio for each column."""
        return bool(self.columns.sum() == self.ratios.size)

    def means(self, table: Observed, model: LowRankModel) -> Floats:
        """Return (groups, pooled) the shrunken means, and NaN where a group has no value."""
        counts, sums = by_group(table, np.add, _counted, model, self.columns).swapaxes(0, 1)
        centres = model.factors.weights[self.columns, -1]
        means: Floats = (sums + self.ratios * centres) / (counts + self.ratios).clip(min=1)
        return np.where(counts > 0, means, np.nan)

    def shifts(self, working: Block, model: LowRankModel, means: Floats) -> Floats:
        """Return (n, modelled) Pu − Qu, for standardised rows and their groups' `means`."""
        table = np.full((working.n_rows, working.n_columns), np.nan)
        table[:, self.columns] = means
        whole = DenseBlock.from_array(table, working.rows)
        own = whole.keep(working.to_dense().mask > 0)
        # A contrast would be predicted from its category's others, which hold the cell itself.
        return (_predicted(whole, model) - _predicted(own, model)) * model.are_numbers


def _counted(block: Block, model: LowRankModel, columns: Bools) -> Floats:
    cells = model.working_rows(block).exact().take_columns(columns).to_dense()
    return np.stack([cells.mask, cells.values], axis=1)


def _predicted(rows: Block, model: LowRankModel) -> Floats:
    posterior = infer(rows, model.factors)
    return rows.with_values(rows.values - posterior.leave_one_out()[0]).overlay(posterior.fitted())
