"""The table as a whole: the passes that can be made over its blocks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, Self, TypeVar

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._kernels import run_in_order
from rankfill._table.blocks import Block, SparseBlock, stack, with_weights
from rankfill._table.identifiers import Identifier
from rankfill._table.labels import Labels
from rankfill._table.timeline import Timeline, Window

Result = TypeVar("Result")

# A layer of a window takes 2 MiB, so that a smoother's many layers stay small.
_WINDOW_CELLS = 2**18


def combine(a: Any, b: Any) -> Any:
    """Add two blocks' results: tuples item by item, anything else with `+` (so lists join)."""
    if isinstance(a, tuple):
        items = map(combine, a, b)
        return type(a)(*items) if hasattr(a, "_fields") else tuple(items)
    return a + b


@dataclass(frozen=True, eq=False)
class Observed(ABC):
    """A table with holes.

    A block function takes a `Block` and then `args`. It is defined at module level, so that it can
    be sent to another process, and it must accept a block with no rows.
    """

    n_rows: int
    n_columns: int
    names: Sequence[Any] | None
    labels: Labels = field(default_factory=dict, kw_only=True)
    categoricals: dict[int, bool] = field(default_factory=dict, kw_only=True)
    """The columns whose type makes labels of numbers, and whether it orders those by size."""
    identifiers: list[Identifier] = field(default_factory=list, kw_only=True)
    """The categories that a predictor's fit takes by their labels' effects."""
    has_bounds: bool = field(default=False, kw_only=True)
    """Whether any cell is only bounded. A fit sets it, once a pass has shown that."""
    timeline: Timeline | None = field(default=None, kw_only=True)
    """The order of the rows, if they have one."""
    groups: Ints | None = field(default=None, kw_only=True)
    """(n,) the groups of rows that are to be filled together, from 0; −1 for a row alone."""
    weights: Floats | None = field(default=None, kw_only=True)
    """(n,) sampling weights: positive, with a mean of 1. The blocks carry them too."""

    def weighted(self, weights: Floats | None) -> Self:
        """Return the table with these sampling weights, or with none."""
        if weights is self.weights:
            return self
        return replace(self.apply(with_weights, weights), weights=weights)

    def weights_of(self, rows: Ints) -> Floats:
        """Return the sampling weights of some rows."""
        return np.ones(rows.size) if self.weights is None else self.weights[rows]

    @property
    def efficiency(self) -> float:
        """Kish's effective sample size, over the number of rows."""
        return 1.0 if self.weights is None else efficiency(self.weights)

    def likelihood_weights(self, of_replicates: Floats | None) -> Floats | None:
        """Return (n,) weights that add up to the effective sample size, times those given."""
        if self.weights is None:
            return of_replicates
        return self.weights * self.efficiency * (1 if of_replicates is None else of_replicates)

    def name(self, column: int) -> str:
        """Say which column this is, for a message."""
        return column_name(self.names, column)

    @abstractmethod
    def sum(self, function: Callable[..., Result], *args: Any) -> Result:
        """Run a block function on each block, and `combine` the results in a fixed order."""

    @abstractmethod
    def apply(self, function: Callable[..., Block], *args: Any) -> Self:
        """Return the table whose blocks are `function(block, *args)`."""

    @abstractmethod
    def rowwise(self, function: Callable[..., Floats], shape: tuple[int, ...], *args: Any) -> Any:
        """Stack a block function's (rows, *shape) results; lazily, if the table is lazy."""

    @abstractmethod
    def with_targets(self, y: Any) -> Self:
        """Return the table whose blocks carry their rows of `y`, which is (n, t)."""

    @abstractmethod
    def with_evidence(self, evidence: Any, *, keep: bool) -> Self:
        """The same for a result of `windowwise`. With `keep`, a lazy one is computed only once."""

    @abstractmethod
    def windows(self, timeline: Timeline, reach: int, unit: float) -> list[Window]:
        """Share the rows out to windows, which overlap by `reach` rows."""

    @abstractmethod
    def windowwise(
        self,
        function: Callable[..., Floats],
        shape: tuple[int, ...],
        rows: Any,
        windows: list[Window],
        *args: Any,
    ) -> Any:
        """Turn a result of `rowwise` into another, by `function(its rows, window, *args)`."""

    @abstractmethod
    def require_here(self, purpose: str) -> None:
        """Refuse in the name of `purpose`, unless the whole table is in this process."""

    def gather(self, purpose: str) -> SparseBlock:
        """Return all observed cells, if they are in this process."""
        self.require_here(purpose)
        return stack(self.sum(lambda block: [block.to_sparse()]))


@dataclass(frozen=True, eq=False)
class InMemory(Observed):
    """A table in this process."""

    sources: Sequence[Callable[[], Block]]
    """Each makes one block. A large dense table is converted anew on each pass, never copied."""
    keeps_blocks: bool

    @classmethod
    def cut(
        cls,
        shape: tuple[int, int],
        names: Sequence[Any] | None,
        make: Callable[[slice], Block],
        step: int,
    ) -> Self:
        """Return the table whose blocks `make` gives, of `step` rows each; at least one block."""
        n, step = shape[0], max(step, 1)
        spans = (slice(start, min(start + step, n)) for start in range(0, max(n, 1), step))
        return cls(*shape, names, [partial(make, span) for span in spans], keeps_blocks=False)

    def sum(self, function: Callable[..., Result], *args: Any) -> Result:
        results = run_in_order(lambda source: function(source(), *args), self.sources)
        return reduce(combine, results)

    def apply(self, function: Callable[..., Block], *args: Any) -> Self:
        sources = [partial(_applied, source, function, args) for source in self.sources]
        return replace(self, sources=sources).settled()

    def settled(self) -> Self:
        """Make the blocks now, if they are small enough to keep."""
        if not self.keeps_blocks:
            return self
        blocks = run_in_order(lambda source: source(), self.sources)
        return replace(self, sources=[partial(_same, block) for block in blocks])

    def rowwise(self, function: Callable[..., Floats], shape: tuple[int, ...], *args: Any) -> Any:
        out = np.empty((self.n_rows, *shape))

        def write(block: Block) -> int:
            out[block.rows] = function(block, *args)
            return 0

        self.sum(write)
        return out

    def with_targets(self, y: Any) -> Self:
        here = np.asarray(y)
        return self.apply(lambda block: replace(block, targets=here[block.rows]))

    def with_evidence(self, evidence: Any, *, keep: bool) -> Self:
        return self.apply(lambda block: replace(block, evidence=evidence[block.rows]))

    def windows(self, timeline: Timeline, reach: int, unit: float) -> list[Window]:
        # Short enough to stay in the processor's cache, and long enough to be worth the overlap.
        length = max(_WINDOW_CELLS // self.n_columns, 16 * reach)
        return [timeline.around(places, reach, unit) for places in timeline.runs(length)]

    def windowwise(
        self,
        function: Callable[..., Floats],
        shape: tuple[int, ...],
        rows: Any,
        windows: list[Window],
        *args: Any,
    ) -> Any:
        out = np.empty((self.n_rows, *shape))

        def write(window: Window) -> None:
            out[window.rows[window.is_core]] = function(rows[window.rows], window, *args)[
                window.is_core
            ]

        list(run_in_order(write, windows))
        return out

    def require_here(self, purpose: str) -> None:
        pass


def efficiency(weights: Floats) -> float:
    """Return the share of as many unweighted rows that would give an equally precise mean."""
    return float(weights.mean() ** 2 / np.mean(weights**2))


def column_name(names: Sequence[Any] | None, column: int) -> str:
    """Name a column by its label, or else by its position."""
    return str(column) if names is None else repr(str(names[column]))


def _applied(source: Callable[[], Block], function: Callable[..., Block], args: Any) -> Block:
    return function(source(), *args)


def _same(block: Block) -> Block:
    return block
