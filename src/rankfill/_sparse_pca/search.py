"""The quick search for one component: many starts, truncated power steps, then swaps."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from rankfill._base.types import Floats, Ints
from rankfill._numerics.covariance.operators import (
    SMALL,
    Deflated,
    Symmetric,
    leading_dense,
    project_out,
)

# Above this many non-zeros one column matters too little for swaps or many starts to pay.
_FEW = 100
# A gain below this share of the value is rounding.
ROUNDING = 1e-11
# The scan for starts reads this many cells of a large matrix, which bounds its time.
_SCAN_CELLS = 2**25
# A row's largest entries tell whether it is a good start, and more of them only cost memory.
_SCORED_ENTRIES = 256
# The power steps only rank the starts. `polish` takes the best of them to the end.
_POWER_STEPS = 40


@dataclass(frozen=True)
class Candidate:
    """A support, the best unit vector on it, (d,), and that vector's variance."""

    support: Ints
    vector: Floats
    value: float

    def beats(self, other: "Candidate") -> bool:
        """Say whether the variance is larger by more than rounding."""
        return self.value > other.value + ROUNDING * abs(self.value)


@dataclass(frozen=True)
class StartScan:
    """Suggests starts for searches of `least` to `most` non-zeros, from one scan of the matrix."""

    cov: Symmetric
    least: int
    most: int

    def starts(self, size: int) -> Floats:
        """Return the leading directions, and the rows whose `size` largest entries are largest."""
        index, scores = self._scan
        score = scores[:, min(size, scores.shape[1]) - 1]
        pivots = index[largest(score, 48 if size <= _FEW else 6)]
        return np.vstack([self._directions, self._lifted(pivots, self.cov.rows(pivots))])

    @cached_property
    def _directions(self) -> Floats:
        return self.cov.rough().leading(min(3, self.cov.size), tol=1e-2)[1]

    @cached_property
    def _scan(self) -> tuple[Ints, Floats]:
        """Some rows, and for each the running sum of its largest squares."""
        index, width = self._rows_to_scan(), min(self.most, _SCORED_ENTRIES)
        scores = []
        for pivots, rows in self.cov.chunks(index):
            squares = np.square(self._lifted(pivots, rows), out=rows)
            squares.partition(-width, axis=1)
            scores.append(np.sort(squares[:, -width:], axis=1)[:, ::-1].cumsum(axis=1))
        return index, np.vstack(scores)

    def _rows_to_scan(self) -> Ints:
        d = self.cov.size
        # A group of columns is found from any of its members, so a sample of rows will do.
        count = min(32 * d // self.least, max(_SCAN_CELLS // d, 64))
        if self.least > _FEW:
            count //= 8
        if count >= d:
            return np.arange(d)
        share = count // 3 + 1
        spread = np.random.default_rng(0).choice(d, share, replace=False)
        energy = (self._directions**2).sum(axis=0)
        return np.unique([largest(self.cov.diagonal, share), largest(energy, share), spread])

    def _lifted(self, pivots: Ints, rows: Floats) -> Floats:
        rows[np.arange(len(pivots)), pivots] += max(0.0, -self.cov.diagonal.min())
        return rows


def largest(scores: Floats, count: int) -> Ints:
    """Return the positions of the `count` largest scores along the last axis, in rising order."""
    count = min(count, scores.shape[-1])
    return np.sort(np.argpartition(scores, -count, axis=-1)[..., -count:], axis=-1)


def truncate(vectors: Floats, count: int) -> Floats:
    """Zero all but the `count` entries of largest size along the last axis."""
    keep = largest(np.abs(vectors), count)
    cut = np.zeros(vectors.shape)
    np.put_along_axis(cut, keep, np.take_along_axis(vectors, keep, axis=-1), axis=-1)
    return cut


def on_support(
    cov: Symmetric, support: Ints, *, start: Floats | None = None, normal: Floats | None = None
) -> Candidate:
    """Return the best unit vector on `support` that is orthogonal to the rows of `normal`.

    Its value is −∞ if there is no such vector.
    """
    vector = np.zeros(cov.size)
    part = cov.restrict(support)
    guess = None if start is None else start[None, support]
    if normal is None or not normal[:, support].any():
        values, vectors = part.leading(start=guess)
    else:
        small = len(support) <= _FEW
        _, sizes, axes = np.linalg.svd(normal[:, support], full_matrices=small)
        blocked = int((sizes > 1e-10).sum())
        if blocked == len(support):
            return Candidate(support, vector, -np.inf)
        if small:
            free = axes[blocked:]
            values, vectors = leading_dense(part.times(free) @ free.T, 1)
            vectors = vectors @ free
        else:
            values, vectors = _leading_outside(part, axes[:blocked], guess)
    vector[support] = vectors[0]
    return Candidate(support, vector, float(values[0]))


def search(
    cov: Symmetric, size: int, *, scan: StartScan | None = None, starts: Floats | None = None
) -> Candidate:
    """Find a good unit vector with at most `size` non-zeros. `starts`, (m, d), are tried too."""
    if size >= cov.size:
        return on_support(cov, np.arange(cov.size))
    if size == 1:
        return on_support(cov, largest(cov.diagonal, 1))
    seeds = (scan or StartScan(cov, size, size)).starts(size)
    vectors = truncate(seeds if starts is None else np.vstack([starts, seeds]), size)
    finalists = 1 if size > _FEW else 8 if cov.size <= SMALL else 3
    return best_of([polish(cov, v, size) for v in _race(cov, vectors, size, finalists)])


def best_of(candidates: list[Candidate]) -> Candidate:
    """Return the candidate of most variance; of near equals, the first."""
    return reduce(lambda best, rival: rival if rival.beats(best) else best, candidates)


def polish(
    cov: Symmetric, start: Floats, size: int, *, normal: Floats | None = None, swaps: bool = True
) -> Candidate:
    """Climb from `start` until neither a power step nor a swap finds a better support."""
    best = on_support(cov, largest(np.abs(start), size), start=start, normal=normal)
    while size < cov.size and np.isfinite(best.value):
        gradient = projected_gradient(cov, best, normal)
        # The shift makes the step the same for `cov` and for `cov` plus a multiple of I.
        step = gradient - cov.diagonal.min() * best.vector
        trial = first_gain(cov, [largest(np.abs(step), size)], best, normal)
        if trial is None and swaps and size <= _FEW:
            trial = first_gain(cov, _swaps(cov, best, gradient, normal is None), best, normal)
        if trial is None:
            break
        best = trial
    return best


def projected_gradient(cov: Symmetric, best: Candidate, normal: Floats | None = None) -> Floats:
    """Return cov·v, less the part that the Lagrange multipliers of the rows of `normal` take."""
    gradient: Floats = cov.times(best.vector[None])[0]
    if normal is not None:
        inside = normal[:, best.support].T
        gradient -= np.linalg.lstsq(inside, gradient[best.support], rcond=1e-10)[0] @ normal
    return gradient


def widened(cov: Symmetric, best: Candidate) -> Floats:
    """Return a start for a larger size: the vector, with its zeros ranked by the gradient."""
    gradient = projected_gradient(cov, best)
    start: Floats = best.vector + 1e-6 * gradient / (np.abs(gradient).max() or 1.0)
    return start


def first_gain(
    cov: Symmetric, supports: Iterable[Ints], best: Candidate, normal: Floats | None
) -> Candidate | None:
    """Return the best vector on the first of the `supports` that beats `best`, if any does."""
    for support in supports:
        if not np.array_equal(support, best.support):
            trial = on_support(cov, support, start=best.vector, normal=normal)
            if trial.beats(best):
                return trial
    return None


def _swaps(cov: Symmetric, best: Candidate, gradient: Floats, free: bool) -> list[Ints]:
    """Return the most promising supports that differ from `best` by one column."""
    size = len(best.support)
    leaving = best.support[largest(-np.abs(best.vector[best.support]), 16)]
    weight = best.vector[leaving, None]
    # The top eigenvalue on the plane of the new column and of the vector less the old column.
    rest = np.maximum(1 - weight**2, 1e-12)
    kept = (best.value * (1 - 2 * weight**2) + cov.diagonal[leaving, None] * weight**2) / rest
    coupling = (gradient - weight * cov.rows(leaving)) / np.sqrt(rest)
    promise = (kept + cov.diagonal) / 2 + np.hypot((kept - cov.diagonal) / 2, coupling)
    promise[:, best.support] = -np.inf
    count = min(40 if size <= 24 else 4, len(leaving) * (cov.size - size))
    picks = largest(promise.ravel(), count)
    old, new = np.divmod(picks[np.argsort(-promise.ravel()[picks])], cov.size)
    supports = np.sort(np.where(best.support == leaving[old, None], new[:, None], best.support))
    if not free:
        return list(supports[:8])
    columns, local = np.unique(supports, return_inverse=True)
    blocks = cov.block(columns)[local[:, :, None], local[:, None, :]]
    return [supports[np.linalg.eigvalsh(blocks)[:, -1].argmax()]]


def _race(cov: Symmetric, starts: Floats, size: int, finalists: int) -> Floats:
    """Take truncated power steps from all starts at once, and return the best distinct ends."""
    columns = np.flatnonzero(starts.any(axis=0))
    if cov.size <= SMALL or not size < len(columns) <= cov.size // 2:
        columns = np.arange(cov.size)
    part = cov.restrict(columns)
    lift = max(0.0, -part.diagonal.min())
    vectors = best = _unit(starts[:, columns])
    values = np.full(len(best), -np.inf)
    for step in range(_POWER_STEPS):
        image = part.times(vectors) + lift * vectors
        value = np.einsum("ij,ij->i", image, vectors)
        gained = value > values + 1e-6 * np.abs(value)
        best, values = np.where(gained[:, None], vectors, best), np.where(gained, value, values)
        if not gained.any():
            break
        # Keep away from the negative eigenvalues of an indefinite matrix.
        shift = np.linalg.norm(image * (vectors != 0), axis=1) - value
        vectors = _unit(truncate(image + shift[:, None] * vectors, size))
        if step % 3 == 2:
            keep = _best_distinct(best, values, max(finalists + 1, len(best) // 2))
            vectors, best, values = vectors[keep], best[keep], values[keep]
    keep = _best_distinct(best, values, finalists)
    ends = np.zeros((len(keep), cov.size))
    ends[:, columns] = best[keep]
    return ends


def _best_distinct(vectors: Floats, values: Floats, count: int) -> list[int]:
    first: dict[bytes, int] = {}
    for i in np.argsort(-values, kind="stable"):
        first.setdefault((vectors[i] != 0).tobytes(), int(i))
    return list(first.values())[:count]


def _unit(vectors: Floats) -> Floats:
    """Scale rows to length 1; a zero row becomes the first unit vector."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    unit: Floats = vectors / np.where(lengths > 0, lengths, 1.0)
    unit[lengths[:, 0] == 0, 0] = 1.0
    return unit


def _leading_outside(cov: Symmetric, basis: Floats, start: Floats | None) -> tuple[Floats, Floats]:
    """Return the top eigenpair among vectors orthogonal to the orthonormal rows of `basis`."""
    # Sink the blocked directions below the best free one, which may well be negative.
    depth = 2 * np.abs(cov.diagonal).max() or 1.0
    sunk = Deflated(project_out(cov, basis), depth * basis, basis)
    values, vectors = sunk.leading(start=start)
    return values, _unit(vectors - (vectors @ basis.T) @ basis)
