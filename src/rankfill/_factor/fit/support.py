"""Hold a learned model, and those of its folds, to what the pattern of holes supports."""

from dataclasses import replace

import numpy as np

from rankfill._base.types import Floats
from rankfill._factor.fit.covariance_selection import CovarianceSelection
from rankfill._factor.fit.rare_columns import have_own_component, rare_columns, regressed
from rankfill._factor.fit.settings import Learned
from rankfill._factor.fit.spectrum import Spectrum
from rankfill._factor.model import FactorModel
from rankfill._table import Observed


def supported(learned: Learned, table: Observed, counts: Floats) -> Learned:
    """Return the model itself, unless some columns are rare or overlap weakly."""
    selection = CovarianceSelection.of(table, counts, learned.factors)
    rare = rare_columns(table, counts, learned.rank)
    regresses = selection is None and have_own_component(counts, rare, learned.factors)
    learned = replace(learned, rare=rare, overlap=selection.overlap if selection else None)
    if not (selection or regresses):
        return learned

    def held_back(model: FactorModel, rows: Observed) -> FactorModel:
        model = Spectrum.of(model, counts).whitened(np.ones(model.rank, bool))
        return selection(model) if selection else regressed(rows, counts, rare, model)

    return replace(
        learned,
        factors=held_back(learned.factors, table),
        relearn=lambda rows: held_back(learned.relearn(rows), rows),
        tied_rank=learned.rank,
    )
