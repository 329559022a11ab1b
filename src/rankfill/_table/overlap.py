"""Weakly overlapping blocks: groups of columns that are seldom or never observed together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from rankfill._base.types import Bools, Floats, Ints
from rankfill._table import Block, Observed, uniform_hash

# Each column is compared with up to this many others, in an array of at most so many numbers.
_FIRST_ANCHORS, _ANCHORS, _MOST_NUMBERS = 32, 256, 2**21
# Two columns overlap weakly if they share under this part of the rows that chance gives them.
_SELDOM = 0.25
# The groups that a message lists.
_MOST_NAMED = 4
# Fewer rows than this tie not even one component.
_FEWEST_ROWS = 3


@dataclass(frozen=True, eq=False)
class Overlap:
    """Columns in classes. Those of one class are seen with the same others."""

    classes: Ints
    """(d,)"""
    apart: Bools
    """(classes, classes) whether too few rows have both."""

    def order(self) -> list[tuple[int, Ints]]:
        """Return each class with the earlier ones that it is seen with, the best linked first.

        This is Tarjan and Yannakakis's maximum cardinality search. For blocks and bands, each
        class's earlier partners are then all seen with each other.
        """
        sizes, placed, steps = np.bincount(self.classes), np.zeros(len(self.apart), bool), []
        ties = (~self.apart @ sizes) / (sizes.sum() + 1)
        while not placed.all():
            current = int(np.argmax(np.where(placed, -1, ties)))
            steps.append((current, np.flatnonzero(placed & ~self.apart[current])))
            placed[current], ties = True, ties + sizes[current] * ~self.apart[current]
        return steps

    def groups(self) -> list[Ints]:
        """Return sets of columns, each of which overlaps weakly with all the others."""
        left, sizes, leaders = self.apart.any(axis=1), np.bincount(self.classes), []
        while left.any():
            leaders.append(int(np.argmax(np.where(left, self.apart @ sizes, -1))))
            left &= self.apart[leaders[-1]]
        leaders.sort(key=lambda leader: int(np.argmax(self.classes == leader)))
        seen_with = ~self.apart[leaders] | np.equal.outer(leaders, np.arange(len(sizes)))
        members = seen_with & (seen_with.sum(axis=0) == 1)
        return [np.flatnonzero(row[self.classes]) for row in members]

    def n_shared(self) -> int:
        """Return the fewest columns that tie a class to those that it overlaps weakly."""
        sizes, fewest = np.bincount(self.classes), self.classes.size
        placed = np.zeros(sizes.size, bool)
        for current, partners in self.order():
            if (self.apart[current] & placed).any():
                fewest = min(fewest, int(sizes[partners].sum()))
            placed[current] = True
        return fewest

    def described(self, name: Callable[[Sequence[int]], str]) -> str:
        """Say what the groups are. `name` lists some columns."""
        groups, shared = self.groups(), self.n_shared()
        shown = "; ".join(f"[{name(group.tolist())}]" for group in groups[:_MOST_NAMED])
        start = f"{len(groups)} groups of columns are seldom or never observed together: {shown}"
        through = f"as few as {shared} shared column{'s' * (shared != 1)}"
        effect = f"rest on {through}" if shared else "are guesses"
        return (
            f"{start}{'; ...' * (len(groups) > _MOST_NAMED)}. Imputed values between them {effect}."
        )


def find_overlap(
    table: Observed, counts: Floats, enough_rows: float = _FEWEST_ROWS, most_classes: int = _ANCHORS
) -> Overlap | None:
    """Return None unless far more pairs of columns lack `enough_rows` than chance explains.

    In a table that is sparse throughout, most pairs never meet, and yet all are well linked.
    """
    n, d = table.n_rows, counts.size
    if d < 2 or 2 * counts.min() - n >= min(enough_rows, _SELDOM * n):
        return None
    shuffled = np.argsort(uniform_hash(0, "anchors", np.arange(d)))

    def needed(others: Ints) -> Floats:
        return np.minimum(_SELDOM * np.outer(counts, counts[others]) / n, enough_rows)

    most = int(np.clip(_MOST_NUMBERS // d, _FIRST_ANCHORS, _ANCHORS))
    # In a wide table, a few anchors show at little cost whether there is anything to find.
    for count in [most] if d <= most else [_FIRST_ANCHORS, most]:
        anchors, some = np.sort(shuffled[:count]), shuffled[-_ANCHORS:]
        least, expected = needed(anchors), np.outer(counts[some], counts[anchors]) / n
        chance = special.pdtr(np.ceil(least[some]).clip(min=1) - 1, expected).mean()
        most_by_chance = 2 * chance * least.size + 3 * np.sqrt(2 * chance * least.size)
        if (
            most_by_chance >= least.size
            or (apart := _apart(table, anchors, least)).sum() <= most_by_chance
        ):
            return None
    _, first, sizes = np.unique(np.packbits(apart, axis=1), True, False, True, axis=0)
    leaders = np.sort(first[np.argsort(-sizes, kind="stable")[: min(most_classes, anchors.size)]])
    signs = 2.0 * apart - 1
    classes = np.argmax(signs @ signs[leaders].T, axis=1)
    apart = apart[:, leaders] if anchors.size == d else _apart(table, leaders, needed(leaders))
    return Overlap(classes, apart[leaders]) if apart[leaders].any() else None


def _apart(table: Observed, columns: Ints, least: Floats) -> Bools:
    apart: Bools = table.sum(_rows_in_common, columns) < least
    apart[columns, np.arange(columns.size)] = False
    return apart


def _rows_in_common(block: Block, columns: Ints) -> Floats:
    chosen = block.take_columns(np.isin(np.arange(block.n_columns), columns))
    return block.transposed_times(block.mask, chosen.with_values(chosen.mask).zero_filled())
