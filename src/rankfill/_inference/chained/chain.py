"""The chain: a sweep fits each equation to a Bayesian bootstrap of its rows, and redraws its holes.

The bootstrap makes the draws proper in Rubin's sense, also where an equation is not exactly right.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._inference.chained.equation import Equation
from rankfill._inference.chained.groups import Grouping, drawn_intercepts, fit_intercepts
from rankfill._inference.chained.predictors import choose_predictors
from rankfill._inference.chained.table import Completed, Features, Incomplete
from rankfill._table.kinds import Support


class Rows(NamedTuple):
    """How the rows of a table are related. Each field is (n,)."""

    groups: Grouping | None = None
    """Rows that share a random intercept."""
    replicates: Ints | None = None
    """Rows that the bootstrap takes together."""
    weights: Floats | None = None
    """Sampling weights."""


class Fitted(NamedTuple):
    """An equation in one sweep. Its units are rows, or the groups' first rows."""

    equation: Equation
    parameters: Floats
    design: Floats
    """(units, p)."""
    units: Ints
    known: Ints
    """The places among the units of those that it is fitted to."""
    weights: Floats
    """Theirs."""
    holes: Ints
    """The places of those that it draws. A censored cell is among both."""
    ends: Floats
    """(holes, 2) their ranges."""


Redraw = Callable[[Fitted], Floats]


class Chain:
    """Chained equations on a table in memory.

    The `targets` are the columns to draw, of which those with enough cells get an equation. The
    `forced` ones are in every equation.
    """

    def __init__(
        self,
        table: Incomplete,
        start: Floats,
        are_labels: Bools,
        support: Support,
        targets: Collection[int],
        rng: np.random.Generator,
        rows: Rows,
        forced: Sequence[int] = (),
    ) -> None:
        groups, exact, self.constants = rows.groups, table.are_exact, []
        if groups:
            columns = (j for j in targets if not table.sides[:, j].any())
            self.constants = [
                j for j in columns if groups.is_constant(table.values[:, j], exact[:, j])
            ]
            table = table.deduced(groups, self.constants)
            exact, start = table.are_exact, np.where(table.are_exact, table.values, start)
            start[:, self.constants] = start[groups.firsts[groups.labels]][:, self.constants]
        self.table, self.rng, self.rows, self.exact = table, rng, rows, exact
        self.features = Features.of(table, are_labels, start)
        self.state = Completed(self.features, start)
        drawn = [j for j in targets if self.features.bases[j].size and not exact[:, j].all()]
        by_row, by_group = ([j for j in drawn if (j in self.constants) == k] for k in (False, True))
        self.equations = self._equations(by_row, support, forced, None)
        if by_group:
            self.equations += self._equations(by_group, support, forced, groups)
        self.parameters: dict[int, Floats] = {}
        self.intercepts: dict[int, Floats] = {}

    def _equations(
        self, targets: list[int], support: Support, forced: Sequence[int], groups: Grouping | None
    ) -> list[Equation]:
        state, every = self.state, np.arange(len(self.exact))
        units, expanded = (
            (groups.firsts, groups.means(state.expanded)) if groups else (every, state.expanded)
        )
        seen, equations = self.exact[units], []
        for j, chosen in choose_predictors(self.features, expanded, seen, targets, forced).items():
            design = state.design(every, j, *chosen)
            equation = Equation.of(
                j,
                self.features.bases[j],
                chosen,
                state.values[units, j][seen[:, j]],
                (groups.means(design) if groups else design)[seen[:, j]],
                support,
                is_censored=bool(self.table.sides[:, j].any()),
                is_by_group=groups is not None,
            )
            equations.append(equation)
        return equations

    def sweep(self, redraw: Redraw | None = None) -> None:
        """Update each column in turn. `redraw` may take the place of the equations' own draws."""
        for equation in self.equations:
            fitted, j = self._fit(equation), equation.column
            values = (redraw or self.draw)(fitted)
            rows = fitted.units[fitted.holes]
            if equation.is_by_group and (groups := self.rows.groups):
                rows = np.flatnonzero(~self.exact[:, j])
                values = values[np.searchsorted(fitted.holes, groups.labels[rows])]
            self.state.put(rows, j, values)

    def draw(self, fitted: Fitted) -> Floats:
        """Return an equation's own draws for its holes."""
        design, uniform = fitted.design[fitted.holes], self.rng.random((fitted.holes.size, 1))
        return fitted.equation.draw(fitted.parameters, design, uniform, fitted.ends)[:, 0]

    def _fit(self, equation: Equation) -> Fitted:
        j, state, (groups, replicates, sampling) = equation.column, self.state, self.rows
        units = np.arange(len(state.values))
        design = state.design(units, j, equation.predictors, equation.n_scores)
        seen = ~np.isnan(self.table.values[:, j])
        if groups and equation.is_by_group:
            units, design = groups.firsts, groups.means(design)
        elif groups:
            cells = group_response(state, equation), design, seen, groups
            self.intercepts[j] = model = fit_intercepts(*cells, self.rng)
            normal = self.rng.standard_normal((groups.sizes.size, model.shape[1]))
            design = np.hstack([design, drawn_intercepts(model, *cells, normal)])
        known, holes = np.flatnonzero(seen[units]), np.flatnonzero(~self.exact[units, j])
        weights = self.rng.exponential(size=seen.size)
        weights = weights if replicates is None else weights[replicates]
        weights = (weights if sampling is None else weights * sampling)[units[known]]
        weights /= weights.mean()
        self.parameters[j] = parameters = equation.family.fit(
            state.values[units[known], j], design[known], weights, self.parameters.get(j)
        )
        ends = equation.ends(self.table, units[holes])
        return Fitted(equation, parameters, design, units, known, weights, holes, ends)


def group_response(state: Completed, equation: Equation) -> Floats:
    """Return the features that get random intercepts: a label's, or a number's more normal one."""
    span = state.features.spans[equation.column]
    response = state.expanded[:, span]
    return response[:, -1:] if state.features.are_numbers[span.start] else response
