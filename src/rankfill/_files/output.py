"""A table on its way to a file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from rankfill._files.grid import Sideways
from rankfill._files.stored import Kept, objects
from rankfill._files.table import Cells

# As Python objects, so many cells take some megabytes.
_CELLS_PER_CHUNK = 200_000


@dataclass
class Output:
    """Named columns to write, and for some of them which cells are imputed, or outliers."""

    names: list[str]
    columns: list[Kept]
    filled: dict[int, Cells] = field(default_factory=dict)
    outliers: dict[int, Cells] = field(default_factory=dict)

    @classmethod
    def of(cls, columns: Mapping[str, Kept]) -> "Output":
        """From columns by name."""
        return cls(list(columns), list(columns.values()))

    @property
    def n_rows(self) -> int:
        """The number of rows under the header."""
        return len(self.columns[0])

    def transposed(self, file: Sideways | None) -> "Output":
        """With the samples in columns, each where the `file` had it among its annotation.

        The first column names the samples, unless the table was a bare matrix and has no `file`.
        """
        first, annotation = (0, {}) if file is None else (1, file.annotation)
        samples = dict.fromkeys(range(self.n_rows)) if file is None else file.samples
        ids = self.columns[0].tolist() if file else [f"x{i + 1}" for i in range(self.n_rows)]
        rows = self.columns[first:]
        if is_text := any(column.dtype == object for column in rows):
            cells = np.array([objects(column.tolist()) for column in rows])
        else:
            cells = np.array(rows, np.float64)
        columns = dict(annotation)
        for (place, stored), name, sample in zip(samples.items(), ids, cells.T, strict=True):
            columns[place] = name, sample if stored is None or is_text else stored.holding(sample)
        order = {place: j for j, place in enumerate(sorted(columns))}

        def turned(marks: dict[int, Cells]) -> dict[int, Cells]:
            none = np.zeros(self.n_rows, bool)
            by_sample = np.array([marks.get(j + first, none) for j in range(len(rows))]).T
            return {order[place]: mark for place, mark in zip(samples, by_sample, strict=True)}

        names, placed = zip(*(columns[place] for place in order), strict=True)
        return Output(list(names), list(placed), turned(self.filled), turned(self.outliers))

    def chunks(self) -> Iterator[slice]:
        """Slices of rows that are small enough to hold as Python objects."""
        step = max(_CELLS_PER_CHUNK // len(self.columns), 16)
        return (slice(start, start + step) for start in range(0, self.n_rows, step))
