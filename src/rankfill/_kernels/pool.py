"""The thread pool. Results come back in order, so they do not depend on the thread count."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_workers: ContextVar[int] = ContextVar("workers", default=1)
# In multiply-adds: about a millisecond, which outweighs handing the work to a thread.
_WORTH_A_THREAD = 4e7
_cores = cache(cpu_count)


class _BlasHold:
    """Holds BLAS to one thread from the first entry to the last exit, over all threads."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.limit: Any = None

    def __enter__(self) -> None:
        with self.lock:
            if self.limit is None:
                self.limit = _controller().limit(limits=1, user_api="blas")
            self.holders += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.holders -= 1
            if self.holders == 0:
                self.limit.restore_original_limits()
                self.limit = None


@cache
def _controller() -> Any:
    # SciPy ships a BLAS of its own, which must be loaded to be found.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()


@cache
def _executor(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix="rankfill")


_blas_hold = _BlasHold()


def _forget_threads() -> None:
    global _blas_hold
    _blas_hold = _BlasHold()
    _executor.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Let `run_in_order` use `n_jobs` threads (-1: all cores), with BLAS held to one."""
    if n_jobs is None:
        n_jobs = 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs={n_jobs!r} is not valid. Give a number of threads, or -1.")
    token = _workers.set(int(n_jobs) if n_jobs > 0 else max(1, _cores() + 1 + n_jobs))
    try:
        with _blas_hold:
            yield
    finally:
        _workers.reset(token)


def run_in_order(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield `function(item)` for each item, with only a few results waiting at any time."""
    workers = _workers.get()
    if workers == 1 or len(items) < 2:
        yield from map(function, items)
        return
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(_executor(workers).submit(function, item))
        if len(pending) > 2 * workers:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def in_parts(function: Callable[[slice], object], size: int, work: float) -> None:
    """Call `function` on slices that cover `size` items and share `work` multiply-adds.

    This gives threads to a table of one block. The cuts do not depend on the number of threads.
    """
    count = 1 if work < _WORTH_A_THREAD else 2 if work < 16 * _WORTH_A_THREAD else 4
    step = max(8 * -(-size // (8 * count)), 1)
    list(run_in_order(function, [slice(start, start + step) for start in range(0, size, step)]))
