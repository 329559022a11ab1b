"""Warnings that point at the user's own line."""

import inspect
import warnings

_INSIDE = ("rankfill.", "sklearn.", "contextlib")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first caller outside rankfill and scikit-learn."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(_INSIDE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
