"""The passes of a regression: each row's scores on the axes, summed with its targets by fold."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._distribution.filled_rows import FillBounds, FilledRows
from rankfill._factor.inference import infer
from rankfill._factor.model import FactorModel
from rankfill._supervised.regression.ridge import Line, Sums
from rankfill._table import Block, ColumnSummary, DenseBlock, Observed, uniform_hash
from rankfill._table.columns import summarize_block
from rankfill._table.folds import Folds


class Moments(NamedTuple):
    """Sums over rows. Here u is a row's scores followed by a 1."""

    gram: Floats
    """(m + 1, m + 1) Σ uuᵀ over all rows."""
    partial_grams: Floats
    """The same over the rows of each target that has holes."""
    products: Floats
    """(t, m + 1) Σ y·u."""
    squares: Floats


@dataclass(frozen=True, eq=False)
class Design:
    """How a standardised block becomes the two sides of a regression."""

    axes: Floats
    """(d, m)"""
    bounds: FillBounds | None
    target_shift: Floats
    target_scale: Floats
    incomplete: Bools
    """(t,) the targets that have holes."""
    folds: Folds
    training_scores: Floats | None
    """(n, m) where the regression is on a solution's own rows, as in Algorithm 1."""

    def targets(self, block: Block) -> Floats:
        """Return the block's standardised targets."""
        assert block.targets is not None
        return (block.targets - self.target_shift) / self.target_scale

    def held(self, block: Block, fold: int) -> Bools:
        """Tell which rows are in the fold."""
        return np.equal(self.folds.assign(block.rows), fold)

    def sums(self, moments: Moments, target: int) -> Sums:
        """Pick out the sums of one target."""
        place = int(self.incomplete[:target].sum())
        gram = moments.partial_grams[place] if self.incomplete[target] else moments.gram
        return Sums(gram, moments.products[target], float(moments.squares[target]))


def summarize_targets(table: Observed) -> ColumnSummary:
    """Summarise the targets, and refuse those that give nothing to learn from."""
    summary = table.sum(_summarize_targets)
    for target in np.flatnonzero(summary.count == 0):
        which = "y" if summary.count.size == 1 else f"Column {target} of y"
        raise ValueError(f"{which} has no observed value: it is all NaN. Give it some numbers.")
    return summary


def _summarize_targets(block: Block) -> ColumnSummary:
    assert block.targets is not None
    for row, _ in np.argwhere(np.isinf(block.targets)):
        raise ValueError(
            f"y holds infinity in row {block.rows[row]}. Replace it with a number, or with NaN."
        )
    return summarize_block(DenseBlock.from_array(block.targets, block.rows))


def split_moments(
    block: Block, design: Design, model: FactorModel, folds: list[int]
) -> tuple[tuple[Moments, Moments], ...]:
    """Return the moments of the training and of the held-out rows, for each of the `folds`."""
    scores = FilledRows(infer(block, model), design.bounds).times(design.axes)
    targets = design.targets(block)
    own = scores if design.training_scores is None else design.training_scores[block.rows]
    splits = [design.held(block, fold) for fold in folds]
    return tuple(
        (
            _moments(own[~held], targets[~held], design),
            _moments(scores[held], targets[held], design),
        )
        for held in splits
    )


def _moments(scores: Floats, targets: Floats, design: Design) -> Moments:
    u = np.column_stack([scores, np.ones(len(scores))])
    seen, values = ~np.isnan(targets), np.nan_to_num(targets)
    partial = np.zeros((int(design.incomplete.sum()), u.shape[1], u.shape[1]))
    for gram, rows in zip(partial, seen.T[design.incomplete], strict=True):
        gram += u[rows].T @ u[rows]
    return Moments(u.T @ u, partial, values.T @ u, (values**2).sum(axis=0))


def held_predictions(
    block: Block, design: Design, fits: list[tuple[FactorModel, list[Line]]], shares: Floats
) -> list[tuple[Ints, Floats]]:
    """Predict a share of the rows, each from its fold's fit. Return places and (rows, t, 3).

    The three are the target, its prediction, and the variance that the holes give to that.
    `shares` holds one for the rows of each target, and then one for all rows.
    """
    # A row with a rare target is more likely to be taken.
    seen = np.column_stack([~np.isnan(design.targets(block)), np.ones(block.n_rows)])
    chances = (seen * shares).max(axis=1)
    block = block.take_rows(uniform_hash(design.folds.seed, "predictions", block.rows) < chances)
    found = []
    for fold, (model, lines) in enumerate(fits):
        held = block.take_rows(design.held(block, fold))
        posterior = infer(held, model)
        slopes = design.axes @ np.column_stack([line.slopes for line in lines])
        predicted = FilledRows(posterior, design.bounds).times(slopes)
        predicted += [line.intercept for line in lines]
        from_holes = np.column_stack([posterior.hole_variances(column) for column in slopes.T])
        found.append((held.rows, np.stack([design.targets(held), predicted, from_holes], axis=2)))
    return found
