"""The option `kinds`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from rankfill._base.options import by_position
from rankfill._table.kinds.kind import AUTO, DATE, NAMED, Kind, bounded


@dataclass(frozen=True)
class Asked:
    """The kind for all columns, and those for single ones by their position."""

    for_all: Kind = AUTO
    single: dict[int, Kind] = field(default_factory=dict)

    def of_text(self, column: int) -> Kind:
        """Return the kind of a text column. One for all columns that needs numbers is not meant."""
        return self.single.get(column, self.for_all if self.for_all.has_levels else AUTO)

    def with_dates(self, columns: Iterable[int]) -> "Asked":
        """Add the columns that were read as dates, which are the only ones to have that kind."""
        dates = dict.fromkeys(columns, DATE)
        if DATE in (self.for_all, *(self.single[j] for j in self.single.keys() - dates.keys())):
            raise ValueError(
                'The kind "date" is for single columns of a frame, in the regressor and the '
                "classifier. Name such a column, or turn its dates into numbers."
            )
        return Asked(self.for_all, self.single | dates)


def asked_kinds(kinds: Any, names: Sequence[Any] | None, d: int) -> Asked:
    """Check the option against a table with these d columns."""
    if not isinstance(kinds, Mapping):
        return Asked(_kind(kinds, f"kinds={kinds!r}"))
    checked = {
        key: _kind(kind, f"The kind {kind!r} of column {key!r}") for key, kind in kinds.items()
    }
    return Asked(AUTO, by_position("kinds", checked, names, d))


def _kind(given: Any, what: str) -> Kind:
    if isinstance(given, str) and given in NAMED:
        return NAMED[given]
    if isinstance(given, tuple | list) and len(given) == 2:
        low, high = (
            far if end is None else end for end, far in zip(given, (-np.inf, np.inf), strict=True)
        )
        if isinstance(low, Real) and isinstance(high, Real) and float(low) < float(high):
            return bounded(float(low), float(high))
    raise ValueError(
        f"{what} is not valid. Use one of {', '.join(map(repr, NAMED))}, or a range (low, high) "
        "with low below high. For single columns, give a mapping."
    )
