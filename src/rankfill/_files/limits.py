"""Detection limits in a file: the options that state them, and cells such as <0.5 or ND."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from rankfill._base.types import Floats
from rankfill._files.names import NameIndex, quoted
from rankfill._files.numbers import Parsed, to_number
from rankfill._files.options import ReadOptions
from rankfill._table.limits import split_limit


@dataclass(frozen=True)
class TypedLimits:
    """The limits of whole columns, by name."""

    below: dict[str, float] = field(default_factory=dict)
    above: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, options: ReadOptions, names: Sequence[str]) -> Self:
        """Read the options for a table with these columns."""
        return cls(
            _by_name(options.censored_below, names, "--censored-below"),
            _by_name(options.censored_above, names, "--censored-above"),
        )

    def lower(self, names: Sequence[str], known: Mapping[str, float]) -> Floats:
        """What ND is below in each of these columns, or NaN. A model's limits are `known`."""
        index, values = NameIndex(list(known)), list(known.values())
        limits = {n: values[j] for n in set(names) if (j := index.get(n)) is not None} | self.below
        return np.array([limits.get(name, np.nan) for name in names])

    def sides(self, name: str, values: Floats) -> Floats:
        """Return −1 for the values at or below their column's limit, 1 above, and else 0."""
        is_high = values >= self.above.get(name, np.nan)
        return is_high * 1.0 - (values <= self.below.get(name, np.nan))


def _by_name(typed: Sequence[str], names: Sequence[str], option: str) -> dict[str, float]:
    """A name wins over a pattern, and otherwise the last option wins."""
    index = NameIndex(names)
    matched: dict[str, float] = {}
    named: dict[str, float] = {}
    for text in typed:
        pattern, equals, number = text.rpartition("=")
        positions, is_named = index.matching(pattern if equals else "*", option)
        # Either mark is a decimal one here, but 1,000 would be a guess.
        readings = {
            to_number(number.strip(), mark) for mark in ".," if mark == "." or "," in number
        }
        values = [value for value in readings if value is not None and np.isfinite(value)]
        if len(values) != 1:
            raise ValueError(
                f"{option} takes VALUE or PATTERN=VALUE, and {quoted(number)} is no clear number. "
                "Write it as 0.5 or 1000."
            )
        (named if is_named else matched).update((names[j], values[0]) for j in positions)
    return matched | named


def with_limits(parsed: Parsed, decimal: str) -> Parsed:
    """Take the stray cells that are limits. ND gets a side, and stays NaN."""
    meanings = {}
    for word in set(parsed.stray_words):
        side, rest = split_limit(word)
        if side and (value := to_number(rest, decimal) if rest else np.nan) is not None:
            meanings[word] = side, value
    if not meanings:
        return parsed
    found = Parsed(parsed.values.copy(), [], [], sides := np.zeros(parsed.values.size, np.int8))
    for row, word in zip(parsed.stray_rows, parsed.stray_words, strict=True):
        if word in meanings:
            sides[row], found.values[row] = meanings[word]
        else:
            found.stray_rows.append(row)
            found.stray_words.append(word)
    return found
