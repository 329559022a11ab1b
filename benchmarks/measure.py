"""Time and peak memory of a piece of work, in a process of its own. Memory is read from /proc."""

import multiprocessing
import os
import platform
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any


class AbsentError(Exception):
    """A peer is not installed."""


@dataclass(frozen=True)
class Measured:
    result: Any
    seconds: float
    peak_mib: float
    """Of the whole process: interpreter, libraries and input included."""


def peak_mib():
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def best_of(repeats, function, *args):
    times = []
    for _ in range(repeats):
        start = perf_counter()
        result = function(*args)
        times.append(perf_counter() - start)
    return result, min(times)


def _measure(function, args, warm_up, repeats):
    warnings.simplefilter("ignore")
    if warm_up is not None:
        function(*warm_up)
    result, seconds = best_of(repeats, function, *args)
    return Measured(result, seconds, peak_mib())


def measure(function, *args, warm_up=None, repeats=1):
    """Return the best of `repeats` calls after one with the `warm_up` arguments; None if absent."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(_measure, function, args, warm_up, repeats).result()
        except (ModuleNotFoundError, AbsentError):
            return None


def machine():
    names = [
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line
    ]
    processor = names[0].split(": ")[1] if names else platform.machine()
    return f"{processor}, {os.cpu_count()} cores for all; Python {platform.python_version()}"
