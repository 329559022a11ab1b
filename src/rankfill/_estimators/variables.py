"""The columns of a frame that a regression uses, read as the imputer reads them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from rankfill._base.types import Bools, Floats, Ints
from rankfill._base.warn import warn
from rankfill._estimators.imputer import LowRankImputer
from rankfill._inference.chained.table import Incomplete
from rankfill._inference.formula import Formula
from rankfill._table import labels as text
from rankfill._table.groups import given_groups
from rankfill._table.kinds import Coding, Support
from rankfill._table.kinds.category import are_ids
from rankfill._table.parser import is_number

# An auxiliary category with more labels costs more than it tells.
_MOST_LABELS = 64
# So does a column that has less than this share of the rows that need it.
_LEAST_USABLE = 0.25
# With fewer cells, nothing can be learned of a column.
_FEWEST_CELLS = 5
# A sandwich estimate from fewer groups is itself too uncertain.
_FEW_GROUPS = 10


@dataclass(frozen=True, eq=False)
class Variables:
    """The formula's columns come first, and the auxiliary ones follow."""

    frame: Any
    """The rows that are analysed, with all their columns."""
    names: list[Any]
    table: Incomplete
    coding: Coding
    labels: dict[int, tuple[Floats, Sequence[Any]]]
    """As `Analysis` takes them."""
    are_labels: Bools
    weights: Floats | None
    groups: Ints | None

    @classmethod
    def of(
        cls,
        frame: Any,
        formula: Formula,
        weights: Any,
        groups: Any,
        auxiliary: Any,
        needs_outcome: bool,
        options: dict[str, Any],
    ) -> Self:
        """Read a frame. The `options` are the imputer's."""
        roles = {"weights": weights, "groups": groups}
        for option, name in roles.items():
            if name is not None and (np.ndim(name) or name not in frame.columns):
                shown = f"={name!r}" if isinstance(name, str) else "="
                raise ValueError(
                    f"{option}{shown} names no column of the table. Give the name of one."
                )
        frame = _rows_to_analyse(frame, formula.outcomes * needs_outcome, weights)
        named = [*formula.columns, *[weights] * (weights is not None)]
        names = list(dict.fromkeys([*named, *_auxiliary(frame, auxiliary, [*named, groups])]))
        table, coding = _read(frame[names], frame.columns, options)
        for name, exact in zip(formula.columns, table.are_exact.T, strict=False):
            if exact.sum() < min(_FEWEST_CELLS, exact.size):
                raise ValueError(
                    f"Column {name!r} has only {exact.sum()} observed values, too few to impute "
                    "from. Leave it out of the formula."
                )
        labels: dict[int, tuple[Floats, Sequence[Any]]] = {}
        for j, name in enumerate(formula.columns):
            dtype, codes = frame[name].dtype, np.unique(table.values[table.are_exact[:, j], j])
            if j in coding.labels:
                labels[j] = codes, [coding.labels[j][int(code)] for code in codes]
            elif name in formula.outcomes:
                continue
            elif text.is_categorical(dtype) or name in formula.labelled or _is_boolean(frame[name]):
                labels[j] = _as_given(frame[name], table.values[:, j], codes)
            elif coding.kinds[j] == "category":
                labels[j] = codes, codes.tolist()
        is_ordinal = np.equal(np.array(coding.kinds, object), "ordinal")
        are_labels = coding.are_categories | (np.isin(coding.columns, list(labels)) & ~is_ordinal)
        sampling = None if weights is None else table.values[:, names.index(weights)]
        numbers = None if groups is None else _groups(frame[groups])
        return cls(frame, names, table, coding, labels, are_labels, sampling, numbers)

    @property
    def support(self) -> Support:
        """The values that each column can hold."""
        return self.coding.support

    @property
    def have_two_values(self) -> Bools:
        """(d,) which columns have no more than two, or hold text."""
        few = [np.unique(cells[~np.isnan(cells)]).size < 3 for cells in self.table.values.T]
        return np.logical_or(few, np.isin(self.coding.columns, list(self.coding.labels)))

    def as_frame(self, values: Floats) -> Any:
        """Return the frame with these (n, d) values in its modelled columns."""
        frame, exact = self.frame.copy(), self.table.are_exact
        for j in np.flatnonzero(~exact.all(axis=0) & exact.any(axis=0)):
            column = frame[self.names[j]]
            if self.are_labels[j] or j in self.coding.labels or text.is_categorical(column.dtype):
                # Each label is copied from a row that has it, which keeps the column's type.
                codes, firsts = np.unique(self.table.values[:, j], return_index=True)
                donors = firsts[np.searchsorted(codes, values[:, j])]
                frame[self.names[j]] = column.array.take(donors)
            elif column.dtype.kind in "iub" and (values[:, j] % 1 == 0).all():
                frame[self.names[j]] = pd.array(values[:, j]).astype(column.dtype)
            else:
                frame[self.names[j]] = values[:, j]
        return frame


def _is_boolean(column: Any) -> bool:
    return bool(pd.api.types.infer_dtype(column, skipna=True) == "boolean")


def _as_given(column: Any, values: Floats, codes: Floats) -> tuple[Floats, list[Any]]:
    """Return numbers as the frame has them, and a categorical's in its order."""
    given = column.iloc[[int(np.argmax(values == code)) for code in codes]]
    order = np.argsort(given.cat.codes) if text.is_categorical(column.dtype) else np.argsort(codes)
    return codes[order], given.iloc[np.asarray(order)].tolist()


def _rows_to_analyse(frame: Any, needed: list[Any], weights: Any) -> Any:
    """A row with a weight of 0 is out of the sample. A survival time cannot be imputed."""
    if weights is not None:
        sizes = pd.to_numeric(frame[weights], errors="coerce").to_numpy(float, na_value=np.nan)
        if (bad := ~(np.isfinite(sizes) & (sizes >= 0))).any() or not sizes.any():
            raise ValueError(
                f"Column {weights!r} has {bad.sum() or sizes.size:,} weights that are missing or "
                "not positive. Give each row a weight, or drop those rows."
            )
        frame = frame[sizes > 0]
    if (lacking := frame[needed].isna().any(axis=1).to_numpy()).any():
        warn(
            f"{lacking.sum():,} rows lack their time or their event, and are left out. That is "
            "valid unless the reason has to do with the outcome."
        )
        frame = frame[~lacking]
    if len(frame) < 2:
        raise ValueError(f"The table has {len(frame)} rows to analyse. A regression needs more.")
    return frame


def _auxiliary(frame: Any, asked: Any, taken: list[Any]) -> list[Any]:
    if asked is None:
        lacking = frame[[name for name in taken if name is not None]].isna().any(axis=1)
        usable = (frame[lacking.to_numpy()] if lacking.any() else frame).notna().mean()
        names = frame.columns[usable.to_numpy() >= _LEAST_USABLE]
        return [name for name in names if name not in taken and _can_help(frame[name])]
    names = [asked] if isinstance(asked, str) else list(asked)
    for name in names:
        if name not in frame.columns:
            raise ValueError(f"auxiliary names {name!r}, which is no column. Check its spelling.")
    return [name for name in names if name not in taken]


def _can_help(column: Any) -> bool:
    """Ids, dates, free text and columns that are nearly empty cannot."""
    if column.count() < _FEWEST_CELLS:
        return False
    if column.dtype.kind in "fiub":
        return True
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind not in ("string", "categorical"):
        return kind in ("boolean", "integer", "floating", "mixed-integer-float", "decimal")
    counts = column.value_counts()
    labels = [str(label) for label in counts.index]
    if kind == "string" and np.mean([is_number(label) for label in labels]) > 0.5:
        return True
    is_id = are_ids(counts.to_numpy(float)[counts > 0]) or len(labels) > _MOST_LABELS
    return not (is_id or text.date_among(labels))


def _read(frame: Any, every: Any, options: dict[str, Any]) -> tuple[Incomplete, Coding]:
    """An option may name a column of the whole table that is not used."""

    def of_used(option: Any) -> Any:
        if not isinstance(option, Mapping):
            return option
        return {str(k): v for k, v in option.items() if k in frame.columns or k not in every}

    reader = LowRankImputer(**{name: of_used(option) for name, option in options.items()})
    observed = reader._observe(frame.set_axis(frame.columns.astype(str), axis=1), True, True)
    return Incomplete.of(observed.gather("regress")), reader._describe(observed).coding


def _groups(column: Any) -> Ints:
    if column.nunique() + column.isna().sum() < 2:
        raise ValueError(f"All rows have one value of {column.name!r}. Leave groups= out.")
    labels = given_groups(column, len(column))
    labels = np.arange(len(column)) if labels is None else labels
    if labels.max() + 1 < _FEW_GROUPS:
        warn(
            f"Clustered standard errors are unreliable with only {labels.max() + 1} groups. Put "
            f"C({column.name}) into the formula instead, and leave groups= out."
        )
    return labels
