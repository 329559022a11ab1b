"""Compiled inner loops, and the thread pool that runs them on blocks of rows."""

from rankfill._kernels.compiling import kernel
from rankfill._kernels.pool import run_in_order, threads

__all__ = ["kernel", "run_in_order", "threads"]
