"""The model in the table's own units: fills, intervals and draws for a block of rows."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from rankfill._kernels import packed
from rankfill._model.calibration import Calibration
from rankfill._model.factor import FactorModel, Posterior
from rankfill._observed import Block, uniform_hash
from rankfill._types import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Units:
    """How a table is standardised. Each field is (d,)."""

    shift: Floats
    scale: Floats
    modelled: Bools
    """False for empty and constant columns, whose value is their `shift`."""
    unknown: Bools
    """True for those of them that have too few cells to show that they do not vary."""

    def standardize(self, block: Block) -> Block:
        """Return the modelled columns, shifted and scaled."""
        return block.standardized(self.shift, self.scale).take_columns(self.modelled)

    def widen(self, table: Floats) -> Floats:
        """Put zeros in the places of the other columns, along the last axis."""
        if self.modelled.all():
            return table
        wide = np.zeros((*table.shape[:-1], self.modelled.size))
        wide[..., self.modelled] = table
        return wide

    def restore(self, table: Floats) -> Floats:
        """Undo `standardize`, along the last axis."""
        return self.widen(table) * self.scale + self.shift


@dataclass(frozen=True, eq=False)
class LowRankModel:
    """A factor model with its units. Its methods are block functions once bound to a block."""

    units: Units
    factors: FactorModel
    calibration: Calibration

    @property
    def mean(self) -> Floats:
        """(d,) the column means."""
        return self.units.restore(self.factors.weights[:, -1])

    @property
    def noise(self) -> Floats:
        """(d,) the noise's standard deviation."""
        return self.units.widen(np.sqrt(self.factors.noise)) * self.units.scale

    def infer(self, block: Block) -> Posterior:
        """Infer rows that are in the table's units."""
        return self.factors.infer(self.units.standardize(block))

    def row_factors(self, posterior: Posterior) -> Floats:
        """Return how much larger than usual each row's error variances are, (n,)."""
        return self.calibration.row_factors(posterior.misfit, posterior.spare_cells)


def denoised(block: Block, model: LowRankModel) -> Floats:
    """Return the model's value of every cell, (n, d)."""
    return model.units.restore(model.infer(block).fitted())


def filled(block: Block, model: LowRankModel) -> Floats:
    """Return the rows with their holes filled, (n, d)."""
    return block.overlay(denoised(block, model))


def chosen_cells(
    block: Block, model: LowRankModel, rows: Ints, columns: Ints
) -> list[tuple[slice, Floats]]:
    """Fill those of the cells, sorted by row, that lie in a block of consecutive rows."""
    if block.n_rows == 0:
        return []
    span = slice(*np.searchsorted(rows, [block.rows[0], block.rows[-1] + 1]))
    wanted, i = np.unique(rows[span] - block.rows[0], return_inverse=True)
    j, units, part = columns[span], model.units, block.take_rows(wanted)
    weights = units.widen(model.factors.weights.T).T
    fitted = np.einsum("ck,ck->c", model.infer(part).scores[i], weights[j])
    values = fitted * units.scale[j] + units.shift[j]
    cells = part.to_sparse()
    stored = cells.by_row(np.arange(cells.n_rows)) * cells.n_columns + cells.columns
    asked = i * cells.n_columns + j
    places = np.searchsorted(stored, asked)
    seen = np.append(stored, -1)[places] == asked
    values[seen] = cells.values[places[seen]]
    return [(span, values)]


def bounds(block: Block, model: LowRankModel, level: float) -> Floats:
    """Return the lower and upper ends of each cell's interval, (n, 2, d)."""
    units, posterior = model.units, model.infer(block)
    variances = posterior.variances() * model.row_factors(posterior)[:, None]
    # Seeing part of a row never leaves us less sure than seeing none of it.
    spread = np.sqrt(np.minimum(variances, model.factors.blank_variance))
    reach = units.widen(spread) * units.scale * model.calibration.cells.half_width(level)
    reach[:, units.unknown] = np.inf
    middle = units.restore(posterior.fitted())
    return np.stack([block.overlay(middle - reach), block.overlay(middle + reach)], axis=1)


def drawn_weights(model: FactorModel, n_draws: int, seed: int) -> Floats:
    """Draw the weights, which all rows of a completed table share: (n_draws, d, k + 1)."""
    normal = np.random.default_rng(seed).standard_normal((n_draws, *model.weights.shape))
    roots = _square_roots(model.covariances, model.rank + 1)
    weights: Floats = model.weights + np.einsum("jab,mjb->mja", roots, normal)
    return weights


def draws(block: Block, model: LowRankModel, weights: Floats, seed: int) -> Floats:
    """Return completed rows, (n, n_draws, d), one for each draw of the `weights`."""
    posterior, k = model.infer(block), model.factors.rank
    d = len(model.factors.noise)
    fitted = posterior.fitted()
    roots = _square_roots(posterior.covariances, k)[posterior.places]
    stretch = np.sqrt(model.row_factors(posterior))[:, None] * model.calibration.cells.rms
    tables = []
    for draw, drawn in enumerate(weights):
        uniform = uniform_hash(seed, f"draw {draw}", block.rows[:, None], np.arange(k + d))
        normal = special.ndtri(uniform)
        scores = posterior.scores.copy()
        scores[:, :k] += np.einsum("iab,ib->ia", roots, normal[:, :k])
        values = scores @ drawn.T + normal[:, k:] * np.sqrt(model.factors.noise)
        tables.append(block.overlay(model.units.restore(fitted + stretch * (values - fitted))))
    return np.stack(tables, axis=1)


def _square_roots(covariances: Floats, size: int) -> Floats:
    """Return symmetric roots, which are unique and exist for singular matrices too."""
    variances, axes = np.linalg.eigh(packed.unpack(covariances, size))
    roots: Floats = (axes * np.sqrt(np.maximum(variances, 0))[:, None, :]) @ axes.mT
    return roots
