"""What a chain has learned, frozen, so that it can draw the holes of any rows."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from scipy import special

from rankfill._base.types import Floats, Ints
from rankfill._inference.chained.chain import Chain, group_response
from rankfill._inference.chained.equation import Equation
from rankfill._inference.chained.groups import Grouping, drawn_intercepts
from rankfill._inference.chained.table import Completed, Features, Incomplete
from rankfill._table import uniform_hash

# Further draws use the same states again, which adds 1/32 to the variance between draws.
N_STATES, _BURN_IN = 32, 6
# Successive states are correlated, so successive draws take states this far apart.
_STRIDE = 13
# Of the Gibbs sampler, from a start that is nearly right already.
_SWEEPS = 8
# The features of the tables that are drawn at once.
_CELLS_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False)
class Posterior:
    """An equation, with its parameters in each state."""

    equation: Equation
    parameters: Annotated[Floats, "states parameters"]
    intercepts: Annotated[Floats, "states moments responses"] | None
    """Those of its mixed model, if the rows have groups."""


@dataclass(frozen=True, eq=False)
class Sampler:
    """It holds no row of the table."""

    features: Features
    posteriors: list[Annotated[Posterior, "apart"]]
    constants: list[int]
    """The columns that are constant within groups."""

    @classmethod
    def of(cls, chain: Chain) -> Self:
        """Run a chain, and keep its states."""
        states = []
        for _ in range(_BURN_IN + N_STATES):
            chain.sweep()
            states.append((dict(chain.parameters), dict(chain.intercepts)))
        posteriors = []
        for equation in chain.equations:
            j, kept = equation.column, states[_BURN_IN:]
            intercepts = np.array([s[1][j] for s in kept]) if j in chain.intercepts else None
            posteriors.append(Posterior(equation, np.array([s[0][j] for s in kept]), intercepts))
        return cls(chain.features, posteriors, chain.constants)

    def redrawn(
        self, table: Incomplete, starts: Floats, rows: Ints, seed: int, groups: Grouping | None
    ) -> Floats:
        """Move (n, draws, d) completed tables by Gibbs sampling. `rows` number the rows.

        Without groups, a row's draws depend on its cells and its number alone.
        """
        n, count, d = starts.shape
        if groups:
            table = table.deduced(groups, self.constants)
            starts = np.where(table.are_exact[:, None], table.values[:, None], starts)
        step = 1 if groups else max(_CELLS_AT_ONCE // max(n * self.features.sources.size, 1), 1)
        drawn = np.empty(starts.shape)
        for first in range(0, count, step):
            numbers = np.arange(first, min(first + step, count))
            state = Completed(self.features, starts[:, numbers].reshape(-1, d))
            self._gibbs(state, table, numbers, rows, seed, groups)
            drawn[:, numbers] = state.values.reshape(n, numbers.size, d)
        return drawn

    def _gibbs(
        self,
        state: Completed,
        table: Incomplete,
        numbers: Ints,
        rows: Ints,
        seed: int,
        groups: Grouping | None,
    ) -> None:
        """The state has each row once for each of the draws with these `numbers`."""
        first = int(uniform_hash(seed, "state", 0)[0] * N_STATES)
        states, (n, d) = (first + _STRIDE * numbers) % N_STATES, table.values.shape
        are_open = ~table.are_exact
        for posterior in self.posteriors:
            are_open[:, posterior.equation.column] &= posterior.equation.can_draw(table)
        are_open = np.repeat(are_open, numbers.size, axis=0)
        for sweep in range(_SWEEPS):
            for posterior in self.posteriors:
                equation, j = posterior.equation, posterior.equation.column
                # A row that has a follower knows more than the equation does, and keeps its start.
                holes = np.flatnonzero(are_open[:, j] & are_open[:, equation.followers].all(axis=1))
                if not holes.size:
                    continue
                places, draws = np.divmod(holes, numbers.size)
                streams = (numbers[draws] * _SWEEPS + sweep) * d + j
                if groups is None:
                    design = state.design(holes, j, equation.predictors, equation.n_scores)
                else:
                    design = state.design(np.arange(n), j, equation.predictors, equation.n_scores)
                    if posterior.intercepts is None:
                        design = groups.means(design)[groups.labels]
                        places = groups.firsts[groups.labels[holes]]
                    else:
                        response, seen = group_response(state, j), table.values[:, j]
                        lots = np.indices((groups.sizes.size, response.shape[1]))
                        normal = special.ndtri(uniform_hash(seed, f"group {streams[0]}", *lots))
                        cells = response, design, ~np.isnan(seen), groups
                        effects = drawn_intercepts(posterior.intercepts[states[0]], *cells, normal)
                        design = np.hstack([design, effects])
                    design = design[holes]
                uniform = uniform_hash(seed, "gibbs", rows[places], streams)[:, None]
                parameters, ends = posterior.parameters[states[draws]], equation.ends(table, places)
                state.put(holes, j, equation.draw(parameters, design, uniform, ends)[:, 0])
