"""The option --kind."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from rankfill._files.names import NameIndex, quoted
from rankfill._table.kinds.asked import NAMED

_RANGE = re.compile(r"\(?([^,:]*?)(?:\.\.|[,:])([^,:]*?)\)?")


class TypedKind(NamedTuple):
    """A column's kind, as the estimators take it."""

    kind: Any
    is_named: bool
    """Whether the column was named, and did not only match a pattern."""


def typed_kinds(typed: Sequence[str], names: Sequence[str]) -> dict[str, TypedKind]:
    """The kinds by column. A name wins over a pattern, and otherwise the last option wins."""
    index = NameIndex(names)
    found: dict[str, TypedKind] = {}
    for text in typed:
        pattern, equals, kind = text.rpartition("=")
        positions, is_named = index.matching(pattern if equals else "*", "--kind")
        new = TypedKind(_kind(kind.strip()), is_named)
        for name in (names[j] for j in positions):
            if is_named or not found.get(name, new).is_named:
                found[name] = new
    return found


def _kind(text: str) -> Any:
    if text.lower() in NAMED:
        return text.lower()
    if ends := _RANGE.fullmatch(text):
        with suppress(ValueError):
            low, high = float(ends[1] or -math.inf), float(ends[2] or math.inf)
            if low < high:
                return low, high
    raise ValueError(
        f"--kind takes PATTERN=KIND, and {quoted(text)} is no kind. Use {', '.join(NAMED)}, or a "
        "range such as 0..100."
    )
