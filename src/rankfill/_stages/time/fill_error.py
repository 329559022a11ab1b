"""The error of the fills under the real gaps, where gaps like them could be hidden."""

from typing import NamedTuple

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._validation.fill_error import MOST_UNKNOWN, ErrorMetric, FillError

LONGEST_TESTED = 0.5
"""A trial can hide this share of a column's record, and still learn from the rest."""


class Scored(NamedTuple):
    """Cells in standardised units, each with the number of holes that it stands for."""

    columns: Ints
    truth: Floats
    means: Floats
    variances: Floats
    weights: Floats
    depths: Floats

    @classmethod
    def expected(
        cls, columns: Ints, means: Floats, variances: Floats, weights: Floats, depths: Floats
    ) -> "Scored":
        """Let real holes stand for themselves, a standard deviation to either side of the fill."""
        sides = (means + side * np.sqrt(variances) for side in (-1, 1))
        halves = weights / 2
        return cls.joined(*(cls(columns, each, means, 0 * means, halves, depths) for each in sides))

    @classmethod
    def joined(cls, *parts: "Scored") -> "Scored":
        """Put some together."""
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def error(self, metric: ErrorMetric) -> FillError:
        """It is unknown if much of it lies deeper than any trial has gone."""
        cells = Scored._make(field[metric.model.are_numbers[self.columns]] for field in self)
        if not cells.columns.size:
            return FillError()
        shares, untested = cells.weights / cells.weights.sum(), cells.depths > LONGEST_TESTED
        squares = metric.squares(cells.columns, cells.truth, cells.means, cells.variances) * shares
        if squares[0, untested].sum() > MOST_UNKNOWN * squares[0].sum():
            return FillError(unknown_share=float(shares[untested].sum()))
        return FillError(*np.sqrt(squares.sum(axis=1)).tolist())
