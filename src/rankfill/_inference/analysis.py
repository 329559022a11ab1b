"""A formula and a family, applied to the completed tables of a chain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._inference.compatible import Outcome
from rankfill._inference.families import Binomial, Cox, Data, Estimates, Family
from rankfill._inference.formula import Formula
from rankfill._inference.pooling import Pooled, rubins_rules


@dataclass(frozen=True, eq=False)
class Analysis:
    """Its tables are (n, k) numbers, which begin with the formula's columns in their order."""

    formula: Formula
    family: Family
    labels: Mapping[int, tuple[Floats, Any]]
    """For each column of labels, their sorted codes and an array of what those stand for."""
    weights: Floats | None
    groups: Ints | None

    @property
    def width(self) -> int:
        """The number of the formula's columns."""
        return len(self.formula.columns)

    def cells(self, values: Floats) -> dict[Any, Any]:
        """Return the columns as the formula takes them."""
        cells = dict(zip(self.formula.columns, values.T, strict=False))
        for j, (codes, labels) in self.labels.items():
            cells[self.formula.columns[j]] = labels.take(np.searchsorted(codes, values[:, j]))
        return cells

    def response(self, cells: Mapping[Any, Any]) -> Floats:
        """Return (n, 1 or 2). Of two labels, the second counts as 1."""
        outcome, *events = self.formula.response(cells)
        if outcome.shape[1] > 1 + isinstance(self.family, Binomial) or any(
            event.shape[1] > 1 for event in events
        ):
            raise self.refusal("it has labels")
        return np.hstack([outcome[:, -1:], *events])

    def refusal(self, cause: str) -> ValueError:
        """Say that the outcome does not suit the family."""
        cure = "Recode it, or choose another family."
        if isinstance(self.family, Cox):
            cure = 'If an event has another code, give a comparison, as in event="status == 2".'
        elif isinstance(self.family, Binomial):
            cure = 'Compare it with a value, as in "I(y == 2) ~ x", or choose another family.'
        return ValueError(
            f"For a {self.family.title}, the outcome {self.formula.outcome_name} must be "
            f"{self.family.rule}, but {cause}. {cure}"
        )

    def data(self, values: Floats, response: Floats | None = None) -> Data:
        """Evaluate the formula, or only its right side if the `response` is known."""
        cells = self.cells(values)
        response = self.response(cells) if response is None else response
        return Data(*self.formula.design(cells), response, self.weights, self.groups)

    def are_possible(self, data: Data) -> Bools:
        """Tell which rows the family can take."""
        are_finite = np.isfinite(data.design).all(axis=1) & np.isfinite(data.offset)
        return np.asarray(are_finite & self.family.are_possible(data.response))

    def fit(self, data: Data, start: Floats | None = None) -> Estimates:
        """Fit one table, starting from the coefficients of a like one."""
        return self.family.fit(data, self.formula.names, start)

    def pooled(self, fits: Sequence[Estimates], level: float) -> Pooled:
        """Combine the fits of the tables."""
        values, covariances = (np.array([fit[k] for fit in fits]) for k in (0, 1))
        squares, within = covariances.diagonal(axis1=1, axis2=2), covariances.mean(axis=0)
        pooled = rubins_rules(values, squares, within, self.formula.names, fits[0].dof, level)
        return replace(pooled, _terms=self.formula.terms)

    def outcome(self, values: Floats, data: Data, coefficients: Floats) -> Outcome:
        """Return what a fit to these `data` says of candidates for the table's cells.

        It holds while the covariates change, so a sweep draws the outcome last.
        """
        likelihood, responses = self.family.likelihood(data, coefficients), data.response

        def of_candidates(rows: Ints, j: int, candidates: Floats) -> tuple[Floats, Floats, Floats]:
            shape, columns = candidates.shape, self.formula.columns
            table = np.repeat(values[rows, : self.width], shape[1], axis=0)
            table[:, j] = candidates.ravel()
            cells = self.cells(table)
            design, offset = self.formula.design(cells)
            design, offset = design.reshape(*shape, -1), offset.reshape(shape)
            if columns[j] in self.formula.outcomes:
                response = self.response(cells).reshape(*shape, -1)
            else:
                response = responses[rows, None]
            with np.errstate(all="ignore"):
                logs, residuals = likelihood(design @ coefficients + offset, response)
            return np.where(self.family.are_possible(response), logs, np.nan), residuals, design

        return of_candidates
