"""Tell the columns of a file that are meant as numbers, even if some cells are no plain ones."""

import re
from itertools import islice

import numpy as np

from rankfill._table.parser import EDGE, NUMERAL, Holes, Parsed, TextColumn, whole_cell

# A sensor may time out, or an analyte go undetected, in most rows, but in so few words.
_FEW_WORDS = 3
# A glance at a column takes in so many filled cells, and passes over at most so many holes.
_CELLS_SEEN, _CELLS_SEARCHED = 12, 2000
# A quantity that is not a plain number: a detection limit, a percentage, a price, infinity.
_QUANTITY = re.compile(
    rf"(?:[<>≤≥~≈$€£]=?\s*)?{NUMERAL}\s*[%‰$€£*-]?|\({NUMERAL}\)|[+\-−]?(?i:inf|infinity|∞)"
)
_QUANTITY_CELL = whole_cell(_QUANTITY.pattern)
_WITH_UNIT = re.compile(rf"{NUMERAL}(?:\s*(?:±|\+/-).*|\s+[^\s\d]{{1,8}})")
_CELL = re.compile(f"[^{EDGE}]+")


def is_quantity(text: str) -> bool:
    """Whether text is a number, or one with a sign such as < or % on it."""
    return _QUANTITY.fullmatch(text) is not None


def has_unit(text: str) -> bool:
    """Whether text is like 1.5 mg or 1.5 ± 0.1."""
    return _WITH_UNIT.fullmatch(text) is not None


def holds_quantities(column: TextColumn) -> bool:
    """Whether any cell is, or is close to, a number."""
    return column.typed is not None or _QUANTITY_CELL.search(column.packed) is not None


def looks_like_quantities(column: TextColumn, holes: Holes) -> bool:
    """Whether at least half of the first few filled cells are quantities."""
    cells = (match[0].strip() for match in islice(_CELL.finditer(column.packed), _CELLS_SEARCHED))
    first = list(islice((cell for cell in cells if cell not in holes), _CELLS_SEEN))
    return 2 * sum(map(is_quantity, first)) >= len(first)


def is_meant_as_numbers(parsed: Parsed) -> bool:
    """Whether the words are accidents among numbers, and not the column's content."""
    numbers, strays = parsed.values[~np.isnan(parsed.values)], parsed.strays.values()
    words = {word for word in set(strays) if not is_quantity(word)}
    n_words = sum(word in words for word in strays)
    n_quantities = len(numbers) + len(strays) - n_words
    is_repetitive = len(words) <= _FEW_WORDS and n_words > len(words) and len(numbers) > 0
    return n_quantities >= n_words or is_repetitive or len(np.unique(numbers)) > len(words)
