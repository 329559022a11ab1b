"""The Bayesian refit: variational factor analysis that learns its own rank."""

from dataclasses import replace

import numpy as np

from rankfill._factor_fit.iteration import Iteration, State
from rankfill._factor_fit.rank_search import fit_from_start
from rankfill._factor_fit.sampling import row_sample
from rankfill._factor_fit.sweep import (
    statistics,
    update,
)
from rankfill._model import FactorModel
from rankfill._observed import Block, InMemory, Observed
from rankfill._observed.inputs import block_sources
from rankfill._progress import report
from rankfill._types import Floats

_SWEEPS_TO_FORGET = 3
# On a very tall table, the rank is found on a sample with this many cells.
_CELLS_PER_COLUMN, _FEWEST_CELLS, _MOST_CELLS = 5000, 2**18, 2**24


class Refit(Iteration):
    """A whole fit, from the start to the finished model."""

    def run(self, rank: int | None, max_rank: int | None, tol: float, seed: int) -> State:
        """Fit a model of this `rank`, or else find the rank."""

        def is_done(state: State) -> bool:
            return state.gap <= tol

        n_cells = max(_CELLS_PER_COLUMN * self.counts.size, _FEWEST_CELLS)
        if n_cells <= min(self.counts.sum() / 4, _MOST_CELLS):
            found = self._on_sample(n_cells, seed).run(rank, max_rank, tol, seed)
            report("Refit: going on with all rows")
            state = self.converge(State(found.model, found.tightness), is_done)
        else:
            state = fit_from_start(self, rank, max_rank, is_done, seed)
        return replace(state, model=self._finished(state.model))

    def relearned(self, state: State, part: Observed) -> FactorModel:
        """Return the model after a few sweeps on a `part` of its rows, to forget the rest."""
        model, prior = state.model, self.prior(state)
        for _ in range(_SWEEPS_TO_FORGET):
            model, _ = update(part.sum(statistics, model), model, prior, model.noise)
        return model

    def _on_sample(self, n_cells: int, seed: int) -> "Refit":
        cells = row_sample(self.table, self.counts, n_cells, seed)
        sources, _ = block_sources(cells.to_csr(cells.values), 0, None, "missing")
        sample = InMemory(cells.n_rows, cells.n_columns, None, sources, keeps_blocks=True).settled()
        return replace(self, table=sample, counts=cells.column_counts)

    def _finished(self, model: FactorModel) -> FactorModel:
        """Whiten the model, and make its mean that of the filled table."""
        model = self.whitened(model)
        if not self.center:
            return model
        weights = model.weights.copy()
        weights[:, -1] += self.table.sum(_centred_sums, model) / self.table.n_rows
        return replace(model, weights=weights)


def _centred_sums(block: Block, model: FactorModel) -> Floats:
    return model.infer(block).centred_transposed_times(np.ones((block.n_rows, 1)))[:, 0]
