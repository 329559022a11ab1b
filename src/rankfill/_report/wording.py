"""Labelled lines, and the way that numbers are written in them. It loads no numerical library."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rankfill._base.digits import short as short


class Fact(NamedTuple):
    """A labelled text with any items below it, and the same in fields for programs.

    A fact without text is only for programs.
    """

    label: str
    text: str
    fields: Mapping[str, Any] = {}
    items: Sequence[str] = ()


def to_within(value: float, error: float) -> str:
    """A number with the digits that it takes to show the first two of its `error`."""
    if not (math.isfinite(value) and math.isfinite(error) and value and error):
        return short(value)
    magnitude = math.floor(math.log10(abs(value)))
    digits = min(max(magnitude - math.floor(math.log10(error)) + 2, 3), 17)
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value:.{digits - 1}e}"
    return f"{value:.{max(digits - 1 - magnitude, 0)}f}"


def percent(share: float) -> str:
    """A share in percent, never rounded to 0 or to 100."""
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.999 < share < 1:
        return "over 99.9%"
    return f"{share:.{1 if 0 < share < 0.0995 or 0.99 < share < 1 else 0}%}"
