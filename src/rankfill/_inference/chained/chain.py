"""The chain: a sweep fits each equation to a Bayesian bootstrap of its rows, and redraws its holes.

The bootstrap makes the draws proper in Rubin's sense, also where an equation is not exactly right.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._inference.chained.equation import Equation
from rankfill._inference.chained.groups import Grouping, drawn_intercepts, fit_intercepts
from rankfill._inference.chained.predictors import choose_predictors
from rankfill._inference.chained.table import Completed, Features, Incomplete
from rankfill._stages.groups.constants import constant_columns
from rankfill._table import DenseBlock
from rankfill._table.kinds import Support


class Rows(NamedTuple):
    """How the rows of a table are related. Each field is (n,)."""

    groups: Grouping | None = None
    """Rows that share a random intercept."""
    replicates: Ints | None = None
    """Rows that the bootstrap takes together."""
    weights: Floats | None = None
    """Sampling weights."""


class Units(NamedTuple):
    """An equation's rows or, for a column that is constant within groups, its groups."""

    rows: Ints
    """The first row of each, for those that it is fitted to and then for those that it draws. A
    censored cell is among both."""
    n_known: int
    ends: Floats
    """(holes, 2) the ranges of the latter."""


class Fitted(NamedTuple):
    """An equation in one sweep."""

    equation: Equation
    units: Units
    parameters: Floats
    design: Floats
    """(units, p)."""
    weights: Floats
    """Of the known units."""
    is_at_mode: bool
    """Whether the sweep only approaches the estimates, and draws no parameters."""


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
            cells = DenseBlock.from_array(table.values, np.arange(len(start))).to_sparse()
            are_constant = constant_columns(cells, groups.labels) & ~table.sides.any(axis=0)
            self.constants = [j for j in targets if are_constant[j]]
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
        self.equations.sort(key=lambda equation: -exact[:, equation.column].sum())
        self._units = {equation.column: self._units_of(equation) for equation in self.equations}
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
            design = state.design(every, j, chosen.features, chosen.n_scores)
            if groups:
                design = groups.means(design)
            elif self.rows.groups:
                # The family must suit the errors within groups, which may be far smaller.
                design = self._with_intercepts(j, design, self.rows.groups)[0]
            equation = Equation.of(
                j,
                self.features.bases[j],
                chosen,
                state.values[units, j][seen[:, j]],
                design[seen[:, j]],
                support,
                is_censored=bool(self.table.sides[:, j].any()),
                is_by_group=groups is not None,
            )
            equations.append(equation)
        return equations

    def _with_intercepts(self, j: int, design: Floats, groups: Grouping) -> tuple[Floats, Floats]:
        """Add drawn effects of the groups to all rows' design. Also return their mixed model."""
        cells = group_response(self.state, j), design, ~np.isnan(self.table.values[:, j]), groups
        model = fit_intercepts(*cells, self.rng)
        normal = self.rng.standard_normal((groups.sizes.size, model.shape[1]))
        return np.hstack([design, drawn_intercepts(model, *cells, normal)]), model

    def _units_of(self, equation: Equation) -> Units:
        groups, j = self.rows.groups, equation.column
        rows = groups.firsts if groups and equation.is_by_group else np.arange(len(self.exact))
        known, holes = rows[~np.isnan(self.table.values[rows, j])], rows[~self.exact[rows, j]]
        return Units(np.append(known, holes), known.size, equation.ends(self.table, holes))

    def sweep(self, redraws: Mapping[int, Redraw] | None = None, *, at_mode: bool = False) -> None:
        """Update each column in turn.

        In a column with one of the `redraws`, the equation only proposes, and stays at its mode.
        """
        for equation in self.equations:
            redraw = (redraws or {}).get(j := equation.column)
            fitted = self._fit(equation, at_mode=at_mode, bootstrap=not (at_mode or redraw))
            values, rows = (redraw or self._draw)(fitted), fitted.units.rows[fitted.units.n_known :]
            if equation.is_by_group and (groups := self.rows.groups):
                chosen = groups.labels[rows]
                values, rows = values.repeat(groups.sizes[chosen]), groups.rows_of(chosen)
            self.state.put(rows, j, values)

    def _draw(self, fitted: Fitted) -> Floats:
        design = fitted.design[fitted.units.n_known :]
        uniform = self.rng.random((len(design), 1))
        return fitted.equation.draw(fitted.parameters, design, uniform, fitted.units.ends)[:, 0]

    def _fit(self, equation: Equation, *, at_mode: bool, bootstrap: bool) -> Fitted:
        j, state, (groups, replicates, sampling) = equation.column, self.state, self.rows
        units, n = self._units[j], len(state.values)
        rows, known = np.arange(n) if groups else units.rows, units.rows[: units.n_known]
        design = state.design(rows, j, equation.predictors, equation.n_scores)
        if groups and equation.is_by_group:
            design = groups.means(design)[groups.labels[units.rows]]
        elif groups:
            design, self.intercepts[j] = self._with_intercepts(j, design, groups)
            design = design[units.rows]
        weights = self.rng.standard_exponential(n) if bootstrap else np.ones(n)
        weights = weights[known if replicates is None else replicates[known]]
        if sampling is not None:
            weights *= sampling[known]
        weights *= known.size / weights.sum()
        if at_mode or bootstrap:
            cells_and_weights = state.values[known, j], design[: known.size], weights
            self.parameters[j] = equation.family.fit(
                *cells_and_weights, self.parameters.get(j), self.rng if bootstrap else None
            )
        return Fitted(equation, units, self.parameters[j], design, weights, at_mode)


def group_response(state: Completed, column: int) -> Floats:
    """Return the features that get random intercepts: a label's, or a number's more normal one."""
    span = state.features.spans[column]
    return state.expanded[:, span][:, state.features.are_main[span]]
