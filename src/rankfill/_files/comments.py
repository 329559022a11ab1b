"""Lines of a text file that begin with # or !, and are no rows of its table."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from rankfill._files.grid import Line
from rankfill._table.parser import Holes, is_number

MARKS = ("#", "!")


def is_marked(row: Sequence[str]) -> bool:
    """Whether a row begins as a comment does. So may a header, an id or #N/A."""
    return bool(row) and row[0].startswith(MARKS)


def after_preamble(rows: Iterator[Line], comments: list[int]) -> Iterator[Line]:
    """Pass over the comments that open a file, and add their lines to `comments`."""
    opening: list[Line] = []
    for line, row in rows:
        if is_marked(row) or not "".join(row).strip():
            opening.append((line, row))
            continue
        # Whatever stands above a comment is one too, even if it is as wide as the table.
        misfits = [i for i, (_, cells) in enumerate(opening) if _is_comment(cells, len(row))]
        end = len(opening) if _are_names(row) else max(misfits, default=-1) + 1
        comments += [number for number, cells in opening[:end] if is_marked(cells)]
        return chain(opening[end:], [(line, row)], rows)
    return iter(opening)


def without_comments(rows: Iterable[Line], width: int, comments: list[int]) -> Iterator[Line]:
    """The rows of a table's body. The lines of the others are added to `comments`."""
    for line, row in rows:
        if _is_comment(row, width):
            comments.append(line)
        else:
            yield line, row


def _is_comment(row: Sequence[str], width: int) -> bool:
    if not is_marked(row):
        return False
    # A spreadsheet pads a comment with separators.
    is_padded = row[0][1:2] == " " and not "".join(row[1:]).strip()
    return is_padded or len(row) < width or bool("".join(row[width:]).strip())


def _are_names(row: Sequence[str]) -> bool:
    holes = Holes()
    return len(row) > 1 and not any(c.strip() in holes or is_number(c.strip()) for c in row[1:])
