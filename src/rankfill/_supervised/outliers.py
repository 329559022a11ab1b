"""Propose the columns whose outliers a predictor should set aside.

A quick regression of a sample starts with every suspect cell replaced by what its row suggests,
except for a column's states. Each column is then tried as it was observed, and each state as
replaced. Of the columns that stay replaced, those are proposed whose suspects the target refutes:
the held-out rows are predicted worse when they get their observed values back.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from rankfill._base.types import Bools, Floats, Ints
from rankfill._factor.score_side import ScorePosterior
from rankfill._stages.outliers.detector import Detector, detector_columns
from rankfill._stages.outliers.stage import outliers_of, prone_columns, spoilt_columns
from rankfill._supervised.held_out import HeldOutTargets
from rankfill._supervised.ridge_trial import RidgeTrials
from rankfill._table import Block, stack
from rankfill._table.cells import Cells
from rankfill._table.sampling import QUICK, are_sampled, row_budget
from rankfill._validation.comparison import LEAST_GAIN, are_accepted, is_accepted
from rankfill._validation.fit import Fit

# One column's gain can hide another's, so those that are left are tried again.
_MOST_ROUNDS = 3
# Errors are widespread if they raise the loss by this factor, and clearly so in this many columns,
# with as many more for each column whose suspects the target bears out.
_GROSS, _SEVERAL = 1.5, 2
# The far values of a true tail seldom raise a column's variance by this factor.
_BEYOND_A_TAIL = 4.0


class ProposedDetector(NamedTuple):
    """One that sets the outliers of some columns aside."""

    detector: Detector
    are_widespread: bool
    """Whether the target refutes the suspects of many columns."""


class _Move(NamedTuple):
    """A change to one of the detector's columns."""

    place: int
    """The feature that `values` take the place of, or −1 if they are added."""
    column: int
    values: Floats
    releases: bool
    """Whether the column then counts as observed. If not, its states are set aside too."""


class _Selection(NamedTuple):
    """The best (n, m) features, the column that each comes from, and their fits."""

    features: Floats
    sources: Ints
    trials: RidgeTrials
    released: Bools
    """The columns that count as observed."""
    without_states: Bools


@dataclass(frozen=True, eq=False)
class _Sample:
    """Rows in the detector's working columns; (n, modelled) each."""

    observed: Floats
    """With its holes filled."""
    repaired: Floats
    """With its suspects filled too."""
    suspects: Bools
    states: Bools
    targets: Floats
    """(n, t)"""
    are_classes: bool
    folds: Ints
    groups: Ints

    @classmethod
    def of(cls, fit: Fit, detector: Detector, y: Any, held: HeldOutTargets) -> Self:
        """Half of the room is for rows with a suspect."""
        suspects, table, folds = fit.suspects, fit.raw.with_targets(y), fit.folds
        coding, rows = (
            replace(fit.described.coding, transforms=detector.transforms),
            np.unique(suspects.rows),
        )
        half = row_budget(coding.sources.size, QUICK) / 2
        parts = table.sum(_sampled, rows, half / rows.size, half / table.n_rows, folds.seed)
        cells = detector_columns(stack(parts).to_dense(), coding, detector.units)
        targets = np.vstack([np.asarray(part.targets, np.float64) for part in parts])
        targets[held.dropped.among(cells)] = np.nan
        if held.are_classes:
            targets = np.eye(held.truth.shape[1])[targets[:, 0].astype(np.intp)]

        def marked(chosen: Bools) -> Bools:
            places, columns = Cells(*suspects.take(chosen)[:2]).among(cells)
            return cells.marked(*detector.units.among_modelled(places, coding.firsts[columns]))

        marks = marked(suspects.rows >= 0), marked(detector.are_states(suspects))
        kept = cells.keep(~marks[0])
        repaired = kept.overlay(ScorePosterior(kept, detector.factors).fitted())
        split = folds.assign(cells.rows), folds.group_of(cells.rows)
        return cls(
            cells.overlay(repaired.copy()), repaired, *marks, targets, held.are_classes, *split
        )

    def trials(self, features: Floats) -> RidgeTrials:
        """Regress the targets on these (n, m) features."""
        return RidgeTrials.of(features, self.targets, self.folds, self.are_classes)

    def moves(self, j: int, features: Floats, *, curved: bool) -> list[_Move]:
        """List what could be done to a column that is not yet settled."""
        observed, repaired, moves = self.observed[:, j], self.repaired[:, j], []
        if (features[:, j] != repaired).any():
            moves.append(_Move(j, j, repaired, releases=False))
        if (replaced := features[:, j] != observed).any():
            moves.append(_Move(j, j, observed, releases=True))
        if replaced.any() and curved:
            # A curve can level off at far values, or give them an effect of their own.
            levelled = observed.clip(repaired.min(), repaired.max())
            moves += [_Move(j, j, levelled, True), _Move(-1, j, replaced * 1.0, True)]
        return moves


def proposed_detector(
    fit: Fit, y: Any, held: HeldOutTargets, *, curved: bool
) -> ProposedDetector | None:
    """Propose a detector, if one seems to help.

    `held` is from a fit that sets none aside, and `y` is (n, t), or the codes of classes.
    """
    detector = fit.model.part(Detector)
    if detector is None or not fit.suspects.rows.size:
        return None
    sample = _Sample.of(fit, detector, y, held)
    if not sample.suspects.any():
        return None
    features, sources, trials, released, without_states = _best_features(sample, curved=curved)
    d, losses, coding = released.size, trials.losses(), fit.described.coding
    shifts = np.zeros(features.shape)
    shifts[:, :d] = (sample.observed - features[:, :d]) * ~released
    if not shifts.any():
        return None
    shifted = trials.shifted(shifts)
    harms = shifted.sum(axis=1) / max(losses.sum(), 1e-300) - 1
    n_clear = sum(is_accepted(each, losses, sample.groups) for each in shifted[:d][harms[:d] > 0])
    columns = coding.sources[detector.units.modelled]

    def in_table(chosen: Bools) -> Bools:
        return np.isin(coding.columns, columns[chosen])

    states = np.where(in_table(without_states)[:, None, None], np.nan, detector.states)
    detector = replace(detector, states=states, is_on=True)
    active = in_table(shifts[:, :d].any(axis=0) & (harms[:d] > 0))
    are_widespread = bool(1 + harms[-1] > _GROSS and n_clear >= _SEVERAL * (1 + released.sum()))
    if are_widespread:
        confirmed = _confirmed(sample, features, sources, trials)
        active |= prone_columns(fit, detector, in_table(~confirmed))
    # A line cannot refute the gross cells of a column whose effect is a curve.
    spoilt = in_table(~released & (harms[:d] > -LEAST_GAIN)) & (
        curved and spoilt_columns(fit, outliers_of(fit, detector), _BEYOND_A_TAIL)
    )
    if spoilt.any() or (active.any() and is_accepted(shifted[-1], losses, sample.groups)):
        return ProposedDetector(replace(detector, active=active | spoilt), are_widespread)
    return None


def _best_features(sample: _Sample, *, curved: bool) -> _Selection:
    """Make the accepted moves, as in forward selection."""
    features = np.where(sample.states, sample.observed, sample.repaired)
    sources, trials = np.arange(features.shape[1]), sample.trials(features)
    released, without_states = np.zeros((2, features.shape[1]), bool)
    for _ in range(_MOST_ROUNDS):
        unsettled = np.flatnonzero(sample.suspects.any(axis=0) & ~released).tolist()
        moves = [move for j in unsettled for move in sample.moves(j, features, curved=curved)]
        if not moves:
            break
        places = np.array([move.place for move in moves])
        moved = trials.exchanged(places, np.column_stack([move.values for move in moves]))
        accepted = np.flatnonzero(are_accepted(trials.losses(), moved, sample.groups))
        if not accepted.size:
            break
        best_last = accepted[np.argsort(-moved[accepted].sum(axis=1), kind="stable")]
        for move in {moves[i].column: moves[i] for i in best_last}.values():
            released[move.column], without_states[move.column] = move.releases, not move.releases
            if move.place < 0:
                features = np.column_stack([features, move.values])
                sources = np.append(sources, move.column)
            else:
                features[:, move.place] = move.values
        trials = sample.trials(features)
    return _Selection(features, sources, trials, released, without_states)


def _confirmed(sample: _Sample, features: Floats, sources: Ints, trials: RidgeTrials) -> Bools:
    """Tell which columns' suspects or states still help, given the other features.

    Among many errors, some match their row's residual by luck. So the row that gains most does not
    count, and nor do the rows without a suspect, which gain whenever a useless column is diluted.
    """
    plain, confirmed = np.zeros(features.shape), np.zeros(sample.repaired.shape[1], bool)
    plain[:, : confirmed.size] = sample.repaired
    places, losses = np.flatnonzero((features != plain).any(axis=0)), trials.losses()
    for j, without in zip(sources[places], trials.exchanged(places, plain[:, places]), strict=True):
        gains = (without - losses) * sample.suspects[:, j]
        rest = np.arange(gains.size) != gains.argmax()
        confirmed[j] |= is_accepted(without[rest], (without - gains)[rest], sample.groups[rest])
    return confirmed


def _sampled(
    block: Block, suspects: Ints, of_suspects: float, of_all: float, seed: int
) -> list[Block]:
    assert block.targets is not None
    chances = of_all + of_suspects * np.isin(block.rows, suspects)
    taken = are_sampled(block.rows, chances, seed)
    return [block.take_rows(taken & ~np.isnan(block.targets).all(axis=1)).to_sparse()]
