"""What the command remembers of the file that a model was fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class FileHabits:
    """How its holes were written, which holds for later files too, and what it never measured."""

    na: Sequence[str] = ()
    empty_is_censored: bool = False
    empty_columns: Sequence[str] = ()
    series: str | None = None
    """The column that names the series of a panel."""
