"""A table held by Dask. A pass maps the usual block function over its parts and sums in a tree."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate
from typing import Any, Self

import dask
import dask.array as da
import numpy as np
from scipy import sparse

from rankfill._base.types import Bools, Floats, Ints
from rankfill._kernels import threads
from rankfill._table import Block, Observed
from rankfill._table.inputs import check_absent, check_shape, in_blocks
from rankfill._table.labels import (
    Labels,
    declared_labels,
    distinct_texts,
    has_order,
    is_categorical,
    with_categoricals,
)
from rankfill._table.limits import Limits
from rankfill._table.numbers import dense_cells, sparse_numbers, unwrapped
from rankfill._table.table import Result, combine
from rankfill._table.timeline import Timeline, Window

# The sums that one task adds: more take more of a worker's memory, and fewer take more tasks.
_FAN_IN = 4
# A part's window in time may hold so many parts' worth of rows, which bounds a worker's memory.
_MOST_OVERLAP = 4

Step = tuple[Callable[..., Any], tuple[Any, ...]]


@dataclass(frozen=True, eq=False)
class _Work:
    """What a worker does with a part. Dask sends it once per pass, and does not look inside."""

    names: Sequence[Any] | None
    absent: str
    labels: Labels
    limits: Limits | None
    steps: tuple[Step, ...]

    def results(
        self, part: Any, first_row: int, targets: Floats | None, evidence: Floats | None
    ) -> Iterator[Any]:
        if sparse.issparse(part):
            matrix, sides = sparse_numbers(part, self.names, self.absent), None
        else:
            matrix, sides = dense_cells(part, self.labels, self.limits)
        for source in in_blocks(matrix, self.names, self.absent, first_row, sides=sides).sources:
            result: Any = source()
            if targets is not None:
                result = replace(result, targets=targets[result.rows - first_row])
            if evidence is not None:
                result = replace(result, evidence=evidence[result.rows - first_row])
            for function, args in self.steps:
                result = function(result, *args)
            yield result


@dataclass(frozen=True, eq=False)
class Distributed(Observed):
    """A Dask array or frame, split by rows. `n_rows` is 0 unless the rows were counted."""

    parts: Sequence[Any]
    sizes: Sequence[Any]
    """The rows of each part, or NaN."""
    absent: str
    limits: Limits | None = None
    steps: tuple[Step, ...] = ()
    targets: Sequence[Any] | None = None
    evidence: Sequence[Any] | None = None

    def sum(self, function: Callable[..., Result], *args: Any) -> Result:
        results = self._mapped(_sum_part, (function, args))
        while len(results) > 1:
            groups = (results[i : i + _FAN_IN] for i in range(0, len(results), _FAN_IN))
            results = [dask.delayed(reduce)(combine, group) for group in groups]
        total: Result = results[0].compute()
        return total

    def apply(self, function: Callable[..., Block], *args: Any) -> Self:
        return replace(self, steps=(*self.steps, (function, args)))

    def rowwise(self, function: Callable[..., Floats], shape: tuple[int, ...], *args: Any) -> Any:
        meta = np.empty((0, *shape))
        results = zip(self._mapped(_stack_part, (function, args)), self.sizes, strict=True)
        return da.concatenate(
            [da.from_delayed(part, (n, *shape), meta=meta) for part, n in results]
        )

    def with_targets(self, y: Any) -> Self:
        if dask.is_dask_collection(y):
            aligned = y.rechunk((tuple(self.sizes), -1), method="tasks")
            return replace(self, targets=list(aligned.to_delayed().flat))
        return replace(self, targets=np.split(y, np.cumsum(self.sizes)[:-1]))

    def with_evidence(self, evidence: Any, *, keep: bool) -> Self:
        whole = evidence.persist() if keep else evidence
        return replace(self, evidence=list(whole.to_delayed().flat))

    def windows(self, timeline: Timeline, reach: int, unit: float) -> list[Window]:
        places = np.split(np.argsort(timeline.order), np.cumsum(self.sizes)[:-1])
        windows = []
        for of_part in places:
            windows.append(timeline.around(np.sort(of_part), reach, unit))
            if windows[-1].rows.size > _MOST_OVERLAP * (max(self.sizes) + reach):
                raise ValueError(
                    "The parts of X are far from time order, so each would need most of the "
                    "others. Sort X by its time first or, in a panel, by unit and time."
                )
        return windows

    def windowwise(
        self,
        function: Callable[..., Floats],
        shape: tuple[int, ...],
        rows: Any,
        windows: list[Window],
        *args: Any,
    ) -> Any:
        parts, firsts = list(rows.to_delayed().flat), np.cumsum([0, *self.sizes])
        shared = dask.delayed(partial(_on_window, function, shape, args), traverse=False)
        results = []
        for window, size in zip(windows, self.sizes, strict=True):
            rising = np.sort(window.rows)
            by_part = np.split(rising, np.searchsorted(rising, firsts[1:-1]))
            pieces = [parts[i][some - firsts[i]] for i, some in enumerate(by_part) if some.size]
            result = shared(*window, *pieces)
            results.append(da.from_delayed(result, (size, *shape), meta=np.empty((0, *shape))))
        return da.concatenate(results)

    def require_here(self, purpose: str) -> None:
        raise ValueError(
            f'{purpose} needs the whole table in one process. Use method="auto", or call '
            ".compute() on X first."
        )

    def _mapped(self, task: Callable[..., Any], last: Step) -> list[Any]:
        work = _Work(self.names, self.absent, self.labels, self.limits, (*self.steps, last))
        # A function is the one kind of value that no version of Dask takes apart.
        shared = dask.delayed(work.results, traverse=False)
        first_rows = accumulate((int(np.nan_to_num(n)) for n in self.sizes), initial=0)
        none = [None] * len(self.parts)
        beside = self.targets or none, self.evidence or none
        inputs = zip(self.parts, first_rows, *beside, strict=False)
        return [dask.delayed(task)(shared, *of_part) for of_part in inputs]


def collected_labels(X: Any) -> tuple[dict[int, set[str]], list[Any]]:
    """Return the labels of a Dask frame's text columns, and the types that its parts declare.

    That takes a pass, if it may have any text.
    """
    dtypes = list(with_categoricals(X._meta).dtypes)
    if all(dtype.kind != "O" and "string" not in str(dtype) for dtype in dtypes):
        return {}, dtypes
    labels: dict[int, set[str]] = {}
    parts = dask.compute(*map(dask.delayed(_labels_and_types), X.to_delayed()))
    for texts, _ in parts:
        for j, words in texts.items():
            labels.setdefault(j, set()).update(words)
    for j in labels:
        if is_categorical(dtypes[j]) and not declared_labels(dtypes[j]):
            dtypes[j] = _common_order([types[j] for _, types in parts], dtypes[j], X.columns[j])
    return labels, dtypes


def _labels_and_types(part: Any) -> tuple[dict[int, set[str]], list[Any]]:
    part = with_categoricals(part)
    return distinct_texts(part), list(part.dtypes)


def _common_order(dtypes: list[Any], unknown: Any, name: Any) -> Any:
    """Each part of an ordered categorical may list only the labels that it has."""
    if not all(map(has_order, dtypes)):
        return unknown
    order: TopologicalSorter[Any] = TopologicalSorter()
    for labels in map(declared_labels, dtypes):
        for place, label in enumerate(labels):
            order.add(label, *labels[:place][-1:])
    try:
        return type(unknown)(list(order.static_order()), ordered=True)
    except CycleError:
        raise ValueError(
            f"The parts of X put the labels of column {name!r} in different orders. Give it one "
            "type, with astype(pandas.CategoricalDtype(labels, ordered=True))."
        ) from None


def mapped_with_parts(function: Callable[[Any, Any], Any], rows: Any, X: Any) -> Any:
    """Return the frame whose parts are `function(some rows of a result, that part of X)`."""
    import dask.dataframe as dd

    shared = dask.delayed(function, traverse=False)
    pairs = zip(rows.to_delayed().flat, X.to_delayed(), strict=True)
    meta = function(np.empty((0, rows.shape[1])), X._meta)
    for j, dtype in enumerate(X.dtypes):
        if (
            is_categorical(dtype)
            and not declared_labels(dtype)
            and is_categorical(meta.dtypes.iloc[j])
        ):
            # The parts may have labels that the fit did not see.
            meta.isetitem(j, X._meta.iloc[:, j].array)
    return dd.from_delayed([shared(*pair) for pair in pairs], meta, verify_meta=False)


def lazy_rows(table: Any, kept: Bools) -> Any:
    """Return some rows of a Dask array, frame or series. Each stays in its part."""
    if hasattr(table, "divisions"):
        # The optimiser may join partitions, so it must do that before they are counted.
        table = table.optimize()
        masks = np.split(kept, np.cumsum(table.map_partitions(len).compute())[:-1])
        return table.map_partitions(partial(_kept_of_part, masks), meta=table._meta)
    table = table.copy().compute_chunk_sizes()
    return table[da.from_array(kept, table.chunks[:1])].compute_chunk_sizes()


def _kept_of_part(masks: list[Bools], part: Any, partition_info: Any = None) -> Any:
    return part[masks[partition_info["number"]]]


def observe_collection(
    X: Any,
    *,
    count_rows: bool,
    absent: str,
    labels: Labels | None = None,
    limits: Limits | None = None,
) -> Distributed:
    """Check a Dask array or frame, and compute nothing but the sizes of its parts, if asked."""
    check_absent(absent)
    X = unwrapped(X)
    is_frame = hasattr(X, "columns")
    check_shape((1, len(X.columns)) if is_frame else X.shape)
    if is_frame:
        dense_cells(X._meta, labels, limits)
        # The optimiser may join partitions, so `npartitions` need not be their number.
        parts, names = X.to_delayed(), list(X.columns)
        sizes = [np.nan] * len(parts)
    else:
        whole_rows = X if X.numblocks[1] == 1 else X.rechunk({1: -1}, method="tasks")
        parts, sizes, names = list(whole_rows.to_delayed().flat), whole_rows.chunks[0], None
    if count_rows and np.isnan(sizes).any():
        sizes = dask.compute(*(dask.delayed(_count_rows)(part) for part in parts))
    n_rows, n_columns = int(np.nansum(sizes)), len(names) if names else X.shape[1]
    if count_rows:
        check_shape((n_rows, n_columns))
    return Distributed(n_rows, n_columns, names, parts, sizes, absent, limits, labels=labels or {})


def header_of(X: Any) -> Any:
    """Return a table in memory with the columns of X, for scikit-learn's check of their names."""
    return X._meta if hasattr(X, "columns") else np.empty((1, X.shape[1]))


def _on_window(
    function: Callable[..., Floats],
    shape: tuple[int, ...],
    args: Any,
    rows: Ints,
    steps: Floats,
    kept: Bools,
    times: Floats,
    series: Ints,
    *pieces: Floats,
) -> Floats:
    """The pieces hold the window's rows in the order of the table, and so does the result."""
    if not pieces:
        return np.empty((0, *shape))
    with threads(1):
        ordered = np.concatenate(pieces)[np.argsort(np.argsort(rows))]
        result = function(ordered, Window(rows, steps.copy(), kept, times, series), *args)
        return result[kept][np.argsort(rows[kept])]


def _count_rows(part: Any) -> int:
    return int(part.shape[0])


def _sum_part(results: Callable[..., Iterator[Any]], *of_part: Any) -> Any:
    with threads(1):
        return reduce(combine, results(*of_part))


def _stack_part(results: Callable[..., Iterator[Floats]], *of_part: Any) -> Floats:
    with threads(1):
        return np.concatenate(list(results(*of_part)))
