"""Compiled inner loops, and the thread pool that runs them on blocks of rows."""

from rankfill._kernels.compiling import kernel, plain
from rankfill._kernels.pool import in_parts, run_in_order, threads

__all__ = ["in_parts", "kernel", "plain", "run_in_order", "threads"]
