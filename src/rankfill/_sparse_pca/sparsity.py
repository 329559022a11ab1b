"""Choose each component's number of non-zeros: by held-out rows, or by a penalty."""

from collections.abc import Sequence

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._numerics.covariance.operators import Symmetric
from rankfill._sparse_pca.grouped import group_path
from rankfill._sparse_pca.orthogonal import deflate
from rankfill._sparse_pca.penalised import search_penalised
from rankfill._sparse_pca.search import StartScan, best_of, polish, search, truncate, widened

# A larger component can hardly be read as sparse, and each further size costs a search per fold.
_MOST_NONZEROS = 256


def sizes_by_penalty(
    cov: Symmetric, count: int, penalty: float, objective: str, sources: Ints | None = None
) -> list[int]:
    """Return the size that the penalty picks for each of `count` components in turn."""
    rows, sizes = np.empty((0, cov.size)), []
    for _ in range(count):
        rest = deflate(cov, rows, objective)
        if sources is None:
            best = search_penalised(rest, penalty)
            size = int(np.count_nonzero(best.vector))
        else:
            grid = _size_grid(np.unique(sources).size)
            path = zip(grid, group_path(rest, sources, grid), strict=True)
            size, best = max(path, key=lambda step: step[1].value - penalty * step[0])
        rows = np.vstack([rows, best.vector])
        sizes.append(size)
    return sizes


def sizes_by_holding_out(
    folds: Sequence[tuple[Symmetric, Symmetric]],
    count: int,
    objective: str,
    sources: Ints | None = None,
) -> list[int]:
    """Return for each component the least size that held-out rows cannot tell from the best.

    `folds` pairs the covariance of some rows with that of the rest.
    """
    grid = _size_grid(folds[0][0].size if sources is None else np.unique(sources).size)
    earlier = [np.empty((0, train.size)) for train, _ in folds]
    sizes = []
    for _ in range(count):
        paths, scores = [], []
        for (train, test), rows in zip(folds, earlier, strict=True):
            paths.append(_path(deflate(train, rows, objective), grid, sources))
            scores.append(_held_out(test, rows, paths[-1], objective))
        choice = _sparsest_of_the_best(np.array(scores))
        sizes.append(grid[choice])
        earlier = [np.vstack([e, path[choice]]) for e, path in zip(earlier, paths, strict=True)]
    return sizes


def _size_grid(n_columns: int) -> list[int]:
    """Return every size up to 16, and then steps of about a fifth."""
    grid = [1]
    while grid[-1] < min(n_columns, _MOST_NONZEROS):
        step = 1 if grid[-1] < 16 else grid[-1] // 5
        grid.append(min(n_columns, _MOST_NONZEROS, grid[-1] + step))
    return grid


def _path(cov: Symmetric, grid: list[int], sources: Ints | None) -> Floats:
    """Return a component for each size, (len(grid), d).

    A few sizes get a full search. The others start from their neighbours, up and then down.
    """
    if sources is not None:
        return np.array([candidate.vector for candidate in group_path(cov, sources, grid)])
    searched = [size for size in grid if size in (3, 12, 45, grid[-1])]
    scan = StartScan(cov, searched[0], searched[-1])
    anchors = {size: search(cov, size, scan=scan).vector for size in searched}
    gradients = np.abs(cov.times(np.array(list(anchors.values()))))
    near = np.any([np.any(list(anchors.values()), axis=0), *(truncate(gradients, 64) != 0)], axis=0)
    near[cov.diagonal.argmax()] = True
    part = cov.restrict(np.flatnonzero(near))
    best = [search(part, 1)]
    for size in grid[1:]:
        start = widened(part, best[-1])
        starts = [start, anchors[size][near]] if size in anchors else [start]
        best.append(best_of([polish(part, start, size, swaps=False) for start in starts]))
    for i in reversed(range(1, len(grid) - 1)):
        best[i] = best_of([best[i], polish(part, best[i + 1].vector, grid[i], swaps=False)])
    path = np.zeros((len(grid), cov.size))
    path[:, near] = [candidate.vector for candidate in best]
    return path


def _held_out(test: Symmetric, earlier: Floats, path: Floats, objective: str) -> Floats:
    used = np.flatnonzero(path.any(axis=0) | earlier.any(axis=0))
    rest = deflate(test.restrict(used), earlier[:, used], objective)
    return rest.variances(path[:, used])


def _sparsest_of_the_best(scores: Floats) -> int:
    """Return the first column of (folds, sizes) within a standard error of the best."""
    shortfall = scores[:, [scores.mean(axis=0).argmax()]] - scores
    error = shortfall.std(axis=0, ddof=min(1, len(scores) - 1)) / np.sqrt(len(scores))
    return int(np.argmax(shortfall.mean(axis=0) <= error + 1e-9 * np.abs(scores).max()))
