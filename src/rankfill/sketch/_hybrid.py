"""The sketch that samples cells by a mixture of their sizes and their squares."""

from dataclasses import dataclass
from functools import partial
from math import ceil, log
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar

from rankfill._base.options import is_auto, number, seed_from, share
from rankfill._base.types import Floats
from rankfill._kernels import threads
from rankfill._table import Block
from rankfill.sketch._sketch import Sketch, kept_cells
from rankfill.sketch._source import Source

# The bound that sets the mixing weight needs an accuracy, which a budget does not give.
_EPSILON = 0.05


def hybrid_sketch(
    X: Any, budget: float, *, alpha: float | str = "auto", random_state: Any = 0
) -> Sketch:
    """Keep each cell with a probability q that grows with its size, and divide it by q.

    q = min(1, m·p), where p = α|X|/‖X‖₁ + (1−α)X²/‖X‖²_F and m is set by the budget.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n, d)
        A complete table, centred if the components should be. Absent sparse entries are zeros.
    budget : float
        The share of the n·d cells to keep, on average. Zeros are never kept.
    alpha : float in (0, 1], or "auto"
        α. "auto" minimises the number of samples that the error bound asks for.
    random_state : int or numpy.random.Generator
        The seed.

    Returns
    -------
    Sketch
    """
    source = Source.of(X)
    wanted, seed = source.cells_within(budget), seed_from(random_state)
    with threads(-1):
        sampling = _Sampling.of(source)
        weight = sampling.mixing_weight(alpha, _EPSILON)
        linear, square = sampling.coefficients(weight)
        m = _solve_for_samples(source, linear, square, wanted) if wanted < sampling.count else None
        odds = None if m is None else (m * linear, m * square)
        parts, squares, bias = source.blocks.sum(_draw, odds, seed)
    matrix = sparse.vstack(parts, format="csr")
    matrix.data *= source.unit
    surplus = np.divide(bias, squares, out=np.zeros(len(bias)), where=squares > 0)
    return Sketch(matrix, surplus, alpha=weight, columns=source.blocks.names)


def hybrid_sample_size(
    X: Any, epsilon: float, *, failure: float = 0.05, alpha: float | str = "auto"
) -> int:
    """Return an m for which a hybrid sketch has ‖X − X̃‖₂ ≤ ε‖X‖₂, by the matrix Bernstein bound.

    The bound is cautious, and m often exceeds n·d. `Sketch.loss_bound` measures a given sketch.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n, d)
        A complete table.
    epsilon : float
        ε.
    failure : float
        The chance allowed for a larger error.
    alpha : float in (0, 1], or "auto"
        The mixing weight. "auto" gives the smallest m.

    Returns
    -------
    int
        m. A budget of min(1, m / (n·d)) is enough.
    """
    epsilon, failure = number("epsilon", epsilon, zero=False), share("failure", failure)
    source = Source.of(X)
    with threads(-1):
        sampling = _Sampling.of(source)
        if not sampling.count:
            return 0
        norm = source.spectral_norm(tol=1e-8)
        weight = sampling.mixing_weight(alpha, epsilon, norm)
        cost = float(sampling.line_sums(weight).max()) + sampling.range_term(weight, epsilon, norm)
    return ceil(2 * cost * log(sum(source.matrix.shape) / failure) / (epsilon * norm) ** 2)


@dataclass(frozen=True)
class _Sampling:
    """What the sampling probabilities and their error bound need to know of the table."""

    source: Source
    count: int
    """The number of non-zero cells."""
    total: float
    total_squares: float
    smallest: float

    @classmethod
    def of(cls, source: Source) -> "_Sampling":
        count, total, squares, smallest = source.blocks.sum(_totals)
        return cls(source, count, total or 1.0, squares or 1.0, min(smallest))

    def coefficients(self, alpha: float) -> tuple[float, float]:
        """Return a and b in p = a|X| + bX²."""
        return alpha / self.total, (1 - alpha) / self.total_squares

    def line_sums(self, alpha: float) -> Floats:
        """Return the sums of X²/p over each row and then each column. The largest is ρ²."""
        rows, columns = self.source.blocks.sum(_variance_sums, *self.coefficients(alpha))
        return np.concatenate([*rows, columns])

    def range_term(self, alpha: float, epsilon: float, norm: float) -> float:
        """Return γε‖X‖₂/3, where γ = max |X|/p + ‖X‖₂."""
        linear, square = self.coefficients(alpha)
        return (1 / (linear + square * self.smallest) + norm) * epsilon * norm / 3

    def mixing_weight(self, given: Any, epsilon: float, norm: float | None = None) -> float:
        """Return the `given` α, or for "auto" the one that minimises ρ² + γε‖X‖₂/3.

        Few rows or columns ever attain ρ². So minimise over those met so far, and read the
        table only to look for one more.
        """
        if not is_auto(given):
            if number("alpha", given, zero=False, otherwise=', at most 1, or "auto"') > 1:
                raise ValueError(
                    f'alpha={given!r} is not valid. Give a number in (0, 1], or "auto".'
                )
            return float(given)
        if not self.count:
            return 1.0
        size = self.source.spectral_norm(tol=0.05) if norm is None else norm
        lines: dict[int, Floats] = {}

        def cost(alpha: float) -> float:
            linear, square = self.coefficients(alpha)
            variance = max((line / (linear + square * line)).sum() for line in lines.values())
            return float(variance + self.range_term(alpha, epsilon, size))

        alpha = 0.5
        while (worst := np.argsort(-self.line_sums(alpha))[:16])[0] not in lines:
            lines.update({int(line): self._line(line) for line in worst})
            inside = minimize_scalar(cost, bounds=(1e-6, 1), method="bounded").x
            alpha = min(1.0, float(inside), key=cost)
        return alpha

    def _line(self, line: int) -> Floats:
        matrix = self.source.matrix
        n = matrix.shape[0]
        part = matrix[[line]] if line < n else matrix[:, [line - n]]
        cells = part.data if sparse.issparse(part) else part.ravel()
        sizes: Floats = np.abs(cells.astype(np.float64)) / self.source.unit
        return sizes


def _solve_for_samples(source: Source, linear: float, square: float, wanted: float) -> float:
    """Solve Σ min(1, m·p) = wanted. It is concave in m, so Newton's method rises to the root."""
    m = wanted
    for _ in range(100):
        certain, rest = source.blocks.sum(_expected_cells, m * linear, m * square)
        if certain + rest >= wanted * (1 - 1e-4) or not rest:
            break
        m *= (wanted - certain) / rest
    return m


def _totals(block: Block) -> tuple[int, float, float, list[float]]:
    sizes = np.abs(block.values).ravel()
    nonzero = sizes > 0
    smallest = sizes.min(where=nonzero, initial=np.inf)
    return int(np.count_nonzero(nonzero)), sizes.sum(), float(sizes @ sizes), [smallest]


def _variance_sums(block: Block, linear: float, square: float) -> tuple[list[Floats], Floats]:
    sizes = np.abs(block.values)
    sizes /= linear + square * sizes
    return [block.row_sums(sizes)], block.column_sums(sizes)


def _uncapped_odds(block: Block, linear: float, square: float) -> Floats:
    sizes = np.abs(block.values)
    sizes *= linear + square * sizes
    return sizes


def _expected_cells(block: Block, linear: float, square: float) -> tuple[int, float]:
    odds = _uncapped_odds(block, linear, square)
    uncertain = odds < 1
    return odds.size - int(np.count_nonzero(uncertain)), (odds * uncertain).sum()


def _draw(
    block: Block, coefficients: tuple[float, float] | None, seed: int
) -> tuple[list[Any], Floats, Floats]:
    """Return the kept cells, their columns' sums of squares, and the bias in those sums."""
    odds = (
        (block.values != 0) * 1.0 if coefficients is None else _uncapped_odds(block, *coefficients)
    )
    chosen = np.random.default_rng([seed, int(block.rows[0])]).random(odds.shape) < odds
    chance = np.minimum(odds[chosen], 1.0)
    kept = kept_cells(block, chosen, block.values[chosen] / chance)
    squares = kept.data**2
    total = partial(np.bincount, kept.indices, minlength=block.n_columns)
    return [kept], total(squares).astype(float), total(squares * (1 - chance)).astype(float)
