"""Hide gaps, learn everything again without them, and estimate them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rankfill._base.types import Bools, Floats
from rankfill._distribution.model import LowRankModel
from rankfill._distribution.predictive import Predictive, ask
from rankfill._stages.time.calibration import HeldOut
from rankfill._stages.time.dynamics import Dynamics, Rows, row_figures
from rankfill._stages.time.gaps import gap_classes, gap_lengths, hidden_gaps
from rankfill._stages.time.sample import Sample
from rankfill._table import Block, Observed
from rankfill._table.cells import Cells
from rankfill._validation.fit import Fit
from rankfill._validation.hidden_cells import FEWEST_ERRORS

# Each trial hides other gaps and fits again, until so many have been measured.
_ENOUGH_GAPS, _MOST_TRIALS = 600, 4
# One in so many columns loses an end at a time, and the others stay as its partners.
_ONE_IN = 4
# Fewer cells cannot be halved.
_FEWEST_CELLS = 8


class Trial(NamedTuple):
    """A fit without some cells."""

    hidden: Bools
    copies: Bools
    """(n, modelled) those cells, and the ones that copy real holes."""
    table: Observed
    """The sample without them."""
    model: LowRankModel
    dynamics: Dynamics
    held: HeldOut


@dataclass(frozen=True, eq=False)
class Trials:
    """Makes them on a sample."""

    fit: Fit
    dynamics: Dynamics
    sample: Sample
    table: Observed
    """The sample's rows."""
    values: Floats
    """(n, modelled) their working values, in time order."""

    def of_gaps(self, models: Bools) -> list[Trial]:
        """Hide gaps like these (n, modelled) holes; a few times if the sample is small."""
        rng, holes = np.random.default_rng(self.fit.folds.seed), np.isnan(self.values)
        window, n_gaps = self.sample.window, 0
        # The contrasts of a category are hidden together.
        sources = self.fit.model.sources
        _, firsts, of_source = np.unique(sources, return_index=True, return_inverse=True)
        trials: list[Trial] = []
        while len(trials) < _MOST_TRIALS and n_gaps < _ENOUGH_GAPS:
            marks = hidden_gaps(holes[:, firsts], models[:, firsts], window, rng)
            hidden, copies = (each[:, of_source] for each in marks)
            i, j = np.nonzero(hidden)
            trials.append(self._without(hidden, copies, Cells(window.rows[i], j)))
            n_gaps += np.unique(trials[-1].held.gaps).size
        return trials

    def of_ends(self, depths: Floats, n_rounds: int) -> Iterator[Trial]:
        """Hide the first half of some columns, and then the last. The deepest holes' go first."""
        fit, known, window = self.fit, ~np.isnan(self.values), self.sample.window
        sources, timeline = fit.model.sources, fit.raw.timeline
        assert timeline is not None
        order = np.lexsort((np.random.default_rng(fit.folds.seed).random(depths.size), -depths))
        order = order[known.sum(axis=0)[order] >= _FEWEST_CELLS]
        size = max(order.size // _ONE_IN, 1)
        for start in range(0, min(n_rounds * size, order.size), size):
            columns = np.flatnonzero(np.isin(sources, sources[order[start : start + size]]))
            middles = np.array([np.median(window.times[known[:, j]]) for j in columns])
            for is_beyond in (np.less, np.greater):
                hidden = np.zeros(known.shape, bool)
                hidden[:, columns] = is_beyond(window.times[:, None], middles) & known[:, columns]
                i, j = np.nonzero(is_beyond(timeline.times[:, None], middles))
                yield self._without(hidden, hidden, Cells(timeline.order[i], columns[j]))

    def _without(self, hidden: Bools, copies: Bools, cells: Cells) -> Trial:
        """The `cells` are those of the whole table, in any order."""
        fit, window, order = self.fit, self.sample.window, np.argsort(cells.rows, kind="stable")
        model = fit.model_of(
            fit.table.apply(Cells(cells.rows[order], cells.columns[order]).removed)
        )
        in_table = np.zeros((len(hidden), fit.raw.n_columns), bool)
        in_table[self.sample.places[:, None], fit.model.sources] = hidden
        table = self.table.apply(_without, in_table)
        rows = self.rows(table, model, hidden)
        dynamics = self.dynamics.relearned(rows)
        estimates = dynamics.estimates(rows, dynamics.pools(rows))[0]
        holes, (i, j), causal = np.isnan(rows.values), np.nonzero(hidden), dynamics.is_causal
        begun = i - gap_lengths(holes, window.steps, causal=True)[i, j]
        assert dynamics.horizon
        held = HeldOut(
            means=estimates.means[:, i, j],
            variances=estimates.variances[:, i, j],
            truth=self.values[i, j],
            columns=j,
            classes=gap_classes(holes, window.steps, causal)[i, j],
            gaps=begun * hidden.shape[1] + j,
            are_copies=copies[i, j],
            depths=dynamics.horizon.depths(holes, window, causal)[i, j],
            weights=fit.raw.weights_of(window.rows[i]),
        )
        return Trial(hidden, copies, table, model, dynamics, held)

    def rows(self, table: Observed, model: LowRankModel, hidden: Bools) -> Rows:
        """Return the sample's, without the `hidden` cells, which the `table` lacks too."""
        rows = rows_of(self.sample, table, model)
        return rows._replace(values=np.where(hidden, np.nan, self.values))

    def label_errors(self, trials: list[Trial], dynamics: Dynamics) -> list[float]:
        """Return the shares of hidden labels that `dynamics` and the commonest label get wrong."""
        model, places = self.fit.model, self.sample.places
        truth, misses = self.sample.values(self.fit.cleaned), []
        for trial in trials:
            panel = dynamics.panel and trial.dynamics.panel
            learned = replace(dynamics, state_space=trial.dynamics.state_space, panel=panel)
            rows = self.rows(trial.table, trial.model, trial.hidden)
            layers = learned.evidence(rows, learned.pools(rows), 0, 0)[np.argsort(places)]
            table, whole = (
                trial.table.with_evidence(layers, keep=False),
                trial.model.with_part(learned),
            )
            fills = table.rowwise(ask, (table.n_columns,), whole, Predictive.filled)[places]
            for category in model.coding.categories:
                for j in np.flatnonzero(model.sources == category.column)[:1]:
                    labels, guesses = (
                        t[trial.hidden[:, j], category.column] for t in (truth, fills)
                    )
                    commonest = model.coding.values_of(category)[category.shares.argmax()]
                    are_copies = trial.copies[trial.hidden[:, j], j]
                    misses.append([guesses != labels, commonest != labels, are_copies])
        wrong = np.hstack([np.zeros((3, 0), bool), *misses])
        like = wrong[:2, like_real_holes(wrong[2])]
        return like.mean(axis=1).tolist() if like.shape[1] >= FEWEST_ERRORS else [np.nan, np.nan]


def like_real_holes(are_copies: Bools) -> Bools:
    """Choose the hidden cells that copy real holes, if there are enough, or else all."""
    return are_copies | bool(are_copies.sum() < FEWEST_ERRORS)


def rows_of(sample: Sample, table: Observed, model: LowRankModel) -> Rows:
    """Return a gathered `table` in time order."""
    figures = table.rowwise(ask, (3, model.factors.noise.size), model, row_figures)
    return Rows.of(figures[sample.places], sample.window)


def _without(block: Block, hidden: Bools) -> Block:
    return block.without(*np.nonzero(hidden[block.rows]))
