"""Refit the columns that few rows have, as a regression on what the other columns tell.

Such columns can have components of their own. How those relate to the other components is then
learned from the few rows while all the rest hold it back, so sweeps hardly move it. It stays near
its start, and a fold's model remembers the rows that it should forget.
"""

from dataclasses import replace

import numpy as np

from rankfill._base.types import Bools, Floats
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._numerics.ridge import RidgePath
from rankfill._table import Block, Observed, stack

# A column is rare if it has under this share of the fullest's rows, and few for each weight. With
# more rows than that, the sweeps learn it well.
_RARE_SHARE, _ROWS_PER_WEIGHT = 0.5, 6
# Rare columns have a component of their own if they measure it this many times better.
_BETTER_MEASURED = 10.0
# The slopes have a prior variance of 1, so these are noise variances: from exact to overwhelming.
_RIDGES = np.geomspace(1e-9, 1e2, 23)


def rare_columns(table: Observed, counts: Floats, rank: int) -> Bools:
    """Tell which columns are rare. None are, unless the same few rows have them."""
    rare = counts < min(_RARE_SHARE * counts.max(), _ROWS_PER_WEIGHT * (rank + 1))
    # Columns that are thin in different rows hold each other in place.
    return rare & bool(rare.any() and table.sum(_rows_with, rare) <= _RARE_SHARE * table.n_rows)


def have_own_component(counts: Floats, rare: Bools, model: FactorModel) -> bool:
    """Tell whether the rare columns measure a score that the others do not. Scores are standard."""
    if not rare.any():
        return False
    sizes, axes = np.linalg.eigh(model.score_information(counts * ~rare / counts.max()))
    whiten = axes / np.sqrt(1 + sizes.clip(min=0))
    ratios = whiten.T @ model.score_information(counts * rare / counts[rare].max()) @ whiten
    return bool(np.linalg.eigvalsh(ratios)[-1] > _BETTER_MEASURED)


def regressed(table: Observed, counts: Floats, rare: Bools, model: FactorModel) -> FactorModel:
    """Replace the rare columns' means, and their loadings on what the others determine."""
    sizes, axes = np.linalg.eigh(model.score_information(counts * ~rare / counts.max()))
    known = axes[:, sizes > 1]
    # A loading is expected to be about as large as those of the other columns.
    basis = known * np.sqrt(np.mean((model.loadings[~rare] @ known) ** 2, axis=0))
    parts, by_block = zip(*table.sum(_scores_without, model, rare), strict=True)
    cells, scores = stack(parts).to_dense(), np.vstack(by_block)[:, :-1]
    weights = model.weights[rare]
    kept = weights[:, :-1] - weights[:, :-1] @ known @ known.T
    targets, is_centred = cells.values - scores @ kept.T, bool(model.weights[:, -1].any())
    patterns, places = np.unique(cells.mask.T > 0, axis=0, return_inverse=True)
    for place, rows in enumerate(patterns):
        if rows.sum() > 2:
            j = places == place
            slopes, means = _ridge(
                scores[rows] @ basis, targets[rows][:, j], cells.row_weights[rows], is_centred
            )
            weights[j] = np.column_stack([kept[j] + (basis @ slopes).T, means])
    everything = model.weights.copy()
    everything[rare] = weights
    return replace(model, weights=everything)


def _rows_with(block: Block, rare: Bools) -> int:
    return int(np.count_nonzero(block.times(block.mask, rare[:, None].astype(float))))


def _scores_without(block: Block, model: FactorModel, rare: Bools) -> list[tuple[Block, Floats]]:
    block = block.take_rows(block.take_columns(rare).row_counts > 0)
    others = block.keep(block.by_column(~rare))
    return [(block.take_columns(rare).exact(), infer(others, model).scores)]


def _ridge(
    features: Floats, targets: Floats, weights: Floats, is_centred: bool
) -> tuple[Floats, Floats]:
    """Return slopes and intercepts, at the shrinkage with the least leave-one-out error."""
    middle, level = (np.average(each, 0, weights) * is_centred for each in (features, targets))
    roots = np.sqrt(weights / weights.mean())[:, None]
    features, targets = (features - middle) * roots, (targets - level) * roots
    path = RidgePath.of_rows(features, targets)
    errors = path.leave_one_out_errors(_RIDGES, features, targets, is_centred=is_centred)
    slopes = path.slopes(_RIDGES[errors.argmin()])
    return slopes, level - middle @ slopes
