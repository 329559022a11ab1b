"""Open a file or standard input, and tell its format from its first bytes."""

import gzip
import io
import sys
import zlib
from pathlib import Path
from typing import BinaryIO

import numpy as np

from rankfill._files.delimited import read_delimited
from rankfill._files.grid import Column, Grid
from rankfill._files.options import ReadOptions, check_bytes, check_shape
from rankfill._files.parquet import read_parquet
from rankfill._files.workbook import read_workbook

_GZIP = b"\x1f\x8b"
_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET, _NPY = b"PAR1", b"\x93NUM"


def read_grid(source: str, options: ReadOptions) -> Grid:
    """Split the file `source`, or standard input for "-", into columns."""
    content = _content(source)
    start = _start(content)
    if start in _WORKBOOK and isinstance(content, bytes):
        return read_workbook(content, options)
    if options.sheet:
        raise ValueError("It is not a workbook, so it has no sheets. Leave out --sheet.")
    if start not in (_PARQUET, _NPY) and isinstance(content, bytes):
        return read_delimited(content, options)
    if options.header is not None or options.skip:
        raise ValueError("--header and --skip are for text files and workbooks. Leave them out.")
    file = io.BytesIO(content) if isinstance(content, bytes) else content
    return read_parquet(file, options) if start == _PARQUET else _read_npy(file, options)


def _start(content: bytes | Path) -> bytes:
    if isinstance(content, bytes):
        return content[:4]
    with content.open("rb") as file:
        return file.read(4)


def _content(source: str) -> bytes | Path:
    """The unpacked bytes, or the path of a file that its library reads in pieces."""
    if source == "-":
        data = _read_all(sys.stdin.buffer)
    else:
        path = Path(source)
        if not path.exists():
            raise ValueError("There is no such file. Check the name and the folder.")
        if path.is_dir():
            raise ValueError(
                "It is a folder. Name a file; a folder of Parquet files needs --workers N or "
                "--scheduler ADDRESS, with fit, predict, impute or pca."
            )
        if path.is_file() and _start(path) in (_PARQUET, _NPY):
            return path
        check_bytes(path.stat().st_size)
        with path.open("rb") as file:
            data = _read_all(file)
    if data.startswith(_GZIP):
        try:
            data = _read_all(gzip.GzipFile(fileobj=io.BytesIO(data)))
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"It is a damaged gzip file ({error}). Copy it again.") from None
    if not data:
        raise ValueError("It is empty. Export the table again.")
    return data


def _read_all(stream: io.BufferedIOBase | BinaryIO) -> bytes:
    content = io.BytesIO()
    while piece := stream.read(2**24):
        content.write(piece)
        check_bytes(content.tell())
    return content.getvalue()


def _read_npy(file: Path | BinaryIO, options: ReadOptions) -> Grid:
    """Read a matrix of numbers. Its columns get the names x1, x2 and so on."""
    try:
        array = np.load(file, "r" if isinstance(file, Path) else None, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise ValueError(
            f"It is a damaged .npy file, or one of Python objects ({error}). "
            "Save an array of floats."
        ) from None
    if array.ndim != 2 or array.dtype.kind not in "fiub" or not array.size:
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
