"""Open a file or standard input, and tell its format from its first bytes."""

import gzip
import io
import sys
import zlib
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from rankfill._files.delimited import read_delimited
from rankfill._files.grid import Column, Grid
from rankfill._files.options import ReadOptions, check_bytes, check_shape
from rankfill._files.parquet import read_feather, read_parquet
from rankfill._files.signatures import SIGNATURE_BYTES, format_of
from rankfill._files.stats_reader import read_stats
from rankfill._files.workbook import read_workbook

_GZIP = b"\x1f\x8b"


def read_grid(source: str, options: ReadOptions) -> Grid:
    """Split the file `source`, or standard input for "-", into columns."""
    return replace(_grid(_content(source), options), drop=options.drop)


def _grid(content: bytes | Path, options: ReadOptions) -> Grid:
    file_format = format_of(_start(content))
    if file_format == "workbook" and isinstance(content, bytes):
        return read_workbook(content, options)
    if options.sheet:
        raise ValueError("It is not a workbook, so it has no sheets. Leave out --sheet.")
    if file_format == "text" and isinstance(content, bytes):
        return read_delimited(content, options)
    if options.header is not None or options.skip:
        raise ValueError("--header and --skip are for text files and workbooks. Leave them out.")
    file = io.BytesIO(content) if isinstance(content, bytes) else content
    readers = {"Parquet": read_parquet, "Feather": read_feather, "NumPy": _read_npy}
    if file_format in readers:
        return readers[file_format](file, options)
    assert isinstance(file, io.BytesIO)
    return read_stats(file_format, file, options)


def _start(content: bytes | Path) -> bytes:
    if isinstance(content, bytes):
        return content[:SIGNATURE_BYTES]
    with content.open("rb") as file:
        return file.read(SIGNATURE_BYTES)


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
                "It is a folder. Name a file; a folder of Parquet files or a Delta table needs "
                "--workers N or --scheduler ADDRESS, with fit, predict, impute or pca."
            )
        if path.is_file() and format_of(_start(path)) in ("Parquet", "Feather", "NumPy"):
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
