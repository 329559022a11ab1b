"""The columns of a frame that a regression uses, read as the imputer reads them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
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
_NUMBERS = ("boolean", "integer", "floating", "mixed-integer-float", "decimal")


@dataclass(frozen=True, eq=False)
class Variables:
    """The formula's columns come first, and the auxiliary ones follow."""

    frame: Any
    """The rows that are analysed, with all their columns."""
    names: list[Any]
    table: Incomplete
    coding: Coding
    labels: dict[int, tuple[Floats, Any]]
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
        read = partial(_read, frame, formula.labelled, options)
        helpers = _auxiliary(frame, auxiliary, [*named, groups])
        if auxiliary is None:
            helpers = [name for name in helpers if _is_readable(frame[name], read)]
        table, coding = read(names := list(dict.fromkeys([*named, *helpers])))
        for j in coding.angles:
            raise ValueError(
                f"regress does not model angles, such as {names[j]!r}. Put the column's cosine and "
                "sine into two columns of the table, and use those in its place."
            )
        for name, exact in zip(formula.columns, table.are_exact.T, strict=False):
            if exact.sum() < min(_FEWEST_CELLS, exact.size):
                raise ValueError(
                    f"Column {name!r} has only {exact.sum()} observed values, too few to impute "
                    "from. Leave it out of the formula."
                )
        labels: dict[int, tuple[Floats, Any]] = {}
        for j, name in enumerate(formula.columns):
            column, rows = frame[name], np.flatnonzero(table.are_exact[:, j])
            codes, firsts = np.unique(table.values[rows, j], return_index=True)
            given, is_outcome = column.iloc[rows[firsts]], name in formula.outcomes
            is_text = j in coding.labels or (name in formula.labelled and _is_text(column))
            if text.is_categorical(column.dtype) and (_is_text(column) or not is_outcome):
                labels[j] = codes, given.cat.remove_unused_categories().array
            elif is_text:
                labels[j] = codes, pd.Categorical(given.tolist(), given.tolist())
            elif is_outcome:
                continue
            elif name in formula.labelled or _is_boolean(column):
                # These stay numbers outside C(), and inside a function.
                labels[j] = codes, np.array(given.tolist())
            elif coding.kinds[j] == "category":
                labels[j] = codes, pd.Categorical(codes)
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
    def are_shiftable(self) -> Bools:
        """(d,) which columns have holes, and hold numbers of more than two values."""
        are_holes = np.isnan(self.table.values)
        vary = [np.unique(cells[~np.isnan(cells)]).size > 2 for cells in self.table.values.T]
        return np.asarray(are_holes.any(axis=0) & np.array(vary) & ~self._are_copied)

    @cached_property
    def _are_copied(self) -> Bools:
        """(d,) which columns are drawn only as values that some row has."""
        columns = [self.frame[name] for name in self.names]
        are_listed = [text.is_categorical(each.dtype) or _is_boolean(each) for each in columns]
        are_text = np.isin(self.coding.columns, [*self.coding.labels, *self.labels])
        return np.asarray(self.are_labels | are_listed | are_text)

    def as_frame(self, values: Floats) -> Any:
        """Return the frame with its open cells taken from these (n, d) values."""
        frame, exact = self.frame.copy(), self.table.are_exact
        for j in np.flatnonzero(~exact.all(axis=0) & exact.any(axis=0)):
            column, rows, drawn = frame[self.names[j]], np.flatnonzero(exact[:, j]), values[:, j]
            if self._are_copied[j]:
                # Copying a label from a row that has it keeps the column's type.
                codes, firsts = np.unique(drawn[rows], return_index=True)
                donors = rows[firsts[np.searchsorted(codes, drawn)]]
                donors[rows] = rows
                column = column.array.take(donors)
            elif _can_hold(column.dtype, drawn[~exact[:, j]]):
                column = column.array.copy()
                column[~exact[:, j]] = pd.array(drawn[~exact[:, j]]).astype(column.dtype)
            else:
                column = drawn
            frame[self.names[j]] = column
        return frame


def _can_hold(dtype: Any, values: Floats) -> bool:
    if dtype.kind not in "iu":
        return bool(dtype.kind == "f")
    ends = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
    return bool(((values % 1 == 0) & (ends.min <= values) & (values <= ends.max)).all())


def _is_boolean(column: Any) -> bool:
    return bool(pd.api.types.infer_dtype(column, skipna=True) == "boolean")


def _is_text(column: Any) -> bool:
    cells = column.cat.categories if text.is_categorical(column.dtype) else column
    return pd.api.types.infer_dtype(cells, skipna=True) not in _NUMBERS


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
        return kind in _NUMBERS
    counts = column.value_counts()
    labels = [str(label) for label in counts.index]
    if kind == "string" and np.mean([is_number(label) for label in labels]) > 0.5:
        return True
    is_id = are_ids(counts.to_numpy(float)[counts > 0]) or len(labels) > _MOST_LABELS
    return not (is_id or text.date_among(labels))


def _is_readable(column: Any, read: Callable[[list[Any]], Any]) -> bool:
    """A column that nobody named must not stop the regression."""
    if column.dtype.kind in "fiub" and not column.isin([np.inf, -np.inf]).any():
        return True
    try:
        read([column.name])
    except ValueError as error:
        warn(f"Column {column.name!r} does not help to impute, since it cannot be read. {error}")
        return False
    return True


def _read(
    whole: Any, labelled: list[Any], options: dict[str, Any], names: list[Any]
) -> tuple[Incomplete, Coding]:
    """Read some columns. An option may name another column of the `whole` table."""
    frame = whole[names].copy()
    for name, column in whole[names].items():
        # Declared labels are numbered, so that none is taken for a limit, a date or an id.
        if (name in labelled or text.is_categorical(column.dtype)) and _is_text(column):
            labels = column.astype("category").cat.remove_unused_categories()
            labels = labels.cat.remove_categories(
                [c for c in labels.cat.categories if _is_blank(c)]
            )
            frame[name] = labels.cat.rename_categories(range(labels.cat.categories.size))

    def of_used(option: Any) -> Any:
        if not isinstance(option, Mapping):
            return option
        return {str(k): v for k, v in option.items() if k in names or k not in whole.columns}

    reader = LowRankImputer(**{name: of_used(option) for name, option in options.items()})
    observed = reader._observe(frame.set_axis(frame.columns.astype(str), axis=1), True, True)
    return Incomplete.of(observed.gather("regress")), reader._describe(observed).coding


def _is_blank(label: Any) -> bool:
    return not str(label).strip()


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
