"""What the columns were taken for, in words."""

from collections import Counter
from collections.abc import Iterable
from typing import Any


def kind_text(kind: Any) -> str:
    """A kind as --kind takes it."""
    return kind if isinstance(kind, str) else "..".join(f"{end:g}" for end in kind)


def kind_counts(kinds: Iterable[Any]) -> str:
    """How many columns are of each kind, the commonest first."""
    counts = Counter(kind if isinstance(kind, str) else "within a range" for kind in kinds)
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.most_common())
