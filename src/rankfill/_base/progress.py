"""Notes on long work. They go to the "rankfill" logger, and to standard error when asked.

A fit also counts its work, in units of what the pipeline's stages usually cost together. Each note
carries the time at which the fit would end, if the rest went at the same pace.
"""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic

_logger = logging.getLogger("rankfill")
# A smaller share of the work says too little about the rest.
_TELLING = 0.15


@dataclass(eq=False)
class _Work:
    is_printed: bool
    start: float
    expected: float = 0.0
    done: float = 0.0
    seconds_per_unit: float = 0.0

    @property
    def end(self) -> float | None:
        """When the work should end, on the clock of `monotonic`."""
        if not _TELLING * self.expected < self.done < self.expected:
            return None
        return self.start + self.seconds_per_unit * self.expected


_work: ContextVar[_Work | None] = ContextVar("work", default=None)


def report(message: str, *args: object) -> None:
    """Note a step, with `%` formatting. The record's `end` is the estimated end, or None."""
    work = _work.get()
    _logger.info(message, *args, extra={"end": work and work.end})
    if work and work.is_printed:
        print(message % args, file=sys.stderr)


def expect(units: float) -> None:
    """Count so much more work as to come."""
    if work := _work.get():
        work.expected += units


def advance(units: float) -> None:
    """Count so much more work as done."""
    if units and (work := _work.get()):
        work.done += units
        work.seconds_per_unit = (monotonic() - work.start) / work.done


@contextmanager
def printing(verbose: object) -> Iterator[None]:
    """Count this thread's work from zero. Also print its notes, if `verbose`."""
    token = _work.set(_Work(bool(verbose), monotonic()))
    try:
        yield
    finally:
        _work.reset(token)
