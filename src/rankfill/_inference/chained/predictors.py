"""Choose an equation's predictors: all columns if the rows allow, else low rank plus sparse.

A direct relation that an equation leaves out is missing from the draws, and biases a pooled slope.
So a column also gets the neighbours of its neighbours, as in the moral graph of a regression.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from rankfill._base.types import Bools, Floats, Ints
from rankfill._inference.chained.table import Features

_ROWS_PER_SLOPE = 6
_MOST_PREDICTORS = 40
# The expected number of useless features that enter an equation, and that pass for clear.
_TO_ENTER, _CLEAR = 0.3, 0.01


class Predictors(NamedTuple):
    """Those of one equation."""

    features: Ints
    n_scores: int
    followers: Ints
    """Later columns that are missing wherever this one is, and so are left out. They are drawn
    given it instead, which for such a monotone pattern is exact and needs no iteration."""


class _Selected(NamedTuple):
    features: list[int]
    clear: list[int]
    n_scores: int
    budget: int


def choose_predictors(
    features: Features, expanded: Floats, seen: Bools, targets: list[int], forced: Sequence[int]
) -> dict[int, Predictors]:
    """Choose for some columns, from (n, features) completed rows and (n, d) observed cells.

    The `forced` columns are in every equation.
    """
    sources, spans = features.sources, features.spans
    is_second = features.are_numbers & np.append(False, np.diff(sources) == 0)
    is_forced, scores = np.isin(sources, forced), expanded @ features.axes

    counts, holes = (~seen).sum(axis=0), (~seen[:, targets]).astype(np.float32)
    # Column j's holes are all among those of the column k.
    within = holes.T @ holes == counts[targets][:, None]
    followers = {
        j: np.array(targets)[within[a] & (~within[:, a] | (np.array(targets) > j))]
        for a, j in enumerate(targets)
    }

    def are_others(j: int) -> Bools:
        return ~np.isin(sources, np.append(followers.get(j, []), j))

    @cache
    def selected(j: int) -> _Selected:
        rows, others = expanded[seen[:, j]], are_others(j)
        response = rows[:, spans[j]]
        n_slopes = 1 if features.are_numbers[spans[j]].any() else response.shape[1]
        budget = min(len(rows) // (_ROWS_PER_SLOPE * n_slopes), _MOST_PREDICTORS)
        # Both scales of all columns, or else their plain ones, or else scores.
        for fixed, cost in ((others, 2), (others & ~is_second, 1)):
            if cost * fixed.sum() <= budget:
                n_scores = 0
                break
        else:
            fixed, n_scores = others & is_forced & ~is_second, min(scores.shape[1], budget // 2)
        of_others = scores[seen[:, j]] - response @ features.axes[spans[j]]
        given = np.column_stack([np.ones(len(rows)), rows[:, fixed], of_others[:, :n_scores]])
        # Even a full equation has room for a few columns that clearly belong.
        room = max(budget - given.shape[1], 1 + budget // 4)
        added, clear = _forward_selection(response, given, rows, others & ~fixed, room)
        return _Selected([*np.flatnonzero(fixed).tolist(), *added], clear, n_scores, budget)

    def plain(columns: Sequence[int]) -> list[int]:
        return [
            f for j in columns for f in range(spans[j].start, spans[j].stop) if not is_second[f]
        ]

    choosers: dict[int, list[int]] = {}
    for j in np.unique(sources).tolist() if targets else []:
        for neighbour in sources[selected(j).clear].tolist():
            choosers.setdefault(neighbour, []).append(j)
    chosen = {}
    for j in targets:
        own, clear, n_scores, budget = selected(j)
        neighbours = [*sources[clear].tolist(), *choosers.get(j, [])]
        further = [f for k in neighbours for f in selected(k).clear]
        wanted = dict.fromkeys([*own, *plain(choosers.get(j, [])), *further])
        allowed = are_others(j)
        listed = [f for f in wanted if allowed[f]][: max(budget - n_scores, len(own))]
        chosen[j] = Predictors(np.array(listed, np.intp), n_scores, followers[j])
    return chosen


def _forward_selection(
    response: Floats, given: Floats, candidates: Floats, allowed: Bools, room: int
) -> tuple[list[int], list[int]]:
    """Add candidates by their partial correlation with any column of the `response`.

    Return those that enter, and those of them that are clear.
    """
    added: list[int] = []
    clear: list[int] = []
    if not allowed.any():
        return added, clear
    axes, sizes = np.linalg.svd(given, full_matrices=False)[:2]
    basis, allowed = axes[:, sizes > 1e-8 * sizes[0]], allowed.copy()
    n_tests, whole = allowed.sum() * response.shape[1], (candidates**2).sum(axis=0)
    unique = whole - ((basis.T @ candidates) ** 2).sum(axis=0)
    residuals = response - basis @ (basis.T @ response)
    while len(added) < room and (dof := len(basis) - basis.shape[1] - 1) > 0:
        allowed &= unique > 1e-9 * whole
        gains = (residuals.T @ candidates) ** 2 / np.where(allowed, unique, np.inf)
        shares = (gains / ((residuals**2).sum(axis=0)[:, None] + 1e-12)).max(axis=0)
        best = int(shares.argmax())
        expected = n_tests * special.betainc(dof / 2, 0.5, max(1 - shares[best], 0))
        if expected > _TO_ENTER:
            break
        added.append(best)
        clear += [best] * bool(expected < _CLEAR)
        new = candidates[:, best] - basis @ (basis.T @ candidates[:, best])
        new /= np.linalg.norm(new)
        basis, residuals = np.column_stack([basis, new]), residuals - np.outer(new, new @ residuals)
        unique, allowed[best] = unique - (new @ candidates) ** 2, False
    return added, clear
