"""Labels without an order.

L labels become L − 1 contrasts that are uncorrelated and have a variance of 1. That is the weight
which factor analysis of mixed data gives a category. And unlike indicators, which always add up to
1, they take up none of the model's components just to describe each other.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from rankfill._base.types import Bools, Floats, Ints

POOL = "(other)"

# A label is rare with fewer cells than this; in a small table, with only one.
_ENOUGH_CELLS, _ROWS_PER_CELL = 5, 20
# Each class adds a working column, so this bounds the width that one category gives a table.
_MOST_CLASSES = 256


def _enough(counts: Floats) -> float:
    return float(np.clip(counts.sum() // _ROWS_PER_CELL, 2, _ENOUGH_CELLS))


def rare_labels(counts: Floats) -> Bools:
    """Tell which labels have too few cells for a column of their own."""
    places = np.argsort(np.argsort(-counts, kind="stable"))
    rare: Bools = (counts < _enough(counts)) | (places >= _MOST_CLASSES)
    return rare


def are_ids(counts: Floats) -> bool:
    """Tell whether labels with these counts are ids or free text: most cells have a rare one."""
    return bool(counts.size > 2 and counts[rare_labels(counts)].sum() > counts.sum() / 2)


@dataclass(frozen=True, eq=False)
class Category:
    """One column. Each label is a class, except that the rare ones share the last."""

    column: int
    shares: Annotated[Floats, "labels"]
    """Of the observed cells."""
    classes: Annotated[Ints, "labels"]
    n_modelled: int
    """The classes, less the last if even that is rare. Its rows then count as average ones."""
    has_pool: bool = False
    """Whether the last of the labels stands for all those that are not listed."""

    @classmethod
    def of(cls, column: int, counts: Floats, kept: Ints | None = None) -> Self:
        """Pool the rare labels but those `kept`, in a column that has so many cells of each."""
        rare = rare_labels(counts)
        if kept is not None:
            rare[kept] = False
        rare &= not rare.all()
        n_common = int(np.count_nonzero(~rare))
        classes = np.where(rare, n_common, np.cumsum(~rare) - 1)
        return cls(
            column,
            counts / counts.sum(),
            classes,
            n_common + int(counts[rare].sum() >= _enough(counts)),
        )

    @property
    def are_pooled(self) -> Bools:
        """(labels,) those that have no class of their own."""
        sizes = np.bincount(self.classes)
        return (sizes[self.classes] > 1) | (self.classes >= self.n_modelled)

    def anonymized(self) -> Self:
        """Return the category with one entry, the pool, in the place of its rare labels."""
        shares = self.class_shares
        return replace(self, shares=shares, classes=np.arange(shares.size), has_pool=True)

    @cached_property
    def class_shares(self) -> Floats:
        """(classes,)."""
        return np.bincount(self.classes, self.shares).astype(np.float64)

    @cached_property
    def contrasts(self) -> Floats:
        """(classes, working columns) each class's values. A single class has one, which is 0.

        A reflection takes the direction in which the indicators never vary to the commonest class.
        Each contrast then stays close to the indicator of one other class.
        """
        roots = np.sqrt(self.class_shares[: self.n_modelled])
        contrasts = np.zeros((self.class_shares.size, max(roots.size - 1, 1)))
        if roots.size > 1:
            commonest = int(roots.argmax())
            normal = roots / np.linalg.norm(roots) + (np.arange(roots.size) == commonest)
            reflection = np.eye(roots.size) - np.outer(normal, normal / normal[commonest])
            contrasts[: roots.size] = np.delete(reflection, commonest, axis=1) / roots[:, None]
        return contrasts

    def class_names(self, labels: list[str]) -> list[str]:
        """Name each class by its label, and one of several labels as the pool."""
        _, firsts, sizes = np.unique(self.classes, return_index=True, return_counts=True)
        return [labels[i] if size == 1 else POOL for i, size in zip(firsts, sizes, strict=True)]

    def memberships(self, working: Floats) -> Floats:
        """Return (n, classes) the indicators that have these contrasts. They add up to 1."""
        return self.class_shares * (1 + working @ self.contrasts.T)

    def by_label(self, by_class: Floats) -> Floats:
        """Share out (n, classes) probabilities among the labels."""
        return by_class[:, self.classes] * (self.shares / self.class_shares[self.classes])
