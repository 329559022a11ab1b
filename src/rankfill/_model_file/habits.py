"""What the command remembers of the file that a model was fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rankfill._files.options import Code


@dataclass(frozen=True)
class SkipRule:
    """Columns that do not apply where another column has a certain value."""

    columns: Sequence[str]
    other: str
    value: str
    nonresponse: float
    """How often a row that lacks `other` has none of the columns, although they apply."""


@dataclass(frozen=True)
class FileHabits:
    """How its holes were written, which holds for later files too, and what it never measured."""

    na: Sequence[Code] = ()
    empty_is_censored: bool = False
    empty_columns: Sequence[str] = ()
    series: str | None = None
    """The column that names the series of a panel."""
    group: str | None = None
    """The column that names the groups of rows, if they are no series."""
    skip_rules: Sequence[SkipRule] = ()


def habits_of(estimator: Any) -> FileHabits:
    """Return those that were saved with a loaded estimator. A new fit forgets them."""
    return getattr(estimator, "_file", FileHabits())
