"""Covariance estimates as operators whose products are passes over a centred table."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rankfill._base.scaling import nonzero
from rankfill._base.types import Floats, Ints
from rankfill._numerics.covariance import sums as _sums
from rankfill._numerics.covariance.operators import SMALL, Deflated, Dense, Factored, Symmetric
from rankfill._table import InMemory, Observed
from rankfill._table.inputs import in_blocks

# On a tall table of up to this many columns, one pass for the whole matrix beats many passes.
_TALL_COLUMNS = 2000
# With their mask, this many cells take 1 GiB.
_CACHED_CELLS = 2**26
# A wide table of up to this many cells, or 32 MiB, is one array: small products then need no pass.
_FACTORED_CELLS = 2**22
# Two sums of the same weights differ by less than this share.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Tally:
    """A table with its number of rows, and each column's count, sum and sum of squares."""

    observed: Observed
    n_rows: int
    weight: float
    """That of all rows. The counts and the sums have the weights too."""
    counts: Floats
    sums: Floats
    squares: Floats

    @classmethod
    def of(cls, observed: Observed) -> "Tally":
        """Make the one pass that this takes."""
        return cls(observed, *observed.sum(_sums.column_moments))

    def on_columns(self, index: Ints) -> "Tally":
        """Keep the columns in the sorted `index`."""
        observed = self.observed.apply(_sums.some_columns, index)
        sums = self.counts[index], self.sums[index], self.squares[index]
        return Tally(observed, self.n_rows, self.weight, *sums)

    @property
    def rate(self) -> float:
        """The share of all cells that are observed."""
        return float(self.counts.mean()) / (self.weight or 1)

    @property
    def complete(self) -> bool:
        """Whether there are no holes."""
        return bool((self.counts >= (1 - _ROUNDING) * self.weight).all())


def cached(observed: Observed) -> Observed:
    """Keep the blocks for the many passes to come, if they are here and of moderate size."""
    small = observed.n_rows * observed.n_columns <= _CACHED_CELLS
    if not (isinstance(observed, InMemory) and small) or observed.keeps_blocks:
        return observed
    # Tables that are derived from it, such as its folds, must not be kept too.
    return replace(replace(observed, keeps_blocks=True).settled(), keeps_blocks=False)


def stored_cells(matrix: Any) -> InMemory:
    """Hold the stored entries of a checked CSR matrix, whose other cells are zeros, as blocks."""
    # Each block returns a d×d sum, which must be outweighed by the products in it.
    least = max(2**17, matrix.shape[1] ** 2 // 4, matrix.nnz // 7)
    return in_blocks(matrix, None, "missing", least_cells=least).settled()


def debiased(tally: Tally, rate: float | None = None) -> Symmetric:
    """Return Lounici's estimate, C/p² + (1/p − 1/p²)·diag(C)."""
    rate = rate or tally.rate or 1.0
    n = tally.weight or 1
    weights = np.full(len(tally.counts), 1 / (rate * np.sqrt(n)))
    return _weighted_gram(tally, weights, tally.squares / (rate * n))


def pairwise(tally: Tally, *, shrinkage: float = 0.0) -> Symmetric:
    """Return YᵀY over the number of rows that each pair shares.

    A positive `shrinkage` shrinks the entries of pairs that share few rows: it is the number of
    rows at which an entry is about halved.
    """
    return debiased(tally) if tally.complete else _Pairwise(tally, shrinkage)


def zero_filled(tally: Tally, *, center: bool, surplus: Floats | float = 0.0) -> Symmetric:
    """Return the covariance of a table whose absent cells are zeros, without storing them.

    `surplus` is the share of each diagonal entry of YᵀY to take off.
    """
    n = tally.weight or 1
    weights = np.full(len(tally.counts), n**-0.5)
    second = _weighted_gram(tally, weights, tally.squares * (1 - surplus) / n)
    mean = tally.sums[None] / n
    return Deflated(second, mean, mean) if center else second


def dense_if_cheap(cov: Symmetric, n_rows: int) -> Symmetric:
    """Turn the operator into an array if the table is narrow or tall."""
    cheap = cov.size <= max(SMALL, min(n_rows, _TALL_COLUMNS))
    return Dense(cov.array()) if cheap else cov


def _weighted_gram(tally: Tally, weights: Floats, diagonal: Floats) -> Symmetric:
    extra = diagonal - weights**2 * tally.squares
    extra[np.abs(extra) <= 1e-14 * diagonal] = 0.0
    n, d = tally.n_rows, len(weights)
    small = isinstance(tally.observed, InMemory) and n < d and n * d <= _FACTORED_CELLS
    if small and tally.rate > 0.25:
        return Factored(np.vstack(tally.observed.sum(_sums.dense_values)) * weights, extra)
    return _Gram(tally.observed, weights, extra, diagonal)


class _OfTable(Symmetric):
    """An estimate whose every part takes a pass. `_restrict_large` makes it from fewer columns."""

    def rows(self, index: Ints) -> Floats:
        rows = self._products(index)
        rows[np.arange(len(index)), index] = self.diagonal[index]
        return rows

    def array(self) -> Floats:
        matrix = self._products(None)
        np.fill_diagonal(matrix, self.diagonal)
        return matrix

    def block(self, index: Ints) -> Floats:
        columns, place = np.unique(index, return_inverse=True)
        return self._restrict_large(columns).array()[place[:, None], place]

    @abstractmethod
    def _products(self, index: Ints | None) -> Floats:
        """Return some rows, or all if `index` is None, with anything on the diagonal."""


class _Gram(_OfTable):
    """W·YᵀY·W + diag(extra), with W = diag(weights)."""

    def __init__(self, observed: Observed, weights: Floats, extra: Floats, diagonal: Floats):
        super().__init__(len(weights))
        self.observed, self.weights, self.extra = observed, weights, extra
        self.diagonal = diagonal

    def times(self, vectors: Floats) -> Floats:
        product = self.observed.sum(_sums.gram_times, (vectors * self.weights).T)
        return product.T * self.weights + vectors * self.extra

    def _restrict_large(self, index: Ints) -> Symmetric:
        observed = self.observed.apply(_sums.some_columns, index)
        return _Gram(observed, self.weights[index], self.extra[index], self.diagonal[index])

    def _products(self, index: Ints | None) -> Floats:
        products = self.observed.sum(_sums.gram_rows, index)
        products *= np.outer(self.weights if index is None else self.weights[index], self.weights)
        return products


class _Pairwise(_OfTable):
    def __init__(self, tally: Tally, shrinkage: float) -> None:
        super().__init__(len(tally.counts))
        self.tally, self.shrinkage = tally, shrinkage
        self.diagonal = tally.squares / nonzero(tally.counts)

    def restrict(self, index: Ints) -> Symmetric:
        # Each product rebuilds the rows that it needs, so hold a block of moderate size.
        is_moderate = len(index) <= min(2 * SMALL, self.size - 1)
        return Dense(self.block(index)) if is_moderate else super().restrict(index)

    def rough(self) -> Symmetric:
        return self._by_column_rates

    @cached_property
    def _by_column_rates(self) -> Symmetric:
        """What the estimate would be if the columns' holes were independent."""
        weights = np.sqrt(self.tally.weight) / nonzero(self.tally.counts)
        return _weighted_gram(self.tally, weights, self.diagonal)

    def _restrict_large(self, index: Ints) -> Symmetric:
        return _Pairwise(self.tally.on_columns(index), self.shrinkage)

    def _products(self, index: Ints | None) -> Floats:
        products, overlaps = self.tally.observed.sum(_sums.gram_and_overlap_rows, index)
        if self.shrinkage:
            # Scaled so that a pair seen in every row keeps its entry.
            overlaps += self.shrinkage
            overlaps *= self.tally.weight / (self.tally.weight + self.shrinkage)
        products /= np.maximum(overlaps, _ROUNDING, out=overlaps)
        return products
