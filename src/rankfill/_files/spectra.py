"""A spectrometer's export, with a column of wavelengths before each sample's, and a footer."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from rankfill._files.grid import Line, cell_text
from rankfill._files.names import counted, quoted
from rankfill._table.parser import Holes, is_number

# The header and the first numbers are sought among so many rows.
_ROWS_SEARCHED = 30


def with_one_axis(
    rows: Iterator[Line], after_gap: set[int], decisions: list[str]
) -> Iterator[Line]:
    """Such an export as one column of wavelengths and one for each sample. Other rows pass."""
    head = list(islice(rows, _ROWS_SEARCHED))
    texts = [_texts(row) for _, row in head]
    at = next((i for i in range(len(texts) - 1) if _is_header(texts, i)), None)
    if at is None:
        return chain(head, rows)
    axis, names = texts[at][0], texts[at][1::2]
    above = texts[at - 1] if at else []
    # The samples' names may stand above the pairs, over either column.
    titles = [a or b for a, b in zip(above[::2], [*above[1::2], ""], strict=False) if not (a and b)]
    if len(titles) == len(names) and all(titles):
        names = titles
    decisions.append(f"{len(names):,} columns of {quoted(axis)} read as one")
    body = _body(chain(head[at + 1 :], rows), len(names), after_gap, decisions)
    return chain([(head[at][0], [axis, *names])], body)


def _texts(row: Sequence[Any]) -> list[str]:
    cells = [cell_text(cell).strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_header(rows: list[list[str]], at: int) -> bool:
    """Whether a row names pairs of columns. So may a row of data seem to, as NA,1,NA,2 does."""
    axes, names = rows[at][::2], rows[at][1::2]
    if len(names) < 2 or axes != axes[:1] * len(names) or axes[0] in names:
        return False
    is_word = axes[0] not in Holes() and not is_number(axes[0])
    is_under_titles = all(sum(map(bool, row)) <= len(names) for row in rows[:at])
    return is_word and is_under_titles and sum(map(is_number, rows[at + 1][::2])) > 1


def _body(
    rows: Iterator[Line], n_samples: int, after_gap: set[int], decisions: list[str]
) -> Iterator[Line]:
    footer: list[int] = []
    for line, row in rows:
        if not (cells := _texts(row)):
            continue
        places = [j for j in range(0, len(cells), 2) if cells[j]]
        axis = list(dict.fromkeys(cells[j] for j in places))
        is_data = len(cells) > 1 and bool(axis) and all(map(is_number, axis))
        # A footer may list peaks, but not side by side.
        if (footer or (line in after_gap and not is_data)) and not (is_data and len(places) > 1):
            footer.append(line)
            continue
        lacks_axis = any(cells[j] and not cells[j - 1] for j in range(1, len(cells), 2))
        if footer or not is_data or lacks_axis or len(cells) > 2 * n_samples:
            wrong = footer[0] if footer else line
            raise ValueError(
                f"Line {wrong} does not hold a wavelength and a value for each sample, as the "
                f"others do. Mend it, or leave it out with --skip {wrong}."
            )
        if len(axis) > 1:
            raise ValueError(
                f"The samples were measured at different points: line {line} has both "
                f"{quoted(axis[0])} and {quoted(axis[1])}. Export them on one grid, or interpolate "
                "them onto one."
            )
        yield line, [row[places[0]], *[*row[1::2], *[""] * n_samples][:n_samples]]
    if footer:
        decisions.append(
            f"a footer of {counted(len(footer), 'line')} from line {footer[0]} skipped"
        )
