"""What a user can say about a file, and how large a file may be."""

from dataclasses import dataclass

# A table is read whole, so these bound the memory that one file can take.
MAX_BYTES = 2**30
MAX_CELLS = 200_000_000
MAX_ROWS = 50_000_000
MAX_COLUMNS = 1_000_000
# A workbook is held as one Python object a cell, several times the cost of text.
MAX_SHEET_CELLS = 30_000_000

TOO_LARGE_CURE = (
    "Split it by rows into a folder of Parquet files and give --workers or --scheduler, "
    "or list only the observed cells and give --long."
)


@dataclass(frozen=True)
class Code:
    """A spelling of a missing value, in the columns that match a pattern or else in all."""

    text: str
    pattern: str | None = None
    of_samples: bool = False
    """Whether the pattern picks among the samples of a transposed file."""

    def __str__(self) -> str:
        return self.text if self.pattern is None else f"{self.pattern}={self.text}"


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The reading options of the command line, one field each. None means "find out"."""

    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: int | None = None
    skip: tuple[int, ...] = ()
    # As typed, or as a model remembers them.
    na: tuple[str | Code, ...] = ()
    id: tuple[str, ...] = ()
    group: str | None = None
    time: str | None = None
    # That of a model's fit, which tells how to read the times of new rows.
    time_step: float | None = None
    columns: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    label: str | None = None
    weights: str | None = None
    numeric: tuple[str, ...] = ()
    categories: bool = False
    kind: tuple[str, ...] = ()
    censored_below: tuple[str, ...] = ()
    censored_above: tuple[str, ...] = ()
    empty_is_censored: bool = False
    transpose: bool = False
    long: str | None = None


def check_shape(rows: int, columns: int, *, transposed: bool = False) -> None:
    """Refuse a file with these rows and columns if its table is past a limit."""
    if transposed:
        rows, columns = columns, rows
    for count, limit, unit in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise ValueError(
                f"The table has {count:,} {unit}, and the limit is {limit:,}. {TOO_LARGE_CURE}"
            )


def check_bytes(size: int) -> None:
    """Refuse a file that is, or unpacks to, more than the limit."""
    if size > MAX_BYTES:
        raise ValueError(
            f"The file holds more than {MAX_BYTES / 2**20:,.0f} MiB when unpacked, "
            f"which is the limit. {TOO_LARGE_CURE}"
        )
