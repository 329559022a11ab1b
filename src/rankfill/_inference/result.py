"""The result of `regress`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from rankfill._base.types import Bools, Floats
from rankfill._inference.analysis import Analysis
from rankfill._inference.families import Cox, NotEstimableError
from rankfill._inference.methods import methods_paragraph
from rankfill._inference.pooling import COLUMNS, Pooled, WaldTest
from rankfill._inference.run import Run


@dataclass(frozen=True, eq=False)
class Draws:
    """The imputed tables of a regression, as (n, d) numbers."""

    names: list[Any]
    are_open: Bools
    are_shiftable: Bools
    """(d,)."""
    run: Run
    as_frame: Callable[[Floats], Any]

    def tables(self, shift: Mapping[Any, float]) -> list[Floats]:
        """Return them, with a shift added to the imputed values of some columns."""
        shifts = np.array([shift.get(name, 0.0) for name in self.names]) * self.run.are_unknown
        tables = [self.run.last.copy() for _ in self.run.holes]
        for table, holes in zip(tables, self.run.holes, strict=True):
            table[self.are_open] = holes
            table += shifts
        return tables


def checked_shift(shift: Any, columns: Sequence[Any], are_shiftable: Bools) -> dict[Any, float]:
    """Refuse a shift that could change no estimate, or that makes no sense."""
    if not isinstance(shift, Mapping):
        raise ValueError(f"shift={shift!r} is not valid. Give a mapping from columns to numbers.")
    allowed = [name for name, can in zip(columns, are_shiftable, strict=False) if can]
    for name, amount in shift.items():
        if name not in allowed:
            raise ValueError(
                f"Column {name!r} cannot be shifted. Name a column of the formula that holds "
                "numbers, with more than two values, and has missing values. Here those are "
                f"{allowed}."
            )
        if not isinstance(amount, int | float | np.number) or not np.isfinite(amount):
            raise ValueError(f"The shift {amount!r} of {name!r} is not valid. Give a number.")
    return {name: float(amount) for name, amount in shift.items()}


@dataclass(frozen=True, eq=False, repr=False)
class Regression:
    """A regression that is pooled over imputed tables.

    Attributes
    ----------
    formula, family, event, weights, groups, level, shift
        As they were given.
    auxiliary : list
        The columns that only helped to impute.
    imputed : DataFrame of bool
        Which cells of the modelled columns were drawn.
    trace : DataFrame
        For each sweep and each incomplete column, the mean of its imputed values, or the share of
        its commonest label. The draws begin after `burn_in` sweeps.
    """

    formula: str
    family: str
    event: Any
    weights: Any
    groups: Any
    level: float
    auxiliary: list[Any]
    imputed: Any
    trace: Any
    _analysis: Analysis
    _draws: Draws
    shift: dict[Any, float] = field(default_factory=dict)

    @cached_property
    def _pooled(self) -> Pooled:
        analysis, fits = self._analysis, self._draws.run.fits
        if any(self.shift.values()):
            tables = [analysis.data(table) for table in self._draws.tables(self.shift)]
            if not all(analysis.are_possible(data).all() for data in tables):
                raise ValueError(
                    f"The shift {self.shift} gives values that the formula cannot take, as a "
                    "logarithm or a count cannot be negative. Use a smaller one."
                )
            fits = [analysis.fit(data) for data in tables]
        return analysis.pooled(fits, self.level)

    @cached_property
    def table(self) -> Any:
        """A frame by term: estimate, se, lower, upper, p, dof and missing_information."""
        return self._pooled.table

    @cached_property
    def complete_cases(self) -> Any:
        """The same table from the rows that have all the formula's columns; NaN if too few do."""
        analysis, draws = self._analysis, self._draws
        data = analysis.data(draws.run.last).take(self._are_complete)
        try:
            return analysis.pooled([analysis.fit(data)], self.level).table
        except NotEstimableError:
            return pd.DataFrame(np.nan, analysis.formula.names, COLUMNS)

    @cached_property
    def tables(self) -> list[Any]:
        """The imputed frames."""
        return [self._draws.as_frame(table) for table in self._draws.tables(self.shift)]

    @property
    def terms(self) -> dict[str, list[str]]:
        """The rows of `table` that belong to each term."""
        return self._pooled.terms

    def test(self, *terms: Any) -> WaldTest:
        """Test that all coefficients of some terms are zero, by the pooled Wald statistic D1.

        Parameters
        ----------
        *terms : str or list of str
            Terms such as "ward" or "x:ward", or single rows of `table`.

        Returns
        -------
        WaldTest
            The F `statistic`, its `p`, and its two degrees of freedom.
        """
        return self._pooled.test(*terms)

    def shifted(self, shift: Mapping[Any, float]) -> Self:
        """Analyse the same draws again, with another shift.

        Parameters
        ----------
        shift : mapping
            From columns to what is added to their imputed values.

        Returns
        -------
        Regression
        """
        shift = checked_shift(shift, self._analysis.formula.columns, self._draws.are_shiftable)
        result = replace(self, shift=shift)
        # A shift that the formula cannot take is refused here, and not on first use.
        _ = result.table
        return result

    @property
    def _are_complete(self) -> Bools:
        return np.asarray(~self._draws.are_open[:, : self._analysis.width].any(axis=1))

    @property
    def n_rows(self) -> int:
        """The number of rows that were analysed."""
        return len(self.imputed)

    @property
    def n_complete(self) -> int:
        """Those that have all the formula's columns."""
        return int(self._are_complete.sum())

    @property
    def n_draws(self) -> int:
        """The number of imputed tables."""
        return len(self._draws.run.fits)

    @property
    def burn_in(self) -> int:
        """The sweeps before the first draw."""
        return self._draws.run.burn_in

    @property
    def methods(self) -> str:
        """A paragraph of methods, for an author to adapt."""
        analysis = self._analysis
        counts = self.imputed[analysis.formula.columns].sum()
        is_label = 0 in analysis.labels and analysis.formula.is_outcome_a_column
        outcome = analysis.labels[0][1].categories[-1] if is_label else None
        ties = " with Breslow's rule for ties" * isinstance(analysis.family, Cox)
        return methods_paragraph(self, analysis.family.title + ties, counts[counts > 0], outcome)

    def __repr__(self) -> str:
        title = f"{self._analysis.family.title}: {self.formula}"
        counts = f"{self.n_rows:,} rows, {self.n_complete:,} complete, {self.n_draws} draws"
        table = self.table.to_string(float_format="{:.4g}".format)
        return f"{title[0].upper()}{title[1:]}\n{counts}\n{table}"
