"""Hide cells of held-out rows, and measure the errors of their fills."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.local import exact_rows
from rankfill._distribution.mixtures import Mixtures
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._factor.posterior import Posterior
from rankfill._factor.row_noise import contradicting
from rankfill._table import Block, uniform_hash
from rankfill._validation.fold_models import FoldModels
from rankfill._validation.imitation import DonorPatterns

_HIDDEN_SHARE = 0.1
_ENOUGH_ERRORS, _MOST_ERRORS = 3000, 50_000
_ENOUGH_BORROWERS, _MOST_BORROWED_CELLS = 24, 2**21
FEWEST_ERRORS = 10
SCATTERED = -1


class Errors(NamedTuple):
    """Each field has one entry for each hidden cell."""

    row: Floats
    lender: Floats
    """The place of the row that lent this hole, or `SCATTERED`."""
    column: Floats
    value: Floats
    error: Floats
    variance: Floats
    least: Floats
    """The variance that the cell would have if its row's scores were known."""
    marginal: Floats
    chi_square: Floats
    dof: Floats
    shift: Floats
    """From the linear fill to that of the mixtures, if there are any."""
    local_variance: Floats


@dataclass(frozen=True, eq=False)
class HiddenCells:
    """The errors on cells that are hidden at random, and under the holes of lenders."""

    errors: Errors
    lenders: DonorPatterns
    imitated: Bools
    """(lenders, d) the lenders' holes that enough rows could borrow, and some did."""

    @classmethod
    def of(cls, models: FoldModels, counts: Floats, sources: Ints, scored: Bools) -> Self:
        """Use as many folds as it takes.

        The last three are (d,). Columns of one source are hidden together.
        """
        table, folds, share = models.table, models.folds, models.row_share
        lenders = DonorPatterns.of(models.sample, scored, folds.seed)
        reach = models.sample.sum(lenders.reach)
        imitated, borrowers = lenders.imitated(reach), reach.max(axis=1, initial=0)
        used = models.enough
        if (importance := lenders.weights * imitated.sum(axis=1)).any():
            typical = np.exp(np.average(np.log(borrowers.clip(min=1)), weights=importance))
            used = int(
                np.clip(np.ceil(folds.count * _ENOUGH_BORROWERS / typical), used, folds.count)
            )
        n_cells = max(counts[scored].sum(), 1) * share * used / folds.count
        hidden_share = min(_HIDDEN_SHARE, _MOST_ERRORS / n_cells)
        rounds = int(min(np.ceil(_ENOUGH_ERRORS / (hidden_share * n_cells)), 1 / _HIDDEN_SHARE))
        affordable = _MOST_BORROWED_CELLS * table.n_rows / counts.sum() / max(borrowers.size, 1)
        wanted = np.clip(affordable, 3, _ENOUGH_BORROWERS) * folds.count / used
        chances = imitated.any(axis=1) * wanted / borrowers.clip(min=1)
        plan = _Plan(folds.seed, hidden_share, rounds, lenders, chances, sources)
        errors = Errors(*np.hstack(models.measured_locally(_measure, plan, count=used)))
        measured = np.isin(np.arange(len(imitated)), errors.lender)
        return cls(errors, lenders, imitated & measured[:, None])

    def weights(self, least_scattered: float = 0.0) -> Floats:
        """Return the share of the holes that each error stands for. Scattered ones get the rest."""
        shares = (self.lenders.shares * self.imitated).sum(axis=1)
        shares = np.append(shares, max(1 - shares.sum(), least_scattered))
        places = self.errors.lender.astype(np.intp) % shares.size
        weights: Floats = shares[places] / np.bincount(places)[places]
        return weights


@dataclass(frozen=True, eq=False)
class _Plan:
    """Which cells to hide."""

    seed: int
    hidden_share: float
    rounds: int
    """Each round hides other cells of the same rows."""
    lenders: DonorPatterns
    chances: Floats
    """(lenders,) that a row which is able to borrow its holes does so."""
    sources: Ints


def _measure(
    block: Block, model: FactorModel, mixtures: Mixtures | None, plan: _Plan
) -> list[Floats]:
    turns = (_luck(block, plan, block.rows) / plan.hidden_share).astype(np.intp)
    scattered, scored = np.full(block.n_rows, SCATTERED), block.by_column(plan.lenders.scored)
    found = [
        _errors(block, scattered, model, mixtures, turns == turn, scored)
        for turn in range(plan.rounds)
    ]
    part, lenders, hidden = plan.lenders.lend(block, plan.chances, plan.seed)
    if part.n_rows:
        # A lender's errors count alike, however many holes it has.
        share = (
            _MOST_ERRORS / _ENOUGH_BORROWERS / plan.chances.size / plan.lenders.holes.sum(axis=1)
        )
        scored = _luck(part, plan, part.rows + lenders) < part.by_row(share[lenders])
        scored &= part.by_column(plan.lenders.scored)
        found.append(_errors(part, lenders, model, mixtures, hidden, scored))
    return found


def _luck(block: Block, plan: _Plan, rows: Ints) -> Floats:
    columns = block.by_column(np.unique(plan.sources, return_inverse=True)[1])
    return uniform_hash(plan.seed, "calibration cells", block.by_row(rows), columns)


def _errors(
    block: Block,
    lenders: Ints,
    model: FactorModel,
    mixtures: Mixtures | None,
    hidden: Bools,
    scored: Bools,
) -> Floats:
    """Hide some cells, and return the fields of `Errors` for those of them that are `scored`."""
    cells = block.keep(hidden & scored).exact().to_sparse()
    posterior = infer(block.keep(~hidden), model)
    figures, places = _figures(cells, posterior), cells.by_row(np.arange(cells.n_rows))
    if mixtures is not None:
        means, variances, _ = mixtures.moments(exact_rows(posterior))
        figures[-2:] = cells.cells_of(means - posterior.fitted()), cells.cells_of(variances)
    for rows, own in contradicting(posterior):
        figures[:, np.isin(places, rows)] = _figures(cells.take_rows(rows), own)
    return np.vstack([cells.rows[places], lenders[places], cells.columns, cells.values, figures])


def _figures(cells: Block, posterior: Posterior) -> Floats:
    model, variances = posterior.model, posterior.variances(cells)
    return np.array(
        [
            cells.values - cells.sampled_product(posterior.scores, model.weights),
            variances,
            cells.by_column(model.unique_variance),
            cells.by_column(model.marginal_variance),
            cells.by_row(posterior.chi_square),
            cells.by_row(posterior.residual_dof),
            0 * variances,
            variances,
        ]
    )
