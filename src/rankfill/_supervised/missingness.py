"""Informative missingness: indicators of missing values, as an offset that all learners share."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._distribution.predictive import Predictive
from rankfill._table import Block


@dataclass(frozen=True, eq=False)
class MissingnessEffects:
    """What a missing value in each of some columns adds to a number or to the logits."""

    columns: Annotated[Ints, "informative"]
    rates: Annotated[Floats, "informative"]
    """The shares of the training rows that lack them."""
    effects: Annotated[Floats, "informative outputs"]
    intercepts: Annotated[Floats, "outputs"]
    share: float
    """Of the predictions' spread."""

    def parts(self, rows: Predictive) -> Floats:
        """Return (n, informative, outputs) what each adds, against an average row."""
        return (indicators(rows.block, self.columns) - self.rates)[..., None] * self.effects

    def offsets(self, rows: Predictive) -> Floats:
        """Return (n, outputs)."""
        offsets: Floats = self.parts(rows).sum(axis=1) + self.intercepts
        return offsets

    def importances(self, others: Floats) -> Floats:
        """Join its columns' shares to the (d,) shares of their values."""
        sizes = np.zeros(others.size)
        sizes[self.columns] = np.sqrt(self.rates * (1 - self.rates) * (self.effects**2).sum(axis=1))
        share = self.share if others.any() else 1.0
        return others + share * (sizes / (sizes.sum() or 1.0) - others)


def indicators(block: Block, columns: Ints) -> Floats:
    """Return (n, columns) 1 where these rising columns of a table are missing."""
    chosen = np.isin(np.arange(block.n_columns), columns)
    return 1 - block.take_columns(chosen).to_dense().mask
