"""How kernels are compiled.

Kernels are serial and release the GIL; `pool` runs them in parallel. Numba's own `parallel=True`
is unsafe in forked children and under threads. Numba's cache misses changes to a callee in another
file, so delete `__pycache__` after editing `simd.py`.
"""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would assume that NaN never occurs.
_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile `function` on first use and keep the result on disk."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:
        # Neither the install nor the user's cache folder can be written.
        return cast(Function, numba.njit(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile `function` into the kernels that call it."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


class _CompileNote(event.Listener):  # type: ignore[misc]
    """Explains the pause on first use. Loading from the cache raises no such event."""

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("rankfill."):
            kept = started.data["dispatcher"].stats.cache_path is not None
            when = "once per install" if kept else "set NUMBA_CACHE_DIR to keep them"
            logging.getLogger("rankfill").info(
                f"Compiling kernels ({when})", extra={"compiling": True}
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNote())
