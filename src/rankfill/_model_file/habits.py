"""What the command remembers of the file that a model was fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class FileHabits:
    """How its holes were written, which holds for later files too, and what it never measured."""

    na: Sequence[str] = ()
    empty_is_censored: bool = False
    empty_columns: Sequence[str] = ()
    series: str | None = None
    """The column that names the series of a panel."""


def habits_of(estimator: Any) -> FileHabits:
    """Return those that were saved with a loaded estimator. A new fit forgets them."""
    return getattr(estimator, "_file", FileHabits())
