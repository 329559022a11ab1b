"""Branch and bound: prove that a component is optimal, or narrow its gap until time runs out."""

from dataclasses import dataclass
from time import monotonic

import numpy as np

from rankfill._numerics.covariance.operators import Symmetric
from rankfill._sparse_pca.branching import BEATEN, BRANCH, examine
from rankfill._sparse_pca.penalised import objective
from rankfill._sparse_pca.search import Candidate, best_of, on_support, polish


@dataclass(eq=False)
class BranchAndBound:
    """Holds the best component so far, and for each number of non-zeros a bound on the variance."""

    cov: Symmetric
    best: Candidate
    bounds: dict[int, float]
    """The sizes to consider, each with a valid upper bound."""
    penalty: float
    """The price of a non-zero; 0 if there is one size."""
    tolerance: float
    """The gap that counts as closed."""

    def gap(self) -> float:
        """Return how far the optimum may lie above the best objective found."""
        return max(bound - self._target(size) for size, bound in self.bounds.items())

    def run(self, time_limit: float | None) -> None:
        """Close the gap, or narrow it for `time_limit` seconds."""
        if time_limit is None:
            self._narrow_to(0.0, np.inf)
            return
        # Compiling is no part of the search.
        examine(np.zeros((1, 1)), 1.0, np.arange(0), np.arange(1), 1)
        start = monotonic()
        # An unfinished tree proves nothing. So try briefly for the optimum, and then for ever
        # smaller gaps, each of which is a finished proof.
        self._narrow_to(0.0, start + time_limit / 4)
        while self.gap() > self.tolerance and monotonic() < start + time_limit:
            wanted = 0.7 * self.gap()
            self._narrow_to(wanted if wanted > 1e5 * self.tolerance else 0.0, start + time_limit)

    def _target(self, size: int) -> float:
        """Return the variance at which `size` non-zeros equal the best objective."""
        return objective(self.best, self.penalty) + self.penalty * size

    def _narrow_to(self, gap: float, deadline: float) -> None:
        for size in self.bounds:
            if self.bounds[size] > self._target(size) + max(gap, self.tolerance):
                level = self._target(size) + max(gap, self.tolerance / 2)
                self.bounds[size] = min(self.bounds[size], self._exhaust(size, level, deadline))

    def _exhaust(self, size: int, level: float, deadline: float) -> float:
        """Return a level, raised as needed, that no support beats; ∞ if time runs out."""
        matrix = self.cov.array()
        stack = [(np.arange(0), np.arange(self.cov.size))]
        while stack:
            if monotonic() > deadline:
                return np.inf
            chosen, free = stack.pop()
            verdict, columns = examine(matrix, level, chosen, free, size - len(chosen))
            if verdict == BRANCH:
                stack.append((chosen, columns[1:]))
                stack.append((np.append(chosen, columns[0]), columns[1:]))
            elif verdict == BEATEN:
                rival = on_support(self.cov, np.sort(np.append(chosen, columns)))
                rival = best_of([rival, polish(self.cov, rival.vector, size)])
                if objective(rival, self.penalty) > objective(self.best, self.penalty):
                    self.best = rival
                level = max(level, rival.value) + self.tolerance / 4
                stack.append((chosen, free))
        return level
