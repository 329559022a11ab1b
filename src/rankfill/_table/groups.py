"""Groups of rows, which are never split between folds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from rankfill._base.types import Floats, Ints
from rankfill._base.warn import warn
from rankfill._table.folds import FOLDS
from rankfill._table.labels import for_numpy
from rankfill._table.numbers import is_lazy, unwrapped
from rankfill._table.timeline import Timeline

# What the rows of a large group share takes up one component, and leaves them much to tell.
LEAST_WEIGHT = 0.2
# With fewer groups, a fold of the search for the rank would hold only one.
_FEWEST_FOR_RANK = 10
# Errors in one piece of a stretch are alike, and those in different pieces hardly so.
_PIECES = 8


@dataclass(frozen=True, eq=False)
class Groups:
    """Each field is (n,) and numbered from 0, or None where every row stands alone."""

    given: Ints | None = None
    replicates: Ints | None = None
    overlaps: Floats | float = 1.0
    """The share of a row's cells that each of its replicates has too."""
    stretches: Ints | None = None
    """Each row's fold, for rows in time order."""
    pieces: Ints | None = None
    """Runs of time that folds keep whole in place of the `labels`. They change no row's weight."""

    @cached_property
    def labels(self) -> Ints | None:
        """The groups that folds keep whole."""
        if self.given is None or self.replicates is None:
            return self.replicates if self.given is None else self.given
        both = united(self.given, self.replicates)
        # A standard that is measured in every batch would make one group of them all.
        return both if both.max() >= min(FOLDS - 1, self.given.max()) else self.given

    @property
    def labels_for_rank(self) -> Ints | None:
        """The same, unless they are so few that each is better given a component of its own."""
        labels = self.labels if self.pieces is None else self.pieces
        are_few = labels is not None and labels.max() < _FEWEST_FOR_RANK - 1
        return self.replicates if are_few else labels

    def weights(self, correlation: float) -> Floats | None:
        """Return how much each row counts, if the residuals in a group have this correlation.

        A group counts as one row, and each further row for what it does not share with that.
        """
        if self.labels is None:
            return None
        sizes = _sizes(self.labels)
        weights = np.maximum((1 + (sizes - 1) * (1 - correlation) ** 2) / sizes, LEAST_WEIGHT)
        if self.replicates is not None:
            weights = np.minimum(weights, 1 / (1 + (_sizes(self.replicates) - 1) * self.overlaps))
        return weights if weights.min() < 1 else None


@dataclass(frozen=True)
class GroupCounts:
    """What a fitted estimator remembers of its groups."""

    n_groups: int = 0
    """0 if single rows were held out."""
    n_replicates: int = 0

    @classmethod
    def of(cls, groups: Groups) -> Self:
        """Count the groups, and the rows that are equal or nearly equal to another."""
        n_groups = 0 if groups.labels is None else int(groups.labels.max()) + 1
        replicates = np.empty(0, np.intp) if groups.replicates is None else groups.replicates
        return cls(n_groups, int((_sizes(replicates) > 1).sum()))


def numbered_groups(groups: Any, n_rows: int) -> Ints:
    """Check a user's labels, and number them. A row without a label is a group of its own."""
    import pandas as pd

    groups = unwrapped(groups)
    groups = groups.compute() if is_lazy(groups) else groups
    labels = np.asarray(
        for_numpy(groups, str), dtype=object if isinstance(groups, list | tuple) else None
    )
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"groups has shape {labels.shape}, but X has {n_rows} rows. Give one label for each "
            "row of X."
        )
    codes, distinct = pd.factorize(labels.ravel())
    unlabelled = np.isin(codes, [-1, *np.flatnonzero(pd.Index(distinct, dtype=object) == "")])
    return _numbered(np.where(unlabelled, n_rows + np.arange(n_rows), codes))


def of_several_rows(groups: Ints) -> Ints:
    """Number from 0 the groups that have several rows, and give any other row −1."""
    are_several = np.bincount(groups) > 1
    return np.where(are_several, np.cumsum(are_several) - 1, -1)[groups]


def given_groups(groups: Any, n_rows: int) -> Ints | None:
    """Number the groups of a fit, if they give its folds something to keep whole."""
    if groups is None:
        return None
    numbers = numbered_groups(groups, n_rows)
    if n_rows > 1 and not numbers.any():
        warn(
            "All rows are in one group, so single rows are held out instead. The errors that are "
            "reported hold for new rows of that group, and not for other groups."
        )
        return None
    return numbers if numbers.max() < n_rows - 1 else None


def in_time(timeline: Timeline, groups: Groups, *, forecasts: bool) -> Groups:
    """Cut the time into pieces, which are dealt out to the folds, as gaps lie among known times.

    For `forecasts`, each fold gets one stretch of them instead, and they count as groups.
    A short group of the user's stays whole, in its first row's piece.
    """
    pieces = timeline.stretches(FOLDS * _PIECES)
    if groups.given is not None:
        whole = pieces[np.unique(groups.given, return_index=True)[1][groups.given]]
        # The units of a panel run through all of them.
        pieces = whole if np.mean(whole == pieces) > 0.5 else pieces
    pieces = np.unique(pieces, return_inverse=True)[1]
    if not (last := int(pieces.max())):
        return groups
    if not forecasts:
        return replace(groups, pieces=pieces)
    return Groups(pieces, stretches=pieces * min(FOLDS, last + 1) // (last + 1))


def _numbered(labels: Ints) -> Ints:
    """Number labels from 0, in the order in which they first appear."""
    _, first, places = np.unique(labels, return_index=True, return_inverse=True)
    numbers: Ints = np.argsort(np.argsort(first))[places]
    return numbers


def joined(rows: Ints, others: Ints, n_rows: int) -> Ints:
    """Return the groups that chains of these pairs of rows make."""
    links = sparse.coo_array((np.ones(rows.size), (rows, others)), shape=(n_rows, n_rows))
    return _numbered(csgraph.connected_components(links, directed=False)[1])


def united(first: Ints, second: Ints) -> Ints:
    """Return the smallest groups that split no group of either kind."""
    leaders = [np.unique(groups, return_index=True)[1][groups] for groups in (first, second)]
    return _numbered(joined(leaders[0], leaders[1], first.size)[leaders[0]])


def _sizes(groups: Ints) -> Floats:
    return np.bincount(groups).astype(np.float64)[groups]
