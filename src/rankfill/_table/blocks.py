"""Some rows of a table, in a dense and a sparse layout with one interface.

A *cell array* holds one number per observed cell, in the block's own layout: (n, d) with zeros in
the holes, or (cells,). Code written with the methods of `Block` works on both, through matrix
products where the rows are mostly observed and through kernels where they are not.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rankfill._base.types import Bools, Floats, Indices, Ints
from rankfill._kernels import cells as loops
from rankfill._kernels import in_parts, plain

Vector = TypeVar("Vector", bound=NDArray[Any])
Rows = TypeVar("Rows", bound="Block")


@dataclass(frozen=True, eq=False, kw_only=True)
class Block(ABC):
    """Rows of a table."""

    rows: Ints
    """(n,) the place of each row in the whole table."""
    values: Floats
    """Cell array of the observed values."""
    mask: Floats
    """Cell array of ones."""
    n_columns: int
    targets: Floats | None = None
    """(n, t) regression targets, NaN where missing."""
    weights: Floats | None = None
    """(n,) how much each row counts; None for 1. In a sweep, replicates count less too."""
    evidence: Floats | None = None
    """(n, layers, modelled) what each row's neighbours in time say of it."""
    context: object = None
    """What a part has gathered from all rows of the table. Every block has the whole of it."""
    outliers: tuple[Ints, Ints] | None = None
    """The table's rows and columns of the cells to set aside, if a pass has already found them."""
    bounds: Floats | None = None
    """Two cell arrays, the sides and the softness, if any cell may be only bounded.

    A side of −1 says that the cell is at most its value, 1 at least, and 0 exactly that. In full,
    what is known has the chance 1 − |side| + |side|·Φ(±(x − value)/softness), given the true x.
    """

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return self.rows.size

    @cached_property
    def has_bounds(self) -> bool:
        """Whether any cell is only bounded."""
        return self.bounds is not None and bool(self.bounds[0].any())

    @property
    def are_bounded(self) -> Bools:
        """Which cells are, as a cell array."""
        return np.zeros(self.values.shape, bool) if self.bounds is None else self.bounds[0] != 0

    def exact(self) -> Self:
        """Turn the bounded cells into holes."""
        if self.bounds is None:
            return self
        return replace(self, bounds=None).keep(self.bounds[0] == 0)

    def without(self, rows: Ints, columns: Ints) -> Self:
        """Turn the observed cells at these places in the block into holes."""
        return self.keep(~self.marked(rows, columns)) if rows.size else self

    @cached_property
    def row_counts(self) -> Floats:
        """(n,) observed cells per row."""
        return self.row_sums(self.mask)

    @cached_property
    def column_counts(self) -> Floats:
        """(d,) observed cells per column."""
        return self.column_sums(self.mask)

    @cached_property
    def weighted_counts(self) -> Floats:
        """(d,) `column_counts`, with the rows' weights."""
        return self.weighted_squares(self.mask)

    @cached_property
    def value_squares(self) -> Floats:
        """(d,) the sum of each column's squared values, with the rows' weights."""
        return self.weighted_squares(self.values)

    @property
    def row_weights(self) -> Floats:
        """(n,) the `weights`, or ones."""
        return np.ones(self.n_rows) if self.weights is None else self.weights

    def weighted(self, by_row: Floats, power: float = 1.0) -> Floats:
        """Multiply (n, m) by a power of the rows' weights."""
        return by_row if self.weights is None else by_row * self.weights[:, None] ** power

    def weighted_sums(self, cells: Floats) -> Floats:
        """Sum a cell array to (d,), with the rows' weights."""
        if self.weights is None:
            return self.column_sums(cells)
        return self.transposed_times(cells, self.weights[:, None])[:, 0]

    def weighted_squares(self, cells: Floats) -> Floats:
        """Sum the squares of a cell array to (d,), with the rows' weights."""
        return self.column_squares(cells) if self.weights is None else self.weighted_sums(cells**2)

    def root_weighted(self, cells: Floats) -> Floats:
        """Scale a cell array so that its plain sums of products are the weighted ones."""
        return cells if self.weights is None else cells * self.by_row(np.sqrt(self.weights))

    def column_squares(self, cells: Floats) -> Floats:
        """Sum the squares of a cell array to (d,)."""
        return self.column_sums(cells**2)

    def standardized(self, shift: Floats, scale: Floats) -> Self:
        """Return the block with `(value - shift) / scale` in each cell, both given per column."""
        values = self.values - self.by_column(shift) * self.mask
        values /= self.by_column(scale)
        if self.bounds is None:
            return replace(self, values=values)
        bounds = np.array([self.bounds[0], self.bounds[1] / self.by_column(scale)])
        return replace(self, values=values, bounds=bounds)

    def with_values(self, values: Floats) -> Self:
        """Return a block with the same holes and another cell array."""
        return replace(self, values=values)

    def zero_filled(self) -> Floats:
        """Return a new (n, d) array with zeros in the holes."""
        return self.overlay(np.zeros((self.n_rows, self.n_columns)))

    def nan_filled(self) -> Floats:
        """Return a new (n, d) array with NaN in the holes."""
        return self.overlay(np.full((self.n_rows, self.n_columns), np.nan))

    def column(self, j: int) -> Floats:
        """Return (n,) one column, with NaN in the holes."""
        return self.take_columns(np.arange(self.n_columns) == j).nan_filled()[:, 0]

    def _identity_of(self, chosen: Bools | Ints) -> dict[str, Any]:
        by_row = {
            "rows": self.rows,
            "targets": self.targets,
            "weights": self.weights,
            "evidence": self.evidence,
        }
        return {name: array if array is None else array[chosen] for name, array in by_row.items()}

    @abstractmethod
    def marked(self, rows: Ints, columns: Ints) -> Bools:
        """Return the cell array that is true at these places of observed cells."""

    @abstractmethod
    def by_row(self, vector: Vector) -> Vector:
        """Spread (n,) so that it broadcasts against a cell array."""

    @abstractmethod
    def by_column(self, vector: Vector) -> Vector:
        """Spread (d,) so that it broadcasts against a cell array."""

    @abstractmethod
    def row_sums(self, cells: Floats) -> Floats:
        """Sum a cell array to (n,)."""

    @abstractmethod
    def column_sums(self, cells: Floats) -> Floats:
        """Sum a cell array to (d,)."""

    @abstractmethod
    def column_range(self) -> tuple[Floats, Floats]:
        """Return the least and greatest value per column: inf and -inf where it is empty."""

    @abstractmethod
    def times(self, cells: Floats, right: Floats) -> Floats:
        """Multiply a cell array, as a matrix with zeros in the holes, by (d, m)."""

    @abstractmethod
    def transposed_times(self, cells: Floats, left: Floats) -> Floats:
        """Multiply the transpose of a cell array by (n, m)."""

    @abstractmethod
    def sampled_product(self, left: Floats, right: Floats) -> Floats:
        """Return `left @ right.T` as a cell array."""

    @abstractmethod
    def cells_of(self, table: Floats) -> Floats:
        """Return the entries of `table` (n, d) as a cell array."""

    @abstractmethod
    def keep(self, chosen: Bools) -> Self:
        """Turn the cells that are not `chosen`, a cell array, into holes."""

    @abstractmethod
    def take_rows(self, chosen: Bools | Ints) -> Self:
        """Return some of the rows."""

    @abstractmethod
    def take_columns(self, chosen: Bools) -> Self:
        """Return some of the columns."""

    @abstractmethod
    def repeat_columns(self, counts: Ints) -> Self:
        """Return each column so many times in a row."""

    @abstractmethod
    def overlay(self, table: Floats) -> Floats:
        """Write the observed values into `table` (n, d), and return it."""

    @abstractmethod
    def to_dense(self) -> "Block":
        """Return the same rows in the dense layout."""

    @abstractmethod
    def to_sparse(self) -> "SparseBlock":
        """Return the same rows in the sparse layout."""

    @property
    @abstractmethod
    def patterns(self) -> tuple["Block", Ints]:
        """A block with one row per pattern of holes, and each row's place in it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class DenseBlock(Block):
    """Rows held as (n, d) arrays."""

    @classmethod
    def from_array(cls, table: NDArray[Any], rows: Ints) -> Self:
        """Copy `table`, in which NaN is a hole."""
        values = np.array(table, dtype=np.float64, order="C")
        holes = np.isnan(values)
        np.putmask(values, holes, 0.0)
        mask = (~holes).astype(np.float64)
        return cls(rows=rows, values=values, mask=mask, n_columns=values.shape[1])

    def marked(self, rows: Ints, columns: Ints) -> Bools:
        marks = np.zeros(self.values.shape, bool)
        marks[rows, columns] = True
        return marks

    def by_row(self, vector: Vector) -> Vector:
        return vector[:, None]  # type: ignore[return-value]

    def by_column(self, vector: Vector) -> Vector:
        return vector

    def row_sums(self, cells: Floats) -> Floats:
        return cells @ np.ones(self.n_columns)

    def column_sums(self, cells: Floats) -> Floats:
        return np.ones(self.n_rows) @ cells

    def column_squares(self, cells: Floats) -> Floats:
        squares: Floats = np.einsum("ij,ij->j", cells, cells)
        return squares

    def column_range(self) -> tuple[Floats, Floats]:
        seen = self.mask > 0
        return (
            np.where(seen, self.values, np.inf).min(axis=0, initial=np.inf),
            np.where(seen, self.values, -np.inf).max(axis=0, initial=-np.inf),
        )

    def times(self, cells: Floats, right: Floats) -> Floats:
        out = np.empty((len(cells), right.shape[1]))
        work = self._work_to_share(right)
        in_parts(lambda s: np.matmul(cells, right[:, s], out=out[:, s]), right.shape[1], work)
        return out

    def transposed_times(self, cells: Floats, left: Floats) -> Floats:
        out = np.empty((self.n_columns, left.shape[1]))
        work = self._work_to_share(left)
        in_parts(lambda s: np.matmul(cells.T[s], left, out=out[s]), self.n_columns, work)
        return out

    def _work_to_share(self, factor: Floats) -> int:
        """Only a wide table lacks blocks to keep the threads busy."""
        return self.values.size * factor.shape[1] if self.n_columns > self.n_rows else 0

    def sampled_product(self, left: Floats, right: Floats) -> Floats:
        product = left @ right.T
        product *= self.mask
        return product

    def cells_of(self, table: Floats) -> Floats:
        return table * self.mask

    def keep(self, chosen: Bools) -> Self:
        return self._changed(lambda cells: cells * chosen)

    def take_rows(self, chosen: Bools | Ints) -> Self:
        return self._changed(lambda cells: cells[chosen], **self._identity_of(chosen))

    def take_columns(self, chosen: Bools) -> Self:
        return self if chosen.all() else self._changed(lambda cells: cells.compress(chosen, axis=1))

    def repeat_columns(self, counts: Ints) -> Self:
        return self._changed(lambda cells: cells.repeat(counts, axis=1))

    def _changed(self, change: Callable[[Floats], Floats], **fields: Any) -> Self:
        values, mask = change(self.values), change(self.mask)
        bounds = None if self.bounds is None else np.array([*map(change, self.bounds)])
        return replace(
            self, values=values, mask=mask, bounds=bounds, n_columns=values.shape[1], **fields
        )

    def overlay(self, table: Floats) -> Floats:
        np.copyto(table, self.values, where=self.mask > 0)
        return table

    def to_dense(self) -> Self:
        return self

    def to_sparse(self) -> "SparseBlock":
        seen = self.mask > 0
        return SparseBlock.from_cells(
            np.concatenate([[0], np.cumsum(np.count_nonzero(seen, axis=1))]),
            np.broadcast_to(np.arange(self.n_columns, dtype=np.int32), seen.shape)[seen],
            self.values[seen],
            n_columns=self.n_columns,
            rows=self.rows,
            targets=self.targets,
            weights=self.weights,
            evidence=self.evidence,
            context=self.context,
            bounds=None if self.bounds is None else self.bounds[:, seen],
        )

    @property
    def patterns(self) -> tuple[Block, Ints]:
        return self._shared_patterns or (self, np.arange(self.n_rows))

    @cached_property
    def _shared_patterns(self) -> tuple[Block, Ints] | None:
        if self.n_rows < 2 or self.n_columns == 0:
            return None
        bits = np.packbits(self.mask > 0, axis=1)
        keys = bits.view(np.dtype((np.void, bits.shape[1]))).ravel()
        _, first, places = np.unique(keys, return_index=True, return_inverse=True)
        return (self.take_rows(first), places) if first.size < self.n_rows else None


@dataclass(frozen=True, eq=False, kw_only=True)
class SparseBlock(Block):
    """Rows held as compressed lists of cells, sorted by column within each row."""

    starts: Ints
    """(n + 1,) where each row's cells begin."""
    columns: Indices
    """(cells,) the column of each cell."""

    @classmethod
    def from_cells(
        cls, starts: NDArray[Any], columns: NDArray[Any], values: NDArray[Any], **fields: Any
    ) -> Self:
        """Build a block with the one set of dtypes that the kernels are compiled for."""
        return cls(
            starts=np.ascontiguousarray(starts, np.intp),
            columns=np.ascontiguousarray(columns, np.int32),
            values=np.ascontiguousarray(values, np.float64),
            mask=np.broadcast_to(1.0, values.shape),
            **fields,
        )

    @classmethod
    def from_csr(cls, matrix: Any, rows: Ints) -> Self:
        """Take the stored entries of a SciPy CSR matrix as the observed cells."""
        return cls.from_cells(
            matrix.indptr, matrix.indices, matrix.data, n_columns=matrix.shape[1], rows=rows
        )

    def to_csr(self, cells: Floats) -> Any:
        """Return a cell array as a SciPy matrix."""
        shape = (self.n_rows, self.n_columns)
        return sparse.csr_array((cells, self.columns, self.starts), shape=shape)

    def marked(self, rows: Ints, columns: Ints) -> Bools:
        places = self.by_row(np.arange(self.n_rows)) * self.n_columns + self.columns
        marks = np.zeros(places.size, bool)
        marks[np.searchsorted(places, rows * self.n_columns + columns)] = True
        return marks

    def by_row(self, vector: Vector) -> Vector:
        return np.repeat(vector, np.diff(self.starts))  # type: ignore[return-value]

    def by_column(self, vector: Vector) -> Vector:
        return vector[self.columns]  # type: ignore[return-value]

    def row_sums(self, cells: Floats) -> Floats:
        return self.times(cells, np.ones((self.n_columns, 1)))[:, 0]

    def column_sums(self, cells: Floats) -> Floats:
        return self.transposed_times(cells, np.ones((self.n_rows, 1)))[:, 0]

    def column_range(self) -> tuple[Floats, Floats]:
        low, high = np.full(self.n_columns, np.inf), np.full(self.n_columns, -np.inf)
        np.minimum.at(low, self.columns, self.values)
        np.maximum.at(high, self.columns, self.values)
        return low, high

    def times(self, cells: Floats, right: Floats) -> Floats:
        out = np.zeros((self.n_rows, right.shape[1]))
        loops.add_times(self.starts, self.columns, plain(cells), plain(right), out)
        return out

    def transposed_times(self, cells: Floats, left: Floats) -> Floats:
        out = np.zeros((self.n_columns, left.shape[1]))
        loops.add_transposed_times(self.starts, self.columns, plain(cells), plain(left), out)
        return out

    def sampled_product(self, left: Floats, right: Floats) -> Floats:
        return loops.sampled_product(self.starts, self.columns, plain(left), plain(right))

    def cells_of(self, table: Floats) -> Floats:
        return table[self.by_row(np.arange(self.n_rows)), self.columns]

    def keep(self, chosen: Bools) -> Self:
        return self.take_cells(np.flatnonzero(chosen))

    def take_cells(self, kept: Ints) -> Self:
        """Turn all cells into holes but those at the increasing positions `kept`."""
        return self._with_cells(np.searchsorted(kept, self.starts), kept)

    def take_rows(self, chosen: Bools | Ints) -> Self:
        counts = np.diff(self.starts)[chosen]
        starts = np.concatenate([[0], np.cumsum(counts)])
        kept = np.arange(starts[-1]) + np.repeat(self.starts[:-1][chosen] - starts[:-1], counts)
        return replace(self._with_cells(starts, kept), **self._identity_of(chosen))

    def take_columns(self, chosen: Bools) -> Self:
        if chosen.all():
            return self
        block = self.keep(chosen[self.columns])
        renumbered = np.cumsum(chosen, dtype=np.int32) - 1
        return replace(block, columns=renumbered[block.columns], n_columns=int(chosen.sum()))

    def repeat_columns(self, counts: Ints) -> Self:
        copies = counts[self.columns]
        ends = np.concatenate([[0], np.cumsum(copies)])
        kept = np.arange(copies.size).repeat(copies)
        columns = (
            (np.cumsum(counts) - counts)[self.columns[kept]] + np.arange(kept.size) - ends[kept]
        )
        block = self._with_cells(ends[self.starts], kept)
        return replace(block, columns=columns.astype(np.int32), n_columns=int(counts.sum()))

    def overlay(self, table: Floats) -> Floats:
        table[self.by_row(np.arange(self.n_rows)), self.columns] = self.values
        return table

    def to_dense(self) -> Block:
        block = replace(DenseBlock.from_array(self.nan_filled(), self.rows), context=self.context)
        block = replace(block, targets=self.targets, weights=self.weights, evidence=self.evidence)
        if self.bounds is None:
            return block
        return replace(
            block, bounds=np.array([self.with_values(b).zero_filled() for b in self.bounds])
        )

    def to_sparse(self) -> Self:
        return self

    @property
    def patterns(self) -> tuple[Block, Ints]:
        return self, np.arange(self.n_rows)

    def _with_cells(self, starts: Ints, kept: Ints) -> Self:
        columns, values = self.columns[kept], self.values[kept]
        return replace(
            self,
            starts=starts,
            columns=columns,
            values=values,
            mask=np.broadcast_to(1.0, kept.shape),
            bounds=None if self.bounds is None else self.bounds[:, kept],
        )


def with_weights(block: Rows, weights: Floats | None) -> Rows:
    """Give a block its rows of the whole table's `weights`."""
    return replace(block, weights=None if weights is None else weights[block.rows])


def stack(blocks: Sequence[Block]) -> SparseBlock:
    """Join blocks into one, without their targets."""
    parts, bounds = [block.to_sparse() for block in blocks], None
    if any(part.has_bounds for part in parts):
        bounds = np.hstack(
            [
                np.zeros((2, part.values.size)) if part.bounds is None else part.bounds
                for part in parts
            ]
        )
    return SparseBlock.from_cells(
        np.cumsum(np.concatenate([[0], *(np.diff(part.starts) for part in parts)])),
        np.concatenate([part.columns for part in parts]),
        np.concatenate([part.values for part in parts]),
        n_columns=parts[0].n_columns,
        rows=np.concatenate([part.rows for part in parts]),
        weights=None if parts[0].weights is None else np.hstack([p.row_weights for p in parts]),
        bounds=bounds,
    )
