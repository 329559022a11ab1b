"""The options that say something of single columns, as [PATTERN=]VALUE: kinds and limits."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from rankfill._base.types import Floats
from rankfill._files.names import NameIndex, quoted
from rankfill._files.options import ReadOptions
from rankfill._table.kinds.kind import NAMED
from rankfill._table.parser import TextColumn, with_either_mark

_RANGE = re.compile(r"\(?([^,:]*?)(?:\.\.|[,:])([^,:]*?)\)?")


class TypedKind(NamedTuple):
    """A column's kind, as the estimators take it."""

    kind: Any
    is_named: bool
    """Whether the column was named, and did not only match a pattern."""


def typed_kinds(typed: Sequence[str], names: Sequence[str]) -> dict[str, TypedKind]:
    """The kinds by column."""
    kinds, named = _by_column(typed, names, "--kind", _kind)
    return {name: TypedKind(kind, name in named) for name, kind in kinds.items()}


@dataclass(frozen=True)
class TypedLimits:
    """The limits of whole columns, by name."""

    below: dict[str, float] = field(default_factory=dict)
    above: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, options: ReadOptions, names: Sequence[str]) -> Self:
        """Read the options for a table with these columns."""
        below, _ = _by_column(options.censored_below, names, "--censored-below", _limit)
        above, _ = _by_column(options.censored_above, names, "--censored-above", _limit)
        return cls(below, above)

    def lower(self, names: Sequence[str], known: Mapping[str, float]) -> Floats:
        """What ND is below in each of these columns, or NaN. A model's limits are `known`."""
        index, values = NameIndex(list(known)), list(known.values())
        limits = {n: values[j] for n in set(names) if (j := index.get(n)) is not None} | self.below
        return np.array([limits.get(name, np.nan) for name in names])

    def sides(self, name: str, values: Floats) -> Floats:
        """Return −1 for the values at or below their column's limit, 1 above, and else 0."""
        is_high = values >= self.above.get(name, np.nan)
        return is_high * 1.0 - (values <= self.below.get(name, np.nan))


def _by_column(
    typed: Sequence[str], names: Sequence[str], option: str, read: Callable[[str, str], Any]
) -> tuple[dict[str, Any], set[str]]:
    """The values, and the columns named. A name wins over a pattern, and else the last option."""
    index = NameIndex(names)
    matched: dict[str, Any] = {}
    named: dict[str, Any] = {}
    for text in typed:
        pattern, equals, rest = text.rpartition("=")
        positions, is_named = index.matching(pattern if equals else "*", option)
        value = read(rest.strip(), option)
        (named if is_named else matched).update((names[j], value) for j in positions)
    return matched | named, set(named)


def _kind(text: str, option: str) -> Any:
    if text.lower() in NAMED:
        return text.lower()
    if ends := _RANGE.fullmatch(text):
        with suppress(ValueError):
            low, high = float(ends[1] or -math.inf), float(ends[2] or math.inf)
            if low < high:
                return low, high
    raise ValueError(
        f"{option} takes PATTERN=KIND, and {quoted(text)} is no kind. Use {', '.join(NAMED)}, or a "
        "range such as 0..100."
    )


def typed_number(text: str) -> float | None:
    """A finite number with either decimal mark, unless it reads two ways as 1,000 does."""
    value = with_either_mark(text, ".")
    if value is None or not math.isfinite(value) or TextColumn.of([text]).first_ambiguous(","):
        return None
    return value


def _limit(text: str, option: str) -> float:
    if (value := typed_number(text)) is None:
        raise ValueError(
            f"{option} takes VALUE or PATTERN=VALUE, and {quoted(text)} is no clear number. "
            "Write it as 0.5 or 1000."
        )
    return value
