"""Find columns by the names that users type, and list names in messages."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence


def quoted(text: object) -> str:
    """A cell or a name for a message: in quotes, escaped, and cut if long."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def plain(name: object, most: int = 28) -> str:
    """A user's text as a plot's label: short, on one line, and never taken for mathematics."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    text = text if len(text) <= most else f"{text[: most - 9]}…{text[-8:]}"
    return text.replace("$", r"\$")


def listed(names: Iterable[object], most: int = 6) -> str:
    """The first few names, and a count of the others."""
    items = list(names)
    shown = ", ".join(quoted(name) for name in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(count: int, noun: str) -> str:
    """A count with its noun: "1 row", "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def clean(name: str) -> str:
    """A name without the differences that cannot be seen."""
    return unicodedata.normalize("NFC", name).strip()


def with_decimal_point(name: str) -> str:
    """The wavelength 400,5 as a file with decimal points names it."""
    return name.replace(",", ".") if re.fullmatch(r"-?\d+,\d+", name) else name


def _loosely(name: str) -> str:
    name = " ".join(clean(name).casefold().split())
    # A spreadsheet writes the wavelength 900.0 back as 900.
    whole, point, fraction = name.partition(".")
    if point and whole.isdigit() and fraction.isdigit():
        return name.rstrip("0").rstrip(".")
    return name


class NameIndex:
    """Looks a name up as typed, and failing that in any letter case."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = list(names)
        # With the samples in columns, a name may stand several times.
        self._exact: dict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(names):
            self._exact[name].append(position)
        self._loose: dict[str, list[str]] = defaultdict(list)
        for name in self._exact:
            self._loose[_loosely(with_decimal_point(name))].append(name)

    def get(self, name: str) -> int | None:
        """The position of a name, or None if it is not there."""
        if clean(name) in self._exact:
            return self._exact[clean(name)][-1]
        matches = self._loose.get(_loosely(name), [])
        if len(matches) > 1:
            raise ValueError(
                f"{quoted(name)} could be any of the columns {listed(matches)}. Type it exactly."
            )
        return self._exact[matches[0]][-1] if matches else None

    def find(self, name: str, option: str) -> int:
        """The position of the name that was given to `option`."""
        position = self.get(name)
        if position is not None:
            return position
        close = difflib.get_close_matches(_loosely(name), self._loose, n=3)
        hint = (
            f"Did you mean {listed(self._loose[key][0] for key in close)}?"
            if close
            else f"The columns are {listed(self._exact, 12)}."
        )
        raise ValueError(f"There is no column {quoted(name)} for {option}. {hint}")

    def matches(self, pattern: str) -> list[int]:
        """The positions that a name or else a pattern with * picks, if any."""
        if (position := self.get(pattern)) is not None:
            return self._exact[self._names[position]].copy()
        parts = re.compile(".*".join(map(re.escape, re.split(r"\*+", _loosely(pattern)))), re.S)
        return [j for j, name in enumerate(self._names) if parts.fullmatch(_loosely(name))]

    def matching(self, pattern: str, option: str) -> tuple[list[int], bool]:
        """The same for what was given to `option`, and whether it was a name."""
        if "*" not in pattern or self.get(pattern) is not None:
            return self._exact[self._names[self.find(pattern, option)]].copy(), True
        if positions := self.matches(pattern):
            return positions, False
        raise ValueError(
            f"No column matches {quoted(pattern)} for {option}. The columns are "
            f"{listed(self._exact, 12)}."
        )

    def left_out(self, drop: Iterable[str], columns: Iterable[str]) -> set[int]:
        """The positions that --drop picks, and those that --columns, if given, does not."""
        dropped, wanted = (
            {j for pattern in self.split(typed) for j in self.matching(pattern, option)[0]}
            for typed, option in ((drop, "--drop"), (columns, "--columns"))
        )
        return dropped | (set(range(len(self._names))) - wanted if wanted else set())

    def split(self, typed: Iterable[str]) -> list[str]:
        """Names from a repeated option, where "a,b" is two unless a column is called that."""
        return [
            name
            for text in typed
            for name in ([text] if "," not in text or self.matches(text) else text.split(","))
        ]

    def find_all(self, typed: Iterable[str], option: str) -> list[int]:
        """The positions of all the names that were given to `option`, each once."""
        return list(dict.fromkeys(self.find(name, option) for name in self.split(typed)))
