"""One way to read the times of a table."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from rankfill._base.types import Floats, Ints

Speller = Callable[[Floats, Ints], list[list[str]]]
"""Writes other times, each in the manner of a given row, as a list of cells for each column."""


class Reading(NamedTuple):
    """Dates are in seconds from 1970 in UTC, and durations in seconds."""

    times: Floats
    """NaN where a cell is empty, or does not have the form."""
    kind: Literal["numbers", "dates", "durations"]
    form: str = ""
    """For the user, unless the cells can be read in one way only."""
    spelled: Speller | None = None
    """None for cells that have a type, and so no spelling."""
    is_unusual: bool = False
    """Whether the form is too rare to be taken without evidence."""
