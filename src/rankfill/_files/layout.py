"""Find the header among the rows of a text file or a sheet, and gather the columns under it."""

import re
from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from rankfill._files.comments import after_preamble, is_marked, without_comments
from rankfill._files.grid import Column, Grid, Line, cell_text
from rankfill._files.names import counted, quoted
from rankfill._files.options import ReadOptions, check_shape
from rankfill._files.spectra import with_one_axis
from rankfill._files.transposed import by_rows
from rankfill._table.parser import EDGE, is_number, pack

# The header is sought among so many rows, which are held in memory.
_ROWS_SEARCHED = 200
# Small enough to stay in the processor's cache.
_CELLS_PER_CHUNK = 8000
# Room for a block such as total, mean, SD, least, greatest and count.
_SUMMARY_ROWS = 6
_SUMMARY = re.compile(r"(grand )?totals?|sum(me)?|gesamt|mean|average|mittelwert|moyenne", re.I)


def gather(
    lines: Iterable[Line], options: ReadOptions, separator: str | None, header: int | None = None
) -> Grid:
    """Arrange rows as named columns.

    `separator` is None for a sheet, and `header` is the line of the names if that is known.
    """
    word, is_known = "line" if separator else "row", header is not None or bool(options.header)
    after_gap: set[int] = set()
    comments: list[int] = []
    rows = _wanted(lines, options, after_gap)
    if separator and not is_known:
        rows = after_preamble(rows, comments)
    paired: list[str] = []
    if header is None and options.header is None:
        rows = with_one_axis(rows, after_gap, paired)
    head = _first_rows(rows)
    if options.header == 0:
        names, body, decisions = [""] * len(head[0][1]), head, ["no header"]
    else:
        start = 0 if is_known else _find_header(head, after_gap)
        header, body = head[start][0], head[start + 1 :]
        names = [cell_text(cell).strip() for cell in head[start][1]]
        decisions = [f"header on {word} {header}"]
        if start:
            decisions[0] += f" ({counted(start, word)} of title above it)"
        if separator:
            names = _complete_header(names, body, separator)
    if any(EDGE in name.strip(EDGE) for name in names):
        raise ValueError(
            "The header holds zero bytes, so this is not text in the encoding that was read. "
            "If it is text, give --encoding (utf-16-le is likely); if not, save it as CSV or xlsx."
        )
    check_shape(1, len(names))

    footnotes: list[Line] = []
    rows = chain(body, rows)
    rows = without_comments(rows, len(names), comments) if separator else rows
    samples = _without_footnotes(rows, after_gap, footnotes)
    regular = _regular(samples, len(names), word, header, options)
    if options.transpose:
        grid = by_rows(regular, names, header, options)
    else:
        grid = _by_columns(regular, names, is_text=separator is not None)
        grid.guessed_header = None if options.header else header
    if not grid.n_rows:
        raise ValueError("The table has a header and no rows under it.")
    if footnotes:
        count = sum(not _is_blank(row) for _, row in footnotes)
        decisions.append(
            f"{counted(count, word)} of footnotes from {word} {footnotes[0][0]} skipped"
        )
    if comments:
        decisions.append(f"{counted(len(comments), 'comment line')} skipped")
    grid.line_word, grid.separator = word, separator
    grid.decisions[:0] = decisions + paired
    return grid


def header_line(lines: Iterable[Line], options: ReadOptions) -> int:
    """The line that `gather` will take for a sheet's header, or 0."""
    if options.header is not None:
        return options.header
    after_gap: set[int] = set()
    head = _first_rows(_wanted(lines, options, after_gap))
    return head[_find_header(head, after_gap)][0]


def _is_blank(row: Sequence[Any]) -> bool:
    # This runs on every row, and the first cell nearly always decides.
    if row and isinstance(row[0], str) and row[0].strip():
        return False
    return all(isinstance(cell, str) and not cell.strip() for cell in row)


def _wanted(lines: Iterable[Line], options: ReadOptions, after_gap: set[int]) -> Iterator[Line]:
    """Leave out skipped and empty lines. Those after a blank or skipped one join `after_gap`."""
    first, skipped, was_gap = options.header or 0, set(options.skip), False
    for line, row in lines:
        is_blank, is_skipped = _is_blank(row), line < first or line in skipped
        if was_gap:
            after_gap.add(line)
        was_gap = is_blank or is_skipped
        if not is_skipped and (len(row) > 1 or not is_blank):
            yield line, row


def _first_rows(rows: Iterator[Line]) -> list[Line]:
    first = next((entry for entry in rows if not _is_blank(entry[1])), None)
    if first is None:
        raise ValueError("There is no table in it: every line is empty or skipped.")
    return [first, *islice(rows, _ROWS_SEARCHED)]


def _find_header(head: list[Line], after_gap: set[int]) -> int:
    """The first row that spans the table, unless a fuller row of names follows it."""
    filled = [[text for c in row[:500] if (text := cell_text(c).strip())] for _, row in head]
    # The name over an index column is often left empty.
    sizes = [
        len(cells) + (bool(cells) and _is_blank(row[:1]))
        for cells, (_, row) in zip(filled, head, strict=True)
    ]
    # Not the very widest row, which may be ragged or have a remark beside it.
    wide = sorted(sizes)[-min(2, len(sizes))]
    best = next(index for index, size in enumerate(sizes) if 2 * size > wide)
    for index in range(best + 1, len(head)):
        has_numbers = any(map(is_number, filled[index]))
        set_apart = head[index][0] in after_gap
        after_short_title = sizes[best] <= 2 and (set_apart or len(filled[best]) == 1 < wide - 1)
        if sizes[index] > sizes[best] and (after_short_title or not has_numbers):
            best = index
        if has_numbers and (sizes[index] > 2 or wide <= 2):
            break
    return best


def _complete_header(names: list[str], body: list[Line], separator: str) -> list[str]:
    """Supply the name that R leaves out over row names."""
    rows = [row for _, row in body if not is_marked(row)]
    if separator == "," or not rows or any(len(row) != len(names) + 1 for row in rows):
        return names
    first = [row[0] for row in rows]
    counts_up = first == [str(number + 1) for number in range(len(first))]
    are_names = len(set(first)) == len(first) and not any(map(is_number, first))
    if (counts_up or are_names) and not all(_is_blank(row[-1:]) for row in rows):
        return ["", *names]
    return names


def _without_footnotes(
    rows: Iterable[Line], after_gap: set[int], footnotes: list[Line]
) -> Iterator[Line]:
    """Hold back lone phrases after a gap, and leave in `footnotes` those that end the file."""
    has_begun = False
    for line, row in rows:
        may_be_note = bool(footnotes) or (has_begun and line in after_gap)
        if may_be_note and (_is_lone_phrase(row) or (footnotes and _is_blank(row))):
            footnotes.append((line, row))
            continue
        if footnotes:
            yield from footnotes
            footnotes.clear()
        has_begun = has_begun or not _is_blank(row)
        yield line, row


def _is_lone_phrase(row: Sequence[Any]) -> bool:
    texts = [text for cell in row if (text := cell_text(cell).strip())]
    return len(texts) == 1 and len(texts[0].split()) > 2


def _regular(
    rows: Iterable[Line], width: int, word: str, header: int | None, options: ReadOptions
) -> Iterator[Line]:
    """Rows of the header's width, without the blank ones at the end."""
    blanks: list[int] = []
    last: deque[Line] = deque(maxlen=_SUMMARY_ROWS)
    for line, row in rows:
        if _is_blank(row):
            blanks.append(line)
            continue
        if len(row) != width:
            if len(row) < width or not _is_blank(row[width:]):
                above = f"the header on {word} {header}" if header else "the first row"
                raise ValueError(
                    f"{word.capitalize()} {line} has {counted(len(row), 'cell')}, but {above} has "
                    f"{width:,}. Mend it (text with a separator in it needs quotes) or leave it "
                    f"out with --skip {line}. If the header or the separator is another, give "
                    "--header LINE or --separator."
                )
            row = row[:width]
        if blanks:
            yield from ((blank, ()) for blank in blanks)
            blanks = []
        last.append((line, row))
        yield line, row
    if min(options.skip, default=1) > 0:
        _refuse_summary(list(last), word)


def _refuse_summary(last: list[Line], word: str) -> None:
    """Totals and means under a table would count as extreme samples."""
    for index, (line, row) in enumerate(last):
        label = next((text for cell in row if (text := cell_text(cell).strip())), "")
        if _SUMMARY.fullmatch(label.rstrip(":")):
            skips = " ".join(f"--skip {number}" for number, _ in last[index:])
            raise ValueError(
                f"{word.capitalize()} {line} begins with {quoted(label)}, so the table seems to "
                f"end in a summary. Leave that out with {skips}, or keep it with --skip 0."
            )


def _by_columns(rows: Iterator[Line], names: list[str], *, is_text: bool) -> Grid:
    width = len(names)
    lines = array("q")
    blank_rows: list[int] = []
    parts: list[list[Any]] = [[] for _ in names]
    while chunk := list(islice(rows, max(_CELLS_PER_CHUNK // width, 32))):
        blank_rows += [len(lines) + index for index, (_, row) in enumerate(chunk) if not row]
        lines.extend(line for line, _ in chunk)
        check_shape(len(lines), width)
        cells = zip(*(row or [""] * width for _, row in chunk), strict=True)
        for part, piece in zip(parts, cells, strict=True):
            part.extend([pack(piece)] if is_text else piece)
    columns = []
    for part in parts:
        columns.append(Column(EDGE + "".join(part)) if is_text else Column.of_cells(part))
        part.clear()
    return Grid(names, columns, len(lines), lines, blank_rows=blank_rows)
