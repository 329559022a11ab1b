"""Open a file or standard input, and tell its format from its first bytes."""

import gzip
import io
import sys
import zlib
from pathlib import Path
from typing import BinaryIO

from rankfill._files.delimited import read_delimited
from rankfill._files.grid import Grid
from rankfill._files.npy import read_npy
from rankfill._files.options import ReadOptions, check_bytes
from rankfill._files.parquet import read_parquet
from rankfill._files.workbook import read_workbook

_GZIP = b"\x1f\x8b"
_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ARRAY_READERS = {b"PAR1": read_parquet, b"\x93NUM": read_npy}


def read_grid(source: str, options: ReadOptions) -> Grid:
    """Split the file `source`, or standard input for "-", into columns."""
    content = _content(source)
    start = content[:4] if isinstance(content, bytes) else _start(content)
    if start in _WORKBOOK and isinstance(content, bytes):
        return read_workbook(content, options)
    if options.sheet:
        raise ValueError("It is not a workbook, so it has no sheets. Leave out --sheet.")
    if start not in _ARRAY_READERS and isinstance(content, bytes):
        return read_delimited(content, options)
    if options.header is not None or options.skip:
        raise ValueError("--header and --skip are for text files and workbooks. Leave them out.")
    return _ARRAY_READERS[start](content, options)


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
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
        if path.is_file() and _start(path) in _ARRAY_READERS:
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
