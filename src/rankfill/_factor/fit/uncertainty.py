"""How far the data leave a model's parameters open, for multiple imputation.

Low rank is an assumption. It shrinks what two columns share beyond the components, and a regression
on imputed tables would inherit that bias without any error to show for it. So a narrow table is
imputed from a Gaussian with a free covariance, of which the factor model is only the prior.
"""

import numpy as np
from scipy import linalg

from rankfill._base.types import Floats, Ints
from rankfill._factor.hole_side import HolePosterior
from rankfill._factor.model import NOISE_FLOOR, FactorModel
from rankfill._factor.parameters import FactorUncertainty, NormalPosterior, normal_model
from rankfill._table import Block, Observed

# A free covariance needs more rows than columns, and its posterior stores about d³/3 numbers.
_MOST_COLUMNS, _ROWS_PER_COLUMN = 64, 2
# A step costs the rows times the columns squared, which beyond this would outweigh the fit.
_MOST_WORK = 2**25
# The prior counts as this many rows for each column. With less, the noise of so many free
# covariances would flatten the slopes.
_PRIOR_ROWS = 3.0
# A pair of columns is freed from the prior if it differs by this many standard errors, which
# chance does to one pair in a thousand.
_CLEAR = 3.3
# A column with less variance given the others follows from them, and rounding would free its pairs.
_EXACT = 1e-6
# EM stops when a step is this share of a standard error, in the mean square.
_SETTLED, _MOST_STEPS = 1e-3, 25


def parameter_posterior(
    table: Observed, counts: Floats, model: FactorModel, *, is_free: bool, holds_noise: bool
) -> FactorUncertainty | NormalPosterior:
    """Return the posterior for a standardised table, whose rows and `counts` have weights.

    The covariance `is_free` to leave the model, or is not.
    """
    d = table.n_columns
    is_narrow = 0 < d <= _MOST_COLUMNS and np.median(counts) >= _ROWS_PER_COLUMN * d
    if is_narrow and table.n_rows * d**2 <= _MOST_WORK and is_free and not holds_noise:
        return _normal_posterior(table, model, counts)
    # A cell's variance given the rest of its row, over its noise, in a typical row.
    seen = counts / counts.max(initial=1)
    spread = model.loadings @ np.linalg.inv(np.eye(model.rank) + model.score_information(seen))
    leverages = np.einsum("ja,ja->j", spread, model.cell_information)
    inflation = 1 + leverages / np.maximum(1 - seen * leverages, 1e-12)
    inflation = np.minimum(inflation, model.marginal_variance / model.noise)
    dof = np.maximum(counts - model.rank - 1, counts / 2) / inflation + 4
    return FactorUncertainty(inflation, dof + (np.inf if holds_noise else 0))


def _normal_posterior(table: Observed, model: FactorModel, counts: Floats) -> NormalPosterior:
    d, order = counts.size, np.argsort(-counts, kind="stable")
    prior = model.loadings @ model.loadings.T + np.diag(model.unique_variance)
    mean, covariance, prior_rows = model.weights[:, -1], prior, _PRIOR_ROWS * d
    pairs: set[tuple[int, int]] = set()
    for _ in range(_MOST_STEPS):
        root = linalg.cholesky(covariance, lower=True)
        n, sums, scatter = table.sum(_expected_sums, normal_model(mean, root))
        step = sums / n
        scatter -= n * np.outer(step, step)
        mean, least = mean + step, NOISE_FLOOR / 1000 * np.eye(d)
        # Two columns share about this many rows, and only those tell of their pair.
        shared = np.outer(counts, counts).clip(min=1) / n
        prior = _with_pairs(prior, scatter / n + least, pairs, n / np.sqrt(shared))
        covariance = (scatter + prior_rows * prior) / (n + prior_rows) + least
        whiten = linalg.solve_triangular(root, np.eye(d), lower=True)
        change = np.column_stack([whiten @ covariance @ whiten.T - np.eye(d), whiten @ step])
        if n * np.mean(change**2) < _SETTLED:
            break
    fitted = normal_model(mean, linalg.cholesky(covariance, lower=True))
    root = linalg.cholesky(covariance[np.ix_(order, order)], lower=True)
    whiten = linalg.solve_triangular(root, np.eye(d), lower=True)
    grams, spreads = table.sum(_grams, fitted, order, whiten), []
    for j, gram in enumerate(grams):
        used = np.r_[np.arange(j), d]
        gram = gram[np.ix_(used, used)] + np.diag(np.r_[np.full(j, prior_rows), 1])
        spreads.append(np.linalg.inv(np.linalg.cholesky(gram)).T.ravel())
    counts = counts[order] + 2
    dof = np.maximum(counts - np.arange(d) * counts / (counts + prior_rows) - 1, counts / 2 + 1)
    return NormalPosterior(order, mean[order], root, np.concatenate(spreads), counts, dof)


def _with_pairs(prior: Floats, seen: Floats, pairs: set[tuple[int, int]], scales: Floats) -> Floats:
    """Fit the covariance of `pairs` of columns to what was `seen`.

    Pairs that clearly differ from it are added first. `scales` turn a difference of partial
    correlations into standard errors.
    """
    precision = np.linalg.inv(prior)
    sizes = np.sqrt(precision.diagonal())
    differences = (precision @ seen @ precision - precision) / np.outer(sizes, sizes)
    inexact = sizes**-2 > _EXACT
    evidence = np.triu(np.abs(differences) * scales * np.outer(inexact, inexact), 1)
    for place in np.argsort(-evidence, axis=None)[: 2 * len(prior) - len(pairs)].tolist():
        if evidence.flat[place] > _CLEAR:
            pairs.add(divmod(place, len(prior)))
    prior = prior.copy()
    for pair in map(list, sorted(pairs)):
        # This is the most likely covariance among those that differ only on the pair.
        before = np.linalg.inv(precision[block := np.ix_(pair, pair)])
        slopes = precision[:, pair] @ before
        after = slopes.T @ seen @ slopes
        prior[block] += after - before
        precision = precision + slopes @ (np.linalg.inv(after) - precision[block]) @ slopes.T
    return prior


def _filled(posterior: HolePosterior) -> Floats:
    """Return the rows less the model's mean."""
    return posterior.scores[:, :-1] @ posterior.model.loadings.T


def _expected_sums(block: Block, model: FactorModel) -> tuple[float, Floats, Floats]:
    block = block.take_rows(block.row_counts > 0)
    posterior = HolePosterior(block, model)
    rows, weights = _filled(posterior), block.row_weights[:, None]
    of_holes = posterior.hole_scatter(np.arange(block.n_columns))
    return float(weights.sum()), (rows * weights).sum(axis=0), (rows * weights).T @ rows + of_holes


def _grams(block: Block, model: FactorModel, order: Ints, whiten: Floats) -> Floats:
    """Return (d, d + 1, d + 1) Σ uuᵀ over each column's rows; u is the white scores, then a 1."""
    posterior = HolePosterior(block, model)
    scores = np.column_stack([_filled(posterior)[:, order] @ whiten.T, np.ones(block.n_rows)])
    scores = block.weighted(scores, 0.5)
    return np.array([(rows := scores[seen > 0]).T @ rows for seen in posterior.seen.T[order]])
