"""CSV and TSV."""

import csv
import io
from collections import Counter
from collections.abc import Iterator

from charset_normalizer import from_bytes

from rankfill._files.comments import MARKS
from rankfill._files.grid import Grid, Line
from rankfill._files.layout import gather
from rankfill._files.options import MAX_BYTES, ReadOptions, check_shape

# In order of preference. Decimal commas make a file with semicolons split evenly at commas too.
_SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}
_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}
# The separator is chosen on so many lines, so that a table outvotes the titles above it.
_LINES_SEARCHED = 300


def read_delimited(data: bytes, options: ReadOptions) -> Grid:
    """Split text into columns."""
    csv.field_size_limit(MAX_BYTES)
    n_lines = data.count(b"\n") or data.count(b"\r") or 1
    check_shape(n_lines - 1, 1, transposed=options.transpose)
    encoding = options.encoding or _encoding(data)
    try:
        separator = _given(options.separator) if options.separator else _find(data, encoding)
        width = round(data.count(separator.encode()) / n_lines) + 1
        check_shape(n_lines - 1, width, transposed=options.transpose)
        grid = gather(_split(_text(data, encoding), separator), options, separator)
    except UnicodeError as error:
        raise ValueError(
            f"It is not {encoding} text ({error}). Give its real --encoding."
        ) from None
    name = _SEPARATORS.get(separator, repr(separator))
    grid.decisions[:0] = [f"{name}-separated text", _ENCODINGS.get(encoding, encoding)]
    return grid


def _encoding(data: bytes) -> str:
    # The library scores how much like prose a text is. That turns down tables full of ? and -,
    # and prefers Â°C to °C. These settings leave only its test that all the bytes decode.
    match = from_bytes(
        data, cp_isolation=list(_ENCODINGS), steps=1, chunk_size=1, threshold=10
    ).best()
    if match is None:
        raise ValueError(
            "It is not text in UTF-8, UTF-16 with a byte-order mark or Windows-1252, nor another "
            "format that rankfill knows. If it is text, give --encoding, such as utf-16-le or "
            "cp1250; if not, export the table as CSV."
        )
    return match.encoding


def _text(data: bytes, encoding: str) -> io.TextIOWrapper:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding=encoding, newline="")
    except LookupError:
        raise ValueError(
            f"--encoding {encoding} is not known. Try utf-8, utf-16, cp1252 or latin-1."
        ) from None
    if text.read(1) != "\ufeff":
        text.seek(0)
    return text


def _given(separator: str) -> str:
    by_name = {name: character for character, name in _SEPARATORS.items()} | {"\\t": "\t"}
    separator = by_name.get(separator, separator)
    if len(separator) != 1 or separator in '"\r\n':
        raise ValueError("--separator takes one character, or tab, space, comma or semicolon.")
    return separator


def _find(data: bytes, encoding: str) -> str:
    """The separator that gives the most rows of one width."""
    lines = _text(data, encoding).readlines(2**22)
    unmarked = [line for line in lines if line.strip() and not line.startswith(MARKS)]
    lines = [line[:20_000] for line in (unmarked if len(unmarked) > 1 else lines)[:_LINES_SEARCHED]]

    def even_rows(separator: str) -> int:
        try:
            rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            widths = Counter(min(len(row), 500) for row in rows if "".join(row).strip())
        except csv.Error:
            return 0
        # The last of equally common widths, since titles come first.
        width = max(reversed(widths), key=widths.__getitem__, default=1)
        return widths[width] if width > 1 else 0

    # Spaces also stand in names, dates and numbers, so they are the last resort.
    for candidates in ("\t;|,", " "):
        scores = {separator: even_rows(separator) for separator in candidates}
        if any(scores.values()):
            return max(scores, key=scores.__getitem__)
    return ","


def _split(text: io.TextIOWrapper, separator: str) -> Iterator[Line]:
    latest = ""

    def lines() -> Iterator[str]:
        nonlocal latest
        for latest in text:
            yield latest.strip() + "\n" if separator == " " else latest

    # Unless strict, a quote that is never closed swallows the rest of the file.
    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        line = reader.line_num + 1
        try:
            row = next(reader, None)
        except csv.Error as error:
            # The quotes in a comment follow no rules.
            if reader.line_num > line or not latest.startswith(MARKS):
                raise ValueError(
                    f"Line {line} cannot be split into cells ({error}). Look there for a quote "
                    "that is never closed, or that is followed by more text; write a quote in "
                    'text as "".'
                ) from None
            row = [latest]
        if row is None:
            return
        yield line, row
