"""The option --period."""

from collections.abc import Sequence
from typing import Any

from rankfill._base.periods import seconds
from rankfill._files.column_options import typed_number
from rankfill._files.names import quoted
from rankfill._files.options import ReadOptions


def typed_periods(typed: Sequence[str], reading: ReadOptions) -> Any:
    """The value of an estimator's `periods`."""
    if not typed:
        return "auto"
    if reading.time is None:
        raise ValueError("--period needs the rows' order. Give --time too, or leave it out.")
    if len(typed) == 1 and (word := typed[0].lower()) in ("none", "auto"):
        return None if word == "none" else word
    return list(map(_period, typed))


def _period(text: str) -> float | str:
    steps = typed_number(text)
    if not (seconds(text) if steps is None else steps) > 0:
        raise ValueError(
            f"--period takes a number of steps, or a duration such as 12h, 1D, 1W or 1Y, and "
            f"{quoted(text)} is neither. Repeat the option for several, or give only --period none."
        )
    return text if steps is None else steps
