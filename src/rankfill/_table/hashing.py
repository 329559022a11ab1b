"""Random numbers that depend on a cell's place alone, so that no blocking can change them."""

import zlib

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rankfill._base.types import Floats


def uniform_hash(seed: int, purpose: str, rows: ArrayLike, columns: ArrayLike = 0) -> Floats:
    """Return numbers in (0, 1) for `rows` and `columns`, which broadcast against each other.

    Each `purpose` has its own independent stream.
    """
    state = _mix(np.array([(seed << 32 | zlib.crc32(purpose.encode())) % 2**64], np.uint64))
    state = _mix(state + np.asarray(rows).astype(np.uint64))
    state = _mix(state + np.asarray(columns).astype(np.uint64))
    return ((state >> np.uint64(12)).astype(np.float64) + 0.5) * 2.0**-52


def _mix(state: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Scramble 64 bits with the SplitMix64 step."""
    state = state * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))
