"""Column labels that are not text, such as wavelengths, which scikit-learn does not check."""

from collections.abc import Sequence
from numbers import Real
from typing import Any


def as_text(labels: Sequence[Any]) -> list[str]:
    """Spell labels so that 900, 900.0 and "900" agree."""
    return [
        str(int(float(label)))
        if isinstance(label, Real) and float(label).is_integer()
        else str(label)
        for label in labels
    ]


def as_labels(texts: list[str]) -> list[Any]:
    """Undo `as_text` for labels that were numbers."""
    try:
        return [int(number) if (number := float(text)).is_integer() else number for text in texts]
    except ValueError:
        return list(texts)


def check_labels(fitted: list[str], given: list[str]) -> None:
    """Refuse a frame whose columns are not those of the fit, in their order."""
    if fitted == given:
        return
    if sorted(fitted) == sorted(given):
        raise ValueError(
            "The columns of X must be in the same order as they were in the fit, which began "
            f"{', '.join(fitted[:5])}. Select them in that order."
        )
    # A frame that was given no labels is numbered from 0, and counts as an array.
    if as_text(range(len(fitted))) not in (fitted, given):
        ours, theirs = next(pair for pair in zip(fitted, given, strict=True) if len(set(pair)) > 1)
        raise ValueError(
            f"X has the column {theirs} where the fit had {ours}. Pass the same columns, or "
            "X.to_numpy() to match them by position."
        )
