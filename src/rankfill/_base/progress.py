"""Notes on long work. They go to the "rankfill" logger, and to standard error when asked."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_logger = logging.getLogger("rankfill")
_printing: ContextVar[bool] = ContextVar("printing", default=False)


def report(message: str, *args: object) -> None:
    """Note a step, with `%` formatting."""
    _logger.info(message, *args)
    if _printing.get():
        print(message % args, file=sys.stderr)


@contextmanager
def printing(verbose: object) -> Iterator[None]:
    """Also print this thread's notes, if `verbose`."""
    token = _printing.set(bool(verbose))
    try:
        yield
    finally:
        _printing.reset(token)
