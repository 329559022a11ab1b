"""Where a table's holes are, how unevenly they fall, and what is too thin to trust."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from rankfill._base.types import Ints
from rankfill._estimators.inspection import falls_with_level
from rankfill._files.names import counted, listed
from rankfill._files.table import Table
from rankfill._kernels.cells import link_columns
from rankfill._report.wording import Fact, percent
from rankfill._table.inputs import in_blocks
from rankfill._table.overlap import Overlap, find_overlap
from rankfill._table.patterns import observed_pattern

# Thin: under this share of the typical count, or under a count that is too few for any fit.
_THIN_SHARE = 0.25
_FEWEST_IN_COLUMN, _FEWEST_IN_ROW = 10, 3
# Uneven: counts vary this many times more than under holes that fall at random.
_UNEVEN_SPREAD = 2.0
# Columns that lack the same rows are named if they have this share of the holes. Smaller sets
# arise by chance.
_NOTABLE_BLOCK = 0.05


class Survey:
    """The holes of a table. Rows and columns are positions in `table.values`."""

    def __init__(self, table: Table) -> None:
        self.table, self.pattern = table, observed_pattern(table.values)
        self.row_counts = np.diff(self.pattern.indptr).astype(np.intp)
        self.column_counts = np.bincount(self.pattern.indices, minlength=len(table.numeric))
        self.empty_columns = self.names(np.flatnonzero(self.column_counts == 0))

    @property
    def share_missing(self) -> float:
        """The share of the numeric cells that are holes."""
        return float(1 - self.pattern.nnz / np.prod(self.pattern.shape, dtype=np.float64))

    @property
    def thin_rows(self) -> Ints:
        """Rows with few values, but some."""
        return _thin(self.row_counts, _FEWEST_IN_ROW, len(self.column_counts))

    @property
    def thin_columns(self) -> Ints:
        """Columns with few values, but some."""
        return _thin(self.column_counts, _FEWEST_IN_COLUMN, len(self.row_counts))

    def names(self, columns: Any) -> list[str]:
        """The names of columns."""
        return [self.table.numeric[j] for j in columns]

    def unevenness(self) -> dict[str, float]:
        """How many times more the counts of values vary than if holes fell at random.

        Independent holes at one rate give about 1, along rows and along columns.
        """
        n, d = self.pattern.shape
        chance = self.share_missing * (1 - self.share_missing)
        if not chance:
            return {"rows": 0.0, "columns": 0.0}
        return {
            "rows": float(self.row_counts.std() / np.sqrt(d * chance)),
            "columns": float(self.column_counts.std() / np.sqrt(n * chance)),
        }

    def groups(self) -> list[list[str]]:
        """Sets of columns that no chain of shared rows links to each other."""
        starts, columns = self.pattern.indptr.astype(np.intp), self.pattern.indices.astype(np.int32)
        labels = link_columns(starts, columns, len(self.column_counts))
        members = defaultdict(list)
        for j in np.flatnonzero(self.column_counts):
            members[labels[j]].append(self.table.numeric[j])
        return list(members.values())

    @cached_property
    def overlap(self) -> Overlap | None:
        """Of the columns that have values, if some are seldom or never seen together."""
        kept = self.column_counts > 0
        counts = self.column_counts[kept].astype(np.float64)
        cells = self.pattern[:, kept].astype(np.float64)
        return find_overlap(in_blocks(cells, None, "missing"), counts) if kept.any() else None

    def weak_groups(self) -> list[list[str]]:
        """Sets of columns that only other columns, or very few rows, link to each other."""
        kept = np.flatnonzero(self.column_counts)
        return [self.names(kept[group]) for group in self.overlap.groups()] if self.overlap else []

    def shared_holes(self) -> list[tuple[list[str], int]]:
        """Sets of columns that lack the very same rows, with the number of rows; largest first."""
        n = len(self.row_counts)
        by_column = self.pattern.tocsc()
        alike = defaultdict(list)
        for j in np.flatnonzero((self.column_counts > 0) & (self.column_counts < n - 1)):
            rows = by_column.indices[by_column.indptr[j] : by_column.indptr[j + 1]]
            alike[hash(rows.tobytes()), n - len(rows)].append(self.table.numeric[j])
        blocks = [(names, lacking) for (_, lacking), names in alike.items() if len(names) > 1]
        least = _NOTABLE_BLOCK * self.share_missing * n * len(self.column_counts)
        blocks = [(names, lacking) for names, lacking in blocks if len(names) * lacking >= least]
        return sorted(blocks, key=lambda block: -len(block[0]) * block[1])

    def where(self) -> list[str]:
        """Sentences on where the holes are and how unevenly they fall."""
        n, d = self.pattern.shape
        if not self.share_missing:
            return ["The table has no missing values."]
        rows, columns = 1 - self.row_counts / d, 1 - self.column_counts / n
        spread = self.unevenness()
        along = [f"{k} ({v:.1f} times)" for k, v in spread.items() if v > _UNEVEN_SPREAD]
        sentences = [
            f"{percent(self.share_missing)} of the cells are missing, in "
            f"{np.count_nonzero(rows):,} of {counted(n, 'row')} and "
            f"{np.count_nonzero(columns):,} of {counted(d, 'column')}.",
            f"Rows lack from {percent(rows.min())} to {percent(rows.max())} of their cells, "
            f"and columns from {percent(columns.min())} to {percent(columns.max())}.",
            f"Missingness is uneven: it varies more than by chance between "
            f"{' and between '.join(along)}."
            if along
            else "Missingness is spread over rows and columns about as evenly as by chance.",
        ]
        return sentences + [
            f"{len(names):,} columns lack the same {lacking:,} rows: {listed(names, 4)}."
            for names, lacking in self.shared_holes()[:3]
        ]

    def low_values_go_missing(self) -> list[str]:
        """A sentence, if the columns with lower values clearly have more holes."""
        table, counts = self.table, self.column_counts
        sums = table.values.sum(axis=0) if table.long else np.nansum(table.values, axis=0)
        used = (counts > 0) & np.array([name not in table.labels for name in table.numeric], bool)
        if not falls_with_level(sums[used] / counts[used], 1 - counts[used] / table.n_rows):
            return []
        return [
            "The columns with lower values have more missing values. If low values go undetected, "
            "give --holes low, or the imputed values will be too high."
        ]

    def cautions(self) -> Iterator[str]:
        """Sentences on the rows, columns and groups that are too thin to trust."""
        rest = "the means" if self.table.order is None else "the neighbours in time"
        effects = "nothing can be filled", "rest on few rows"
        yield from _scarce("column", self.names, self.column_counts, self.thin_columns, *effects)
        effects = f"imputed values come from {rest}", f"lean on {rest}"
        counts = self.row_counts.copy()
        if self.table.added is not None:
            # These are empty by request.
            counts[self.table.added] = 1
        yield from _scarce("row", self.table.row_labels, counts, self.thin_rows, *effects)
        if len(groups := self.groups()) > 1:
            shown = "; ".join(listed(group, 3) for group in groups[:4])
            yield (
                f"The columns form {len(groups):,} groups that are never seen in the same row, "
                f"so imputed values between them are guesses: {shown}{'; ...' * (len(groups) > 4)}."
            )
        elif self.overlap is not None:
            kept = np.flatnonzero(self.column_counts)
            yield self.overlap.described(lambda group: listed(self.names(kept[group]), 3))


def _scarce(
    noun: str, names: Any, counts: Ints, thin: Ints, when_empty: str, when_thin: str
) -> Iterator[str]:
    if (empty := np.flatnonzero(counts == 0)).size:
        which = listed(names(empty))
        yield f"No values in {counted(empty.size, noun)}, where {when_empty}: {which}."
    if thin.size:
        yield (
            f"Few values (at most {counts[thin].max():,}) in {counted(thin.size, noun)}, "
            f"where imputed values {when_thin}: {listed(names(thin))}."
        )


def _thin(counts: Ints, fewest: int, possible: int) -> Ints:
    enough = max(min(fewest, possible / 2), _THIN_SHARE * float(np.median(counts)))
    return np.flatnonzero((counts > 0) & (counts < enough))


def absent_facts(table: Table) -> Iterator[Fact]:
    """In time order, one fact on the rows that a regular grid would have too."""
    if table.added is not None:
        count = len(table.added)
        yield Fact("Absent rows", f"{count:,}, now added", {"absent_rows": count})
    elif table.order is not None:
        absent = table.order.absent
        count = 0 if absent is None else absent.times.size
        text = f"{count:,} of the {table.n_rows + count:,} on the regular grid of the times"
        fields = {"absent_rows": None if absent is None else count}
        yield Fact("Absent rows", text * bool(count), fields)


def limit_facts(table: Table) -> Iterator[Fact]:
    """One fact, if any column has a limit."""
    if sides := [table.sides(name) for name in table.limited]:
        below, above = (sum(int(np.sum(column == side)) for column in sides) for side in (-1, 1))
        parts = [f"{counted(below, 'cell')} below"] * bool(below or not above)
        parts += [f"{counted(above, 'cell')} above"] * bool(above)
        n_columns = sum(bool(column.any()) for column in sides)
        text = f"{' and '.join(parts)} a limit, in {counted(n_columns, 'column')}"
        yield Fact("Censored", text, {"censored_below": below, "censored_above": above})
