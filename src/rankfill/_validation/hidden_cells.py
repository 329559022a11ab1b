"""Hide cells of held-out rows, and measure the errors of their fills."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.blend import Expert, exact_rows
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._factor.posterior import Posterior
from rankfill._factor.row_noise import contradicting
from rankfill._table import Block, uniform_hash
from rankfill._validation.donors import DonorPatterns
from rankfill._validation.fold_models import FoldModels

# Hiding more of a row would make its cells harder to fill than the real holes are.
_HIDDEN_SHARE = 0.1
# So many errors give the tail's quantiles. Each donor is tried on so many rows.
ENOUGH_ERRORS, _ENOUGH_RECIPIENTS = 3000, 24
# These bound the time: the errors that are kept, and the cells of all recipients.
_MOST_ERRORS, _MOST_RECEIVED_CELLS = 50_000, 2**21
# Fewer errors are no measure.
FEWEST_ERRORS = 10
SCATTERED = -1


class Errors(NamedTuple):
    """Each field has one entry for each hidden cell."""

    row: Floats
    weight: Floats
    """The row's sampling weight."""
    donor: Floats
    """The place of the pattern that has this hole, or `SCATTERED`."""
    column: Floats
    value: Floats
    error: Floats
    variance: Floats
    least: Floats
    """The variance that the cell would have if its row's scores were known."""
    marginal: Floats
    chi_square: Floats
    dof: Floats


@dataclass(frozen=True, eq=False)
class HiddenCells:
    """The errors on cells that are hidden at random, and under the holes of donors."""

    errors: Errors
    experts: Floats
    """(proposals, 2, cells) each one's mean and variance."""
    donors: DonorPatterns
    imitated: Bools
    """(donors, d) the donors' holes that enough rows could receive, and some did."""

    @classmethod
    def of(cls, models: FoldModels, counts: Floats, sources: Ints, scored: Bools) -> Self:
        """Use as many folds as it takes.

        The last three are (d,). Columns of one source are hidden together.
        """
        table, folds, share = models.table, models.folds, models.row_share
        donors = DonorPatterns.of(models.sample, scored, folds.seed)
        reach = models.sample.sum(donors.reach)
        imitated, recipients = donors.imitated(reach), reach.max(axis=1, initial=0)
        used = models.enough
        if (importance := donors.weights * imitated.sum(axis=1)).any():
            typical = np.exp(np.average(np.log(recipients.clip(min=1)), weights=importance))
            used = int(
                np.clip(np.ceil(folds.count * _ENOUGH_RECIPIENTS / typical), used, folds.count)
            )
        n_cells = max(counts[scored].sum(), 1) * share * used / folds.count
        hidden_share = min(_HIDDEN_SHARE, _MOST_ERRORS / n_cells)
        rounds = int(min(np.ceil(ENOUGH_ERRORS / (hidden_share * n_cells)), 1 / _HIDDEN_SHARE))
        affordable = _MOST_RECEIVED_CELLS * table.n_rows / counts.sum() / max(recipients.size, 1)
        wanted = np.clip(affordable, 3, _ENOUGH_RECIPIENTS) * folds.count / used
        chances = imitated.any(axis=1) * wanted / recipients.clip(min=1)
        plan = _Plan(folds.seed, hidden_share, rounds, donors, chances, sources)
        figures = np.hstack(models.measured(_measure, plan, count=used))
        fields, experts = np.split(figures, [len(Errors._fields)])
        errors, experts = (
            Errors(*fields),
            experts.reshape(len(models.proposals), 2, figures.shape[1]),
        )
        measured = np.isin(np.arange(len(imitated)), errors.donor)
        return cls(errors, experts, donors, imitated & measured[:, None])

    def weights(self, least_scattered: float = 0.0) -> Floats:
        """Return the share of the holes that each error stands for. Scattered ones get the rest."""
        shares = (self.donors.shares * self.imitated).sum(axis=1)
        shares = np.append(shares, max(1 - shares.sum(), least_scattered))
        places = self.errors.donor.astype(np.intp) % shares.size
        weights: Floats = (
            shares[places] * self.errors.weight / np.bincount(places, self.errors.weight)[places]
        )
        return weights


@dataclass(frozen=True, eq=False)
class _Plan:
    """Which cells to hide."""

    seed: int
    hidden_share: float
    rounds: int
    """Each round hides other cells of the same rows."""
    donors: DonorPatterns
    chances: Floats
    """(donors,) that a row which is able to receive its holes does so."""
    sources: Ints


def _measure(block: Block, model: FactorModel, experts: list[Expert], plan: _Plan) -> list[Floats]:
    turns = (_lots(block, plan, block.rows) / plan.hidden_share).astype(np.intp)
    scattered, scored = np.full(block.n_rows, SCATTERED), block.by_column(plan.donors.scored)
    errors = [
        _errors(block, scattered, model, experts, turns == turn, scored)
        for turn in range(plan.rounds)
    ]
    part, donors, hidden = plan.donors.paired(block, plan.chances, plan.seed)
    if part.n_rows:
        # A donor's errors count alike, however many holes it has.
        share = (
            _MOST_ERRORS / _ENOUGH_RECIPIENTS / plan.chances.size / plan.donors.holes.sum(axis=1)
        )
        scored = _lots(part, plan, part.rows + donors) < part.by_row(share[donors])
        scored &= part.by_column(plan.donors.scored)
        errors.append(_errors(part, donors, model, experts, hidden, scored))
    return errors


def _lots(block: Block, plan: _Plan, rows: Ints) -> Floats:
    columns = block.by_column(np.unique(plan.sources, return_inverse=True)[1])
    return uniform_hash(plan.seed, "calibration cells", block.by_row(rows), columns)


def _errors(
    block: Block,
    donors: Ints,
    model: FactorModel,
    experts: list[Expert],
    hidden: Bools,
    scored: Bools,
) -> Floats:
    """Hide some cells, and return the fields of `Errors` and the experts' for the `scored` ones."""
    cells = block.keep(hidden & scored).exact().to_sparse()
    posterior = infer(block.keep(~hidden), model)
    figures, places = _figures(cells, posterior), cells.by_row(np.arange(cells.n_rows))
    moments = [cells.cells_of(each) for e in experts for each in e.moments(exact_rows(posterior))]
    figures = np.vstack([figures, *moments])
    for rows, noisy in contradicting(posterior):
        # As in a prediction, no expert has a say in such a row.
        plain = _figures(part := cells.take_rows(rows), noisy)
        same = [part.values - plain[0], plain[1]] * len(experts)
        figures[:, np.isin(places, rows)] = np.vstack([plain, *same])
    of_rows = np.array([cells.rows, cells.row_weights, donors])[:, places]
    return np.vstack([of_rows, cells.columns, cells.values, figures])


def _figures(cells: Block, posterior: Posterior) -> Floats:
    model = posterior.model
    return np.array(
        [
            cells.values - cells.sampled_product(posterior.scores, model.weights),
            posterior.variances(cells),
            cells.by_column(model.unique_variance),
            cells.by_column(model.marginal_variance),
            cells.by_row(posterior.chi_square),
            cells.by_row(posterior.residual_dof),
        ]
    )
