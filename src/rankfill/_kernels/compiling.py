"""How kernels are compiled.

Kernels are serial and release the GIL; `pool` runs them in parallel. Numba's own `parallel=True`
is unsafe in forked children and under threads. Numba's cache misses changes to a callee in another
file, so delete `__pycache__` after editing `simd.py`.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, NullCache
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
Array = TypeVar("Array", bound=NDArray[Any])

# Full fastmath would assume that NaN never occurs.
_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, and keep the result on disk where that is possible."""
    compiled = numba.njit(**_OPTIONS)(function)
    if not numba.config.DISABLE_JIT:
        # This is what `cache=True` does, with another class.
        try:
            compiled._cache = _ForgivingCache(function)
        except RuntimeError:
            # Neither the install nor the user's cache folder can be written.
            compiled._cache = _NoCache()
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile `function` into the kernels that call it."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def plain(array: Array) -> Array:
    """Give kernels one memory layout, since each other one would be compiled anew."""
    flags = array.flags
    return array if flags.c_contiguous and flags.writeable else array.copy(order="C")


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """A cache only saves time, so a damaged file or a full disk must not stop a fit."""

    def load_overload(self, *args: Any) -> Any:
        try:
            compiled = super().load_overload(*args)
        except Exception:
            # Unpickling a damaged file can raise anything. An empty index lets it be replaced.
            compiled = None
            with suppress(OSError):
                self.flush()
        if compiled is None:
            _explain_pause("once per install")
        return compiled

    def save_overload(self, *args: Any) -> None:
        with suppress(Exception):
            super().save_overload(*args)


class _NoCache(NullCache):  # type: ignore[misc]
    def load_overload(self, *args: Any) -> None:
        _explain_pause("set NUMBA_CACHE_DIR to keep them")


def _explain_pause(when: str) -> None:
    logging.getLogger("rankfill").info(f"Compiling kernels ({when})", extra={"compiling": True})
