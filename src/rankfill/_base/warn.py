"""Warnings that point at the user's own line."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Held = list[tuple[str, type[Warning]]]

_INSIDE = ("rankfill.", "sklearn.", "contextlib")
_held: ContextVar[Held | None] = ContextVar("held warnings", default=None)


class OutlierWarning(UserWarning):
    """Observed values were set aside as outliers, in a fit or in new rows."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first caller outside rankfill and scikit-learn."""
    if (held := _held.get()) is not None:
        held.append((message, category))
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(_INSIDE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def held_back() -> Iterator[Held]:
    """Collect our warnings instead of giving them, for work whose result may be discarded."""
    held: Held = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)


@contextmanager
def outliers_unnamed() -> Iterator[None]:
    """Give no `OutlierWarning`, for a caller that names those cells itself."""
    with held_back() as held:
        yield
    for message, category in held:
        if category is not OutlierWarning:
            warn(message, category)
