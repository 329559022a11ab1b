"""Detection limits: those of whole columns, and those that cells such as "<0.5" bring along."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from rankfill._base.types import Floats
from rankfill._table.blocks import Block

_SIDES = {"<": -1, "≤": -1, ">": 1, "≥": 1}
_LIMITED = re.compile(r"(?:([<>])=?|([≤≥]))\s*(.*)", re.DOTALL)
_UNDETECTED = re.compile(r"n\.?\s?d\.?|bdl|bql|blq|(?:<\s*|b)(?:l?lo[dq]|m?dl|rl)", re.IGNORECASE)
_NUMERAL = re.compile(r"[-+−]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True, eq=False)
class Limits:
    """Each field is (d,), and NaN where a column has no limit."""

    below: Annotated[Floats, "columns"]
    above: Annotated[Floats, "columns"]

    def applied(self, block: Block) -> Block:
        """Mark the cells at or beyond their column's limit. One with its own limit keeps that."""
        below, above = block.by_column(self.below), block.by_column(self.above)
        sides = (block.values >= above) * block.mask - (block.values <= below) * block.mask
        sides *= ~block.are_bounded
        if not sides.any():
            return block
        values = np.where(sides < 0, below, np.where(sides > 0, above, block.values))
        bounds = np.array([sides, 0 * sides])
        bounds = bounds if block.bounds is None else bounds + block.bounds
        return replace(block, values=values, bounds=bounds)


def split_limit(text: str) -> tuple[int, str]:
    """Return a cell's side, −1, 0 or 1, and the rest of its text, which is empty for "ND"."""
    text = text.strip()
    if _UNDETECTED.fullmatch(text):
        return -1, ""
    found = _LIMITED.fullmatch(text)
    return (_SIDES[found[1] or found[2]], found[3]) if found and found[3] else (0, text)


def are_limited_numbers(texts: Collection[str], *, has_limit: bool) -> bool:
    """Tell whether a column's texts are numbers, of which some are limits.

    Without a plain number, "<30" beside ">30" are labels, and so is "ND" unless a limit is given.
    """
    sides, rests = zip(*map(split_limit, texts), strict=True) if texts else ((), ())
    if not (any(sides) and all(not rest or _NUMERAL.fullmatch(rest) for rest in rests)):
        return False
    return 0 in sides or (len(set(sides)) == 1 and (has_limit or any(rests)))


def limited_numbers(cells: NDArray[Any], limit: float, where: str) -> tuple[NDArray[Any], Floats]:
    """Return objects in which numerals and limits have become numbers, and each cell's side."""
    import pandas as pd

    cells, sides = cells.astype(object), np.zeros(len(cells))
    rows = np.flatnonzero([isinstance(cell, str) for cell in cells])
    places, texts = pd.factorize(cells[rows])
    parts = [split_limit(text) for text in texts]
    _refuse_unclear_commas([rest for _, rest in parts if _NUMERAL.fullmatch(rest)], where)
    numbers = np.array(texts, dtype=object)
    for place, (side, rest) in enumerate(parts):
        if _NUMERAL.fullmatch(rest):
            numbers[place] = float(rest.replace(",", ".").replace("−", "-"))
        elif not rest:
            if side and np.isnan(limit):
                raise ValueError(
                    f"{where} holds {texts[place]!r}, which is below a limit that it does not "
                    "state. Give the limit as censored_below, or write it in the cells, as '<0.5'."
                )
            numbers[place] = limit if side else np.nan
    cells[rows], sides[rows] = numbers[places], np.array([side for side, _ in parts])[places]
    return cells, sides


def _refuse_unclear_commas(numerals: list[str], where: str) -> None:
    with_comma = [text for text in numerals if "," in text]
    if with_comma and all(map(_MAYBE_THOUSANDS.fullmatch, with_comma)):
        raise ValueError(
            f"{where} holds {with_comma[0]!r}, whose comma may be a decimal mark or part the "
            "thousands. Write its numbers with a decimal point, and without separators."
        )
