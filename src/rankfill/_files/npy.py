"""NumPy's .npy files."""

import io
import math
from pathlib import Path

import numpy as np

from rankfill._files.grid import Column, Grid
from rankfill._files.options import ReadOptions, check_shape


def read_npy(source: Path | bytes, options: ReadOptions) -> Grid:
    """Read a matrix of numbers. Its columns get the names x1, x2 and so on."""
    try:
        if isinstance(source, bytes):
            array = np.load(io.BytesIO(source), allow_pickle=False)
        else:
            array = np.load(source, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise ValueError(
            f"It is a damaged .npy file, or one of Python objects ({error}). "
            "Save an array of floats."
        ) from None
    if array.ndim != 2 or array.dtype.kind not in "fiub" or not math.prod(array.shape):
        raise ValueError(
            f"It holds an array of {array.dtype} with shape {array.shape}. "
            "Save real numbers, in rows and columns."
        )
    check_shape(*array.shape, transposed=options.transpose)
    array = np.asfortranarray(array.T if options.transpose else array, dtype=np.float64)
    n_rows, n_columns = array.shape
    columns = [Column.of_array(values) for values in array.T]
    names = [f"x{number + 1}" for number in range(n_columns)]
    return Grid(names, columns, n_rows, range(1, n_rows + 1), decisions=["NumPy array"])
